"""The two networks as one module."""

from torch import nn

from python_models.darch.config import DArchConfig
from python_models.darch.detector import Detector
from python_models.darch.segmentor import Segmentor


class DArch(nn.Module):
    """Holds the `detector`, the `segmentor` and their `config`. Features are in the canonical pose, in millimetres."""

    def __init__(self, config: DArchConfig | None = None) -> None:
        super().__init__()
        self.config = config or DArchConfig()
        self.detector = Detector(self.config.sizes)
        self.segmentor = Segmentor(self.config.sizes, self.detector.channels)
