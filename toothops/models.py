"""The models' public names. They live in `python_models`."""

from python_models.darch import DArch, DArchConfig, Detector, Segmentor
from python_models.mats import MatsAdapter, MatsConfig, SourceStatistics, measure_source
from python_models.pipeline.clicks import View, annotation_views, centroid_from_clicks
from python_models.pipeline.model import Model, ModelError, load_model, save_model
from python_models.pipeline.prompt import ToothPicker
from python_models.pipeline.report import Reporter
from python_models.pipeline.result import Segmentation, Tooth
from python_models.pipeline.segment import segment
from python_models.semantic import CompactNetwork, PaperNetwork, SemanticConfig, SemanticNetwork
from python_models.training.adaptation import adapt
from python_models.training.darch import train_darch
from python_models.training.schedule import ADAPT_SCHEDULE, DARCH_SCHEDULE, SOURCE_SCHEDULE, Schedule
from python_models.training.source import train_semantic

__all__ = [
    "ADAPT_SCHEDULE",
    "DARCH_SCHEDULE",
    "SOURCE_SCHEDULE",
    "CompactNetwork",
    "DArch",
    "DArchConfig",
    "Detector",
    "MatsAdapter",
    "MatsConfig",
    "Model",
    "ModelError",
    "PaperNetwork",
    "Reporter",
    "Schedule",
    "Segmentation",
    "Segmentor",
    "SemanticConfig",
    "SemanticNetwork",
    "SourceStatistics",
    "Tooth",
    "ToothPicker",
    "View",
    "adapt",
    "annotation_views",
    "centroid_from_clicks",
    "load_model",
    "measure_source",
    "save_model",
    "segment",
    "train_darch",
    "train_semantic",
]
