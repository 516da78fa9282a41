"""One optimisation step. Nothing in it waits for the device, so a CUDA graph can hold all of it."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from python_models.training.processes import process_count
from python_models.training.sharing import BATCH, batch_means
from toothops.distributed import synchronize_norms

Losses = Mapping[str, Tensor]

_MAX_GRADIENT_NORM = 1.0
_EAGER_STEPS = 3
_MAX_GRAPHS = 4


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    batch: list[Tensor]
    losses: Losses


class _Objective(torch.nn.Module):
    """A loss function as the forward pass of its module, which is what DistributedDataParallel can wrap."""

    def __init__(self, module: torch.nn.Module, losses: Callable[..., Losses], like: Tensor) -> None:
        super().__init__()
        self.module, self.losses = module, losses
        # A loss may leave part of the module unused. The search for such parts warns if there is none, so here is one.
        self.spare = torch.nn.Parameter(like.new_zeros(1))

    def forward(self, *batch: Tensor) -> Losses:
        losses = self.losses(*batch)
        return batch_means({name: loss if name == "total" else loss.detach() for name, loss in losses.items()})


class TrainingStep:
    """`step(rate, *batch)` minimises `losses(*batch)["total"]` once: forward, backward, clipping and AdamW.

    `mixed_precision` runs the forward pass under bfloat16 autocast. With `cuda_graph`, a batch shape that has had
    three ordinary steps, which are also its warm-up, is captured and from then on replayed. Among several processes,
    gradients are averaged, and norms share their statistics within `own_scans`.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        losses: Callable[..., Losses],
        weight_decay: float,
        *,
        mixed_precision: bool = False,
        cuda_graph: bool = False,
    ) -> None:
        self.module, self.losses = module, losses
        self.mixed_precision, self.cuda_graph = mixed_precision, cuda_graph
        self.parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self.device = self.parameters[0].device
        if cuda_graph and self.device.type != "cuda":
            raise ValueError(f"a CUDA graph needs a CUDA device, got {self.device}")
        if process_count() > 1:
            if cuda_graph:
                raise ValueError("a CUDA graph holds the step of one process; leave it out under torchrun")
            if self.device.type == "cuda":
                torch.cuda.set_device(self.device)
            objective = _Objective(synchronize_norms(module, BATCH), losses, self.parameters[0])
            self.losses = DistributedDataParallel(objective, find_unused_parameters=True)
        groups: list[dict[str, Any]] = [
            {"params": [parameter for parameter in self.parameters if parameter.ndim > 1]},
            {"params": [parameter for parameter in self.parameters if parameter.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(
            groups, betas=(0.9, 0.98), weight_decay=weight_decay, fused=True, capturable=cuda_graph
        )
        self._rate = torch.zeros((), device=self.device)  # A graph would keep a Python number for ever.
        self._modes: list[bool] = []
        self._uses: Counter[tuple[torch.Size, ...]] = Counter()
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}

    def __call__(self, rate: float, *batch: Tensor) -> Losses:
        """Take the step and return the losses before it, detached. `batch` is on the module's device."""
        for group in self.optimizer.param_groups:
            group["lr"] = self._rate.fill_(rate) if self.cuda_graph else rate
        if not self.cuda_graph:
            return self._step(*batch)
        with torch.cuda.device(self.device):
            return self._graphed_step(*batch)

    def _step(self, *batch: Tensor) -> Losses:
        self.optimizer.zero_grad()
        autocast = torch.autocast(self.device.type, torch.bfloat16, self.mixed_precision, cache_enabled=False)
        with self._range("forward"), autocast:
            losses = self.losses(*batch)
        with self._range("backward"):
            losses["total"].backward()
        with self._range("update"):
            torch.nn.utils.clip_grad_norm_(self.parameters, _MAX_GRADIENT_NORM)
            self.optimizer.step()
        return {name: loss.detach() for name, loss in losses.items()}

    def _graphed_step(self, *batch: Tensor) -> Losses:
        modes = [module.training for module in self.module.modules()]
        if modes != self._modes:  # Freezing the norms changes which kernels run.
            self._modes, self._uses, self._recordings = modes, Counter(), {}
        shapes = tuple(tensor.shape for tensor in batch)
        self._uses[shapes] += 1
        if shapes not in self._recordings:
            if self._uses[shapes] <= _EAGER_STEPS or len(self._recordings) == _MAX_GRAPHS:
                return self._step_aside(*batch)
            graph, inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in batch]
            with torch.cuda.graph(graph):
                self._recordings[shapes] = _Recording(graph, inputs, self._step(*inputs))
        recording = self._recordings[shapes]
        for slot, tensor in zip(recording.batch, batch, strict=True):
            slot.copy_(tensor)
        recording.graph.replay()
        return {name: loss.clone() for name, loss in recording.losses.items()}

    def _step_aside(self, *batch: Tensor) -> Losses:
        """An ordinary step on a side stream, where torch wants the warm-up for a capture."""
        self._side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._side_stream):
            losses = self._step(*batch)
        torch.cuda.current_stream().wait_stream(self._side_stream)
        return losses

    @cached_property
    def _side_stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream(self.device)

    def _range(self, name: str) -> AbstractContextManager[Any]:
        return torch.cuda.nvtx.range(name) if self.device.type == "cuda" else nullcontext()
