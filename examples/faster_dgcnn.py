"""Speed up a plain DGCNN by replacing two calls, and print the gain: `python examples/faster_dgcnn.py`."""

import argparse
import time
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

import toothops

WIDTHS = (3, 64, 64, 128, 256)


def plain_knn(features: Tensor, k: int) -> Tensor:
    squares = features.square().sum(2, keepdim=True)
    return (2 * features @ features.mT - squares - squares.mT).topk(k).indices


class PlainEdgeConv(nn.Module):
    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.linears = nn.ModuleList([nn.Linear(2 * in_channels, width, bias=False)])
        self.norms = nn.ModuleList([nn.BatchNorm1d(width)])

    def forward(self, features: Tensor, index: Tensor) -> Tensor:
        neighbors = features[torch.arange(len(features), device=index.device).view(-1, 1, 1), index]
        centers = features.unsqueeze(2).expand_as(neighbors)
        edges = torch.cat([neighbors - centers, centers], dim=3).flatten(0, 2)
        edges = nn.functional.leaky_relu(self.norms[0](self.linears[0](edges)), 0.2)
        return edges.unflatten(0, index.shape).max(2).values


def fast_knn(features: Tensor, k: int) -> Tensor:
    return toothops.knn_graph(features.detach(), k).index  # the first call


def fast_edge_conv(in_channels: int, width: int) -> nn.Module:
    return toothops.nn.EdgeConv(in_channels, [width])  # the second


class Dgcnn(nn.Module):
    """A classifier with DGCNN's four graph layers, on `(B, N, 3)`."""

    def __init__(self, knn: Callable[[Tensor, int], Tensor], edge_conv: Callable[[int, int], nn.Module]) -> None:
        super().__init__()
        self.knn = knn
        self.layers = nn.ModuleList(edge_conv(*sizes) for sizes in pairwise(WIDTHS))
        self.embed = nn.Sequential(nn.Linear(sum(WIDTHS[1:]), 1024), nn.LeakyReLU(0.2))
        self.classify = nn.Linear(1024, 40)

    def forward(self, points: Tensor) -> Tensor:
        features = [points]
        for layer in self.layers:
            features.append(layer(features[-1], self.knn(features[-1], 20)))
        return self.classify(self.embed(torch.cat(features[1:], dim=2)).amax(1))


def best_seconds(model: nn.Module, points: Tensor, training: bool, repeats: int) -> float:
    model.train(training)
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        with torch.set_grad_enabled(training):
            loss = model(points).square().mean()
        if training:
            loss.backward()
        loss.item()  # waits for a GPU
        times.append(time.perf_counter() - start)
    return min(times[1:])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--points", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args(arguments)

    torch.manual_seed(0)
    points = torch.rand(options.batch, options.points, 3, device=options.device)
    plain = Dgcnn(plain_knn, PlainEdgeConv).to(options.device).eval()
    fast = Dgcnn(fast_knn, fast_edge_conv).to(options.device).eval()
    fast.load_state_dict(plain.state_dict())
    with torch.no_grad():
        expected = plain(points)
        difference = (fast(points) - expected).abs().max() / expected.abs().max()
    print(f"{options.batch} x {options.points} points on {options.device}; outputs differ by {difference:.1e}")
    for name, training in (("inference", False), ("training", True)):
        before, after = (best_seconds(model, points, training, options.repeats) for model in (plain, fast))
        print(f"{name}: {before * 1e3:.1f} ms -> {after * 1e3:.1f} ms, {before / after:.1f} times as fast")


if __name__ == "__main__":
    main()
