"""Seeded, labelled jaws for demos and tests. They are plausible, not real: figures from them must say so."""

from toothops.synthetic.config import JawConfig
from toothops.synthetic.jaw import generate_jaw

__all__ = ["JawConfig", "generate_jaw"]
