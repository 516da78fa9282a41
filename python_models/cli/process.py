"""Settings of the whole process. A command may make them; importing the library never does."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

# An idle OpenMP thread spins 300,000 times before it sleeps. On a busy machine it then holds the core that its partner
# needs, at every op. Never spinning would slow an idle machine; docs/commands.md has the figures.
_SPIN_COUNT = "1000"


def limit_spinning() -> None:
    """Has an effect only before torch loads, and none if the user has chosen how threads wait."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", _SPIN_COUNT)


@contextmanager
def command_process() -> Iterator[None]:
    """Spares the garbage collector its walks over torch's modules, as they load and at exit: a third of a short run."""
    limit_spinning()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()


def resume_collection() -> None:
    """For a command whose imports are done."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
