"""Teaching DArch's segmentor the pipeline's labels. The detector stays as it is: taught them, it lost teeth."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from python_models.pipeline.model import Model
from python_models.training.adapt_scans import ClinicScan
from python_models.training.darch_stages import MaskStage
from python_models.training.schedule import Schedule
from toothops.mesh.annotation import Annotation


@dataclass(frozen=True)
class _ModelLabelled:
    scan: ClinicScan

    def load(self) -> Annotation:
        jaw = self.scan.labelled()
        return Annotation.of(jaw.mesh, jaw.labels)


class SegmentorStage(MaskStage):
    """The norms stay frozen. The module also holds the semantic network, so that a checkpoint has the whole model."""

    share = 0.4
    cached_samples = 16

    def __init__(self, model: Model, scans: Sequence[ClinicScan], schedule: Schedule) -> None:
        whole = nn.ModuleList(model.modules()).requires_grad_(False)
        super().__init__(model.required_darch(), [_ModelLabelled(scan) for scan in scans], schedule)
        self.module = whole

    def set_mode(self, step: int, steps: int) -> None:
        self.darch.eval()
