"""MATS: adapting a segmentation network to unlabelled scans, without its training data."""

from python_models.mats.adapter import MatsAdapter, MatsConfig, batch_norms, freeze_norms
from python_models.mats.statistics import SourceStatistics, measure_source

__all__ = ["MatsAdapter", "MatsConfig", "SourceStatistics", "batch_norms", "freeze_norms", "measure_source"]
