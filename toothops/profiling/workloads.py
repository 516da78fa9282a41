"""One call of each op on seeded points, forward and backward where it has a gradient."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

import toothops
from toothops.profiling import cost


@dataclass(frozen=True)
class Shape:
    batch: int = 2
    points: int = 10_000
    queries: int = 2048
    channels: int = 64
    k: int = 20
    width: int = 64
    depth: int = 1
    classes: int = 33
    rows: int = 32


@dataclass(frozen=True)
class Workload:
    run: Callable[[], object]
    cost: cost.Cost


def with_backward(forward: Callable[[], Tensor], leaves: Sequence[Tensor]) -> Callable[[], tuple[Tensor, ...]]:
    """A call that returns `forward`'s result, then the gradients of `leaves` for a fixed random pull on it."""
    for leaf in leaves:
        leaf.requires_grad_()
    pulls: list[Tensor] = []

    def run() -> tuple[Tensor, ...]:
        out = forward()
        if not pulls:
            pulls.append(torch.rand(out.shape, generator=torch.Generator().manual_seed(0), device="cpu").to(out))
        return out.detach(), *torch.autograd.grad(out, leaves, pulls)

    return run


def _sheet(shape: Shape, count: int) -> Tensor:
    """Points on a wavy surface of about unit area."""
    flat = torch.rand(shape.batch, count, 2)
    return torch.cat([flat, 0.03 * (12 * flat).sin().sum(2, keepdim=True)], dim=2)


def _values(shape: Shape) -> Tensor:
    return torch.randn(shape.batch, shape.points, shape.channels)


def _radius(shape: Shape) -> float:
    """Of a ball on the sheet that holds about k points."""
    return (shape.k / (torch.pi * shape.points)) ** 0.5


def knn(s: Shape) -> Workload:
    queries, points = _sheet(s, s.queries), _sheet(s, s.points)
    return Workload(lambda: toothops.knn(queries, points, s.k), cost.search(s.batch, s.queries, s.points, 3, s.k))


def knn_graph(s: Shape) -> Workload:
    points = _sheet(s, s.points)
    return Workload(lambda: toothops.knn_graph(points, s.k), cost.search(s.batch, s.points, s.points, 3, s.k))


def feature_graph(s: Shape) -> Workload:
    points = _values(s)
    return Workload(lambda: toothops.knn_graph(points, s.k), cost.search(s.batch, s.points, s.points, s.channels, s.k))


def ball_query(s: Shape) -> Workload:
    queries, points = _sheet(s, s.queries), _sheet(s, s.points)
    least = cost.search(s.batch, s.queries, s.points, 3, s.k)
    return Workload(lambda: toothops.ball_query(queries, points, _radius(s), s.k), least)


def farthest_point_sample(s: Shape) -> Workload:
    points = _sheet(s, s.points)
    least = cost.sampling(s.batch, s.points, s.queries)
    return Workload(lambda: toothops.farthest_point_sample(points, s.queries), least)


def gather(s: Shape) -> Workload:
    values, index = _values(s), toothops.knn(_sheet(s, s.queries), _sheet(s, s.points), s.k).index
    least = cost.gathering(s.batch, s.queries, s.points, s.channels, s.k)
    return Workload(with_backward(lambda: toothops.gather(values, index), [values]), least)


def interpolate(s: Shape) -> Workload:
    values, neighbors = _values(s), toothops.knn(_sheet(s, s.queries), _sheet(s, s.points), s.k)
    least = cost.gathering(s.batch, s.queries, s.points, s.channels, s.k, summed=True)
    return Workload(with_backward(lambda: toothops.interpolate(values, neighbors), [values]), least)


def group_votes(s: Shape) -> Workload:
    inputs = _sheet(s, s.queries), _sheet(s, s.points), _values(s)
    least = cost.gathering(s.batch, s.queries, s.points, 3 + s.channels, s.k)
    return Workload(with_backward(lambda: toothops.group_votes(*inputs, _radius(s), s.k).values, inputs), least)


def assign(s: Shape) -> Workload:
    distances = torch.cdist(_sheet(s, s.rows), _sheet(s, s.points))
    return Workload(lambda: toothops.assign(distances), cost.assignment(s.batch, s.rows, s.points))


def suppress(s: Shape) -> Workload:
    centers, scores = _sheet(s, s.points), torch.rand(s.batch, s.points)
    return Workload(lambda: toothops.suppress(centers, scores, _radius(s)), cost.suppression(s.batch, s.points))


def edge_conv(s: Shape) -> Workload:
    features, index = _values(s), toothops.knn_graph(_sheet(s, s.points), s.k).index
    layer = toothops.nn.EdgeConv(s.channels, [s.width] * s.depth)
    least = cost.edge_mlp(s.batch, s.points, s.points, s.channels, s.k, [s.width] * s.depth)
    return Workload(with_backward(lambda: layer(features, index), [features, *layer.parameters()]), least)


def set_abstraction(s: Shape) -> Workload:
    centers, points, features = _sheet(s, s.queries), _sheet(s, s.points), _values(s)
    layer = toothops.nn.SetAbstraction(s.channels, [s.width] * s.depth, _radius(s), s.k)
    least = cost.edge_mlp(s.batch, s.queries, s.points, 3 + s.channels, s.k, [s.width] * s.depth)
    return Workload(with_backward(lambda: layer(centers, points, features), [features, *layer.parameters()]), least)


def mats_loss(s: Shape) -> Workload:
    logits, features = 4 * torch.randn(s.batch, s.points, s.classes), _values(s)
    constants = torch.rand(s.classes, s.channels), torch.rand(s.classes).softmax(0)
    run = with_backward(lambda: toothops.mats_loss(logits, features, *constants).total, [logits, features])
    return Workload(run, cost.mats_loss(s.batch, s.points, s.classes, s.channels))


# Each builder, with the sizes that it reads besides batch and points.
_SIZES: dict[Callable[[Shape], Workload], tuple[str, ...]] = {
    knn: ("queries", "k"),
    knn_graph: ("k",),
    feature_graph: ("channels", "k"),
    ball_query: ("queries", "k"),
    farthest_point_sample: ("queries",),
    gather: ("queries", "channels", "k"),
    interpolate: ("queries", "channels", "k"),
    group_votes: ("queries", "channels", "k"),
    edge_conv: ("channels", "k", "width", "depth"),
    set_abstraction: ("queries", "channels", "k", "width", "depth"),
    assign: ("rows",),
    suppress: ("k",),
    mats_loss: ("channels", "classes"),
}
WORKLOADS = {build.__name__: (build, ("batch", "points", *sizes)) for build, sizes in _SIZES.items()}


def make_workload(op: str, sizes: dict[str, int], device: torch.device) -> Workload:
    if op not in WORKLOADS:
        raise ValueError(f"the op must be one of {', '.join(WORKLOADS)}, got {op!r}")
    build, names = WORKLOADS[op]
    for name, size in sizes.items():
        if name not in names or size < 1:
            raise ValueError(f"{op} takes positive sizes named {', '.join(names)}, got {name}={size}")
    with torch.random.fork_rng([device] if device.type == "cuda" else []), device:
        torch.manual_seed(0)
        return build(Shape(**sizes))
