"""EdgeConv and set abstraction in training mode, forward and backward."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

import toothops
from benchmarks import inputs
from benchmarks.baselines import layers
from benchmarks.cases import OURS, Case, Contender, contest
from benchmarks.checks import assert_alike
from benchmarks.conftest import Measure
from toothops.profiling import cost
from toothops.profiling.workloads import with_backward


def edge_case(
    tier: str, batch: int, points: int, k: int, widths: Sequence[int], activation: str = "leaky_relu"
) -> Case:
    """`widths` starts with the input's."""
    label = f"{batch} x {points:,}, k={k}, {'-'.join(map(str, widths))}, {activation}"
    sizes = {"batch": batch, "points": points, "k": k, "channels": widths[0], "widths": widths[1:]}
    return Case(
        "One-layer EdgeConv" if len(widths) == 2 else "Deeper EdgeConv", label, tier, sizes | {"activation": activation}
    )


def level_case(tier: str, batch: int, centers: int, points: int, k: int, radius: float, widths: Sequence[int]) -> Case:
    label = f"{batch} x {centers:,} in {points:,}, k={k}, 3+{'-'.join(map(str, widths))}"
    sizes = edge_case(tier, batch, points, k, widths).sizes
    return Case("Set abstraction", label, tier, sizes | {"centers": centers, "radius": radius})


EDGE_CASES = [
    edge_case("tiny", 2, 256, 8, (6, 16, 16)),
    edge_case("paper", 2, 10_000, 20, (64, 64)),
    edge_case("paper", 2, 10_000, 25, (64, 64, 64), "mish"),
    edge_case("paper", 2, 10_000, 25, (15, 128, 128, 64), "mish"),
    edge_case("paper", 2, 10_000, 20, (64, 64, 64)),
    edge_case("sweep", 1, 256, 8, (32, 32)),
    edge_case("sweep", 32, 1024, 20, (3, 64)),
    edge_case("sweep", 4, 2048, 40, (128, 256)),
    edge_case("sweep", 1, 200_000, 10, (35, 32), "relu"),
    edge_case("sweep", 1, 10_000, 3, (64, 50)),
    edge_case("sweep", 1, 256, 8, (32, 32, 32)),
    edge_case("sweep", 8, 2048, 16, (9, 48, 100)),
]
LEVEL_CASES = [
    level_case("tiny", 2, 32, 256, 4, 20, (3, 16, 16)),
    level_case("paper", 2, 2048, 16_000, 64, 4, (3, 64, 64, 128)),
    level_case("paper", 2, 1024, 2048, 32, 8, (128, 128, 128, 256)),
    level_case("sweep", 1, 64, 256, 16, 20, (16, 32, 32)),
    level_case("sweep", 16, 256, 1024, 16, 8, (256, 128, 128, 128)),
]


def is_paper(case: Case, device: str) -> bool:
    return case.tier == "paper"


EDGE_CONTENDERS = [
    Contender(OURS, toothops.nn.EdgeConv),
    Contender("tuned PyTorch", layers.TunedEdgeConv),
    Contender(
        "torch.compile", lambda *a, **options: torch.compile(layers.TunedEdgeConv(*a, **options)), suits=is_paper
    ),
]
LEVEL_CONTENDERS = [
    Contender(OURS, toothops.nn.SetAbstraction),
    Contender("tuned PyTorch", layers.TunedSetAbstraction),
    Contender("torch.compile", lambda *a: torch.compile(layers.TunedSetAbstraction(*a)), suits=is_paper),
]


def training_call(make: Callable[..., Any], arguments: Any, given: Any, features: Tensor, **options: Any) -> Any:
    torch.manual_seed(0)
    layer = make(*arguments, **options).to(features.device)
    return with_backward(lambda: layer(*given), [features, *layer.parameters()])


@contest(EDGE_CASES, EDGE_CONTENDERS)
def test_edge_conv(measure: Measure, device: torch.device, case: Case, contender: Contender) -> None:
    features = torch.randn(case.batch, case.points, case.channels, device=device)
    index = toothops.knn_graph(inputs.cloud("scan", case.batch, case.points).to(device), case.k).index

    def call(make: Callable[..., Any]) -> Any:
        return training_call(
            make, (case.channels, case.widths), (features, index), features, activation=case.activation
        )

    least = cost.edge_mlp(case.batch, case.points, case.points, case.channels, case.k, case.widths)
    other = layers.TunedEdgeConv if contender.name == OURS else toothops.nn.EdgeConv
    measure(call(contender.make), lambda results: assert_alike(results, call(other)()), least)


@contest(LEVEL_CASES, LEVEL_CONTENDERS)
def test_set_abstraction(measure: Measure, device: torch.device, case: Case, contender: Contender) -> None:
    """The balls are full, so toothops gains nothing from padding."""
    points = inputs.cloud("scan", case.batch, case.points).to(device)
    features = torch.randn(case.batch, case.points, case.channels, device=device)
    crowded = toothops.knn_graph(points, case.k).sq_dist[..., -1] < case.radius**2
    centers = toothops.gather(points, crowded.float().topk(case.centers).indices)
    assert (toothops.ball_query(centers, points, case.radius, case.k).index >= 0).all()

    def call(make: Any) -> Any:
        given = (centers, points, features)
        return training_call(make, (case.channels, case.widths, case.radius, case.k), given, features)

    least = cost.edge_mlp(case.batch, case.centers, case.points, 3 + case.channels, case.k, case.widths)
    other = layers.TunedSetAbstraction if contender.name == OURS else toothops.nn.SetAbstraction
    measure(call(contender.make), lambda results: assert_alike(results, call(other)()), least)
