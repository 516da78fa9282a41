"""The ops a network runs on: the compiled kernels, or their plain-PyTorch references."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import torch

import toothops


@dataclass(frozen=True)
class Backend:
    """Both backends give a network the same state dict."""

    knn: Callable[..., toothops.Neighbors]
    knn_graph: Callable[..., toothops.Neighbors]
    farthest_point_sample: Callable[..., torch.Tensor]
    gather: Callable[..., torch.Tensor]
    interpolate: Callable[..., torch.Tensor]
    edge_conv: Callable[..., torch.nn.Module]
    global_pool: Callable[..., torch.nn.Module]


def _backend(ops: ModuleType, layers: ModuleType) -> Backend:
    return Backend(
        ops.knn,
        ops.knn_graph,
        ops.farthest_point_sample,
        ops.gather,
        ops.interpolate,
        layers.EdgeConv,
        layers.GlobalPool,
    )


KERNELS = _backend(toothops, toothops.nn)
REFERENCE = _backend(toothops.reference, toothops.reference)
