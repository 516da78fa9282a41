"""The `compact` preset: an EdgeConv U-Net over farthest-point levels, with attention on the coarsest.

Both jaws share 17 classes, since in the canonical pose quadrants 1 and 3 lie at +x, and 2 and 4 at -x. A second head
tells the jaws apart, and the 33 logits are those of the product of the two distributions.
"""

from itertools import pairwise

import torch
from torch import nn
from torch.nn.functional import layer_norm, scaled_dot_product_attention
from torch.nn.utils import parametrize

from python_models.points import ARCH_MM, FEATURE_COUNT, FEATURE_SCALE, POSITION, pointwise
from python_models.semantic.backend import KERNELS, Backend
from python_models.semantic.network import TEETH_PER_JAW, PointOutput, SemanticNetwork
from toothops.fdi import JAWS

_WIDTHS = (32, 64, 96, 128)
_NEIGHBORS = (10, 12, 12, 12)
_ENCODER_DEPTHS = (1, 2, 2, 1)
_ATTENTION_DEPTH = 2
_HEADS = 4
_BRANCH_SCALE = 0.25
_LEVEL_RATIO = 4
_FINEST_EDGE_MM = 0.5
_NAMED_JAW_LOGIT = 12.0


class _OffsetGain(nn.Module):
    """Amplifies an EdgeConv's weights on the offset to a neighbour, which is tiny beside the position itself."""

    gain: torch.Tensor

    def __init__(self, channels: int, gain: float) -> None:
        super().__init__()
        self.register_buffer("gain", torch.ones(2 * channels), persistent=False)
        self.gain[POSITION] = gain

    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        return weight * self.gain


class EdgeBlock(nn.Module):
    """A residual block: a one-width EdgeConv on position and features, then a pointwise layer."""

    def __init__(self, level: int, backend: Backend) -> None:
        super().__init__()
        width = _WIDTHS[level]
        self.edges = backend.edge_conv(3 + width, (width,), activation="relu")
        gain = ARCH_MM / (_FINEST_EDGE_MM * 2**level)
        parametrize.register_parametrization(
            self.edges.get_submodule("linears.0"), "weight", _OffsetGain(3 + width, gain)
        )
        self.mix = pointwise(width, width)

    def forward(self, x: torch.Tensor, position: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
        return (x + self.mix(self.edges(torch.cat([position, x], -1), index))).relu_()


class AttentionBlock(nn.Module):
    """A transformer layer. Normalised queries and keys and damped branches keep it stable at the EdgeConvs' rate."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        queries, keys, values = self.project(x).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        queries, keys = (layer_norm(part, part.shape[-1:]) for part in (queries, keys))
        attended = scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
        x = x + _BRANCH_SCALE * self.merge(attended)
        return x + _BRANCH_SCALE * self.mlp(x)


class CompactNetwork(SemanticNetwork):
    feature_scale: torch.Tensor

    def __init__(self, backend: Backend = KERNELS) -> None:
        super().__init__(backend)
        top = _WIDTHS[-1]
        self.register_buffer("feature_scale", torch.tensor(FEATURE_SCALE), persistent=False)
        self.widen = nn.ModuleList(
            pointwise(narrow, wide, nn.ReLU) for narrow, wide in pairwise((FEATURE_COUNT, *_WIDTHS))
        )
        self.encoder = nn.ModuleDict(
            {f"{level}_{i}": EdgeBlock(level, backend) for level, n in enumerate(_ENCODER_DEPTHS) for i in range(n)}
        )
        self.place = nn.Sequential(nn.Linear(3, top), nn.GELU(), nn.Linear(top, top))
        self.attention = nn.Sequential(*(AttentionBlock(top) for _ in range(_ATTENTION_DEPTH)), nn.LayerNorm(top))
        self.jaw_head = nn.Linear(top, len(JAWS))
        self.narrow = nn.ModuleList(pointwise(wide, narrow) for narrow, wide in pairwise(_WIDTHS))
        self.decoder = nn.ModuleList(EdgeBlock(level, backend) for level in range(len(_WIDTHS) - 1))
        self.classifier = nn.Linear(_WIDTHS[0], 1 + TEETH_PER_JAW)

    def forward(self, features: torch.Tensor, jaw: torch.Tensor) -> PointOutput:
        ops = self.backend
        points = features[..., POSITION].detach() / ARCH_MM
        counts = [max(points.shape[1] // _LEVEL_RATIO**level, 1) for level in range(len(_WIDTHS))]
        # A farthest-point sequence is its own farthest-point sample, so every coarser level is a prefix of the second.
        order = ops.farthest_point_sample(points, counts[1])
        ordered = ops.gather(points, order)
        positions = [points, *(ordered[:, :count] for count in counts[1:])]
        graphs = [ops.knn_graph(position, k).index for position, k in zip(positions, _NEIGHBORS, strict=True)]

        x = features * self.feature_scale
        skips = []
        for level, widen in enumerate(self.widen):
            x = widen(ops.gather(x, order) if level == 1 else x[:, : counts[level]])
            for i in range(_ENCODER_DEPTHS[level]):
                x = self.encoder[f"{level}_{i}"](x, positions[level], graphs[level])
            skips.append(x)

        x = self.attention(x + self.place(positions[-1]))
        jaw_logits = self.jaw_head(x.mean(1))
        for level in reversed(range(len(self.decoder))):
            coarser = ops.knn(positions[level], positions[level + 1], 3)
            x = skips[level] + ops.interpolate(self.narrow[level](x), coarser)
            x = self.decoder[level](x, positions[level], graphs[level])

        jaw_logits = torch.where(jaw.any(-1, keepdim=True), _NAMED_JAW_LOGIT * jaw, jaw_logits)
        upper, lower = jaw_logits.log_softmax(-1)[:, None].split(1, -1)
        gingiva, teeth = self.classifier(x).split([1, TEETH_PER_JAW], -1)
        return PointOutput(x, torch.cat([gingiva, teeth + upper, teeth + lower], -1))
