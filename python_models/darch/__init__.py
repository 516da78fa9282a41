"""DArch: a detector finds each tooth's centroid along the dental arch, and a segmentor masks the tooth around it."""

from python_models.darch.config import DArchConfig
from python_models.darch.detector import Detector, Proposals, Votes
from python_models.darch.network import DArch
from python_models.darch.segmentor import Patches, Segmentor

__all__ = ["DArch", "DArchConfig", "Detector", "Patches", "Proposals", "Segmentor", "Votes"]
