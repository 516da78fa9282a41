"""The `paper` preset: DGCNN as DC-Net, the backbone of MATS, is reported to use it."""

import torch
from torch import nn

from python_models.points import FEATURE_COUNT, PointNorm, pointwise
from python_models.semantic.backend import KERNELS, Backend
from python_models.semantic.network import PointOutput, SemanticNetwork
from toothops.fdi import CLASS_COUNT, JAWS

_NEIGHBORS = 25
_DROPOUT = 0.4


class InputTransform(nn.Module):
    """Predicts one 15 x 15 matrix per cloud, the identity at first."""

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self.edges = backend.edge_conv(FEATURE_COUNT, (64, 128), activation="mish")
        self.pool = backend.global_pool(128, 1024, activation="mish")
        # No batch norm on per-cloud vectors: over the paper's batch of two it leaves only their signs.
        self.mlp = nn.Sequential(
            nn.Linear(1024, 512), nn.LayerNorm(512), nn.Mish(), nn.Linear(512, 256), nn.LayerNorm(256), nn.Mish()
        )
        self.matrix = nn.Linear(256, FEATURE_COUNT**2)
        nn.init.zeros_(self.matrix.weight)
        with torch.no_grad():
            self.matrix.bias.copy_(torch.eye(FEATURE_COUNT).flatten())

    def forward(self, features: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
        summary = self.mlp(self.pool(self.edges(features, index)))
        with torch.autocast(features.device.type, enabled=False):  # bfloat16 would move positions by 0.1 mm.
            return features @ self.matrix(summary.to(features.dtype)).view(-1, FEATURE_COUNT, FEATURE_COUNT)


class PaperNetwork(SemanticNetwork):
    """Three EdgeConv stages, each on a fresh kNN graph of its input, a global feature and a pointwise head."""

    def __init__(self, backend: Backend = KERNELS) -> None:
        super().__init__(backend)
        self.transform = InputTransform(backend)
        self.stages = nn.ModuleList(
            backend.edge_conv(channels, widths, activation="mish")
            for channels, widths in ((FEATURE_COUNT, (128, 128, 64)), (64, (64, 64, 64)), (64, (64, 64)))
        )
        self.pool = backend.global_pool(192, 1024, activation="mish")
        self.jaw = nn.Sequential(nn.Linear(len(JAWS), 64), nn.Mish())
        # The head's 1280 -> 256 layer in two parts, so that the 1088 per-cloud channels are multiplied once.
        self.from_cloud = nn.Linear(1024 + 64, 256, bias=False)
        self.from_point = nn.Linear(192, 256, bias=False)
        self.head = nn.Sequential(
            PointNorm(256),
            nn.Mish(),
            nn.Dropout(_DROPOUT),
            pointwise(256, 256, nn.Mish),
            nn.Dropout(_DROPOUT),
            pointwise(256, 128, nn.Mish),
        )
        self.classifier = nn.Linear(128, CLASS_COUNT)

    def forward(self, features: torch.Tensor, jaw: torch.Tensor) -> PointOutput:
        x = self.transform(features, self._graph(features))
        outputs = []
        for stage in self.stages:
            x = stage(x, self._graph(x))
            outputs.append(x)
        local = torch.cat(outputs, -1)
        cloud = torch.cat([self.pool(local), self.jaw(jaw)], -1)
        hidden = self.head(self.from_point(local) + self.from_cloud(cloud)[:, None])
        return PointOutput(hidden, self.classifier(hidden))

    def _graph(self, x: torch.Tensor) -> torch.Tensor:
        return self.backend.knn_graph(x.detach(), _NEIGHBORS).index
