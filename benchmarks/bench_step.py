"""A whole MATS adaptation step, as `toothops adapt` takes it: forward, loss, backward, clipping and AdamW."""

import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytest
import torch
from torch import Tensor

import toothops
from benchmarks import inputs
from benchmarks.baselines import layers, sampling, search
from benchmarks.cases import OURS, Case, Contender, contest
from benchmarks.checks import assert_alike
from benchmarks.conftest import Measure
from python_models.mats import MatsAdapter, MatsConfig, SourceStatistics
from python_models.semantic import KERNELS, Backend, SemanticConfig, build_network, jaw_input
from python_models.training.step import TrainingStep


def step_case(tier: str, preset: str, points: int, frozen_norms: bool = True) -> Case:
    label = f"{preset}, 2 x {points:,}{'' if frozen_norms else ', batch statistics'}"
    return Case("Adaptation step", label, tier, {"preset": preset, "points": points, "frozen_norms": frozen_norms})


CASES = [
    step_case("tiny", "compact", 1024),
    step_case("paper", "compact", 10_000),
    step_case("paper", "paper", 10_000),
    step_case("sweep", "compact", 10_000, frozen_norms=False),
    step_case("sweep", "paper", 10_000, frozen_norms=False),
    step_case("sweep", "compact", 1024),
    step_case("sweep", "paper", 256),
]


def tuned_search(queries: Tensor, points: Tensor, k: int) -> Tensor:
    if points.is_cuda or points.shape[2] > 16:
        return search.torch_knn(queries, points, k)
    return torch.from_numpy(np.stack(search.scipy_knn(queries, points, k)))


def torch_backend(find: Callable[..., Tensor], sample: Callable[..., Tensor], edge_conv: Any) -> Backend:
    def knn(queries: Tensor, points: Tensor, k: int) -> toothops.Neighbors:
        index = find(queries, points, k)
        return toothops.Neighbors(index, (layers.gather(points, index) - queries.unsqueeze(2)).square().sum(3))

    def knn_graph(points: Tensor, k: int) -> toothops.Neighbors:
        return toothops.Neighbors(find(points, points, k), points.new_empty(0))  # the networks read no distances here

    return Backend(knn, knn_graph, sample, layers.gather, layers.interpolate, edge_conv, layers.TunedGlobalPool)


def best_sampler(features: Tensor) -> Callable[..., Tensor]:
    """PyTorch and scipy have no quick FPS, so both baselines get torch-quickfps where it runs."""
    if features.is_cuda or not importlib.util.find_spec("torch_quickfps"):
        return sampling.torch_fps
    return sampling.tuned_quickfps(features[..., :3].contiguous(), features.shape[1] // 4)


def adaptation(backend: Backend, case: Case, features: Tensor, **options: bool) -> Callable[[], Any]:
    """The weights are seeded and untrained. The rate is zero, so that every round does the same work."""
    torch.manual_seed(0)
    network = build_network(SemanticConfig(case.preset), KERNELS).to(features.device)
    jaws = jaw_input(["lower"] * 2).to(features.device)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.momentum = 1
    with torch.no_grad():
        network(features, jaws)  # gives the norms this input's statistics
    twin = build_network(SemanticConfig(case.preset), backend)
    twin.load_state_dict(network.state_dict())
    source = SourceStatistics(torch.eye(33), torch.eye(33), torch.full((2, 33), 1 / 33))
    adapter = MatsAdapter(twin, source, MatsConfig(frozen_norms=case.frozen_norms)).to(features.device)
    step = TrainingStep(adapter, lambda *batch: adapter(*batch)._asdict(), 0.0, **options)
    for _ in range(4 if options.get("cuda_graph") else 0):
        step(0.0, features, jaws)
    return partial(step, 0.0, features, jaws)


def on_torch(find: Callable[..., Tensor], edge_conv: Any) -> Callable[..., Callable[[], Any]]:
    return lambda case, features: adaptation(torch_backend(find, best_sampler(features), edge_conv), case, features)


CONTENDERS = [
    Contender(OURS, partial(adaptation, KERNELS)),
    Contender(f"{OURS}, CUDA graph", partial(adaptation, KERNELS, cuda_graph=True), ("cuda",)),
    Contender("tuned PyTorch", on_torch(tuned_search, layers.TunedEdgeConv)),
    Contender("usual DGCNN", on_torch(search.dgcnn_knn, layers.UsualEdgeConv), suits=lambda case, _: case.frozen_norms),
]


@contest(CASES, CONTENDERS)
def test_step(
    measure: Measure, device: torch.device, case: Case, contender: Contender, monkeypatch: pytest.MonkeyPatch
) -> None:
    kind = "15-D faces" if case.preset == "paper" else "15-D curvature"
    features = inputs.cloud(kind, 2, case.points).to(device)
    is_ours = contender.name.startswith(OURS)
    with monkeypatch.context() as patch:
        if is_ours:
            patch.setattr(toothops, "mats_loss", layers.mats_loss)
        other = next(other for other in CONTENDERS if other.name == ("tuned PyTorch" if is_ours else OURS))
        expected = other.make(case, features)()
    if not is_ours:
        monkeypatch.setattr(toothops, "mats_loss", layers.mats_loss)

    def check(losses: dict[str, Tensor]) -> None:
        assert_alike(list(losses.values()), list(expected.values()), 0.03)

    measure(contender.make(case, features), check, None)
