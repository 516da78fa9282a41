"""MATS on a network of your own: five classes of 3-D points, and a second sensor whose readings are offset."""

import torch
from torch import nn

from toothops.models import MatsAdapter, measure_source

CENTRES = 3.0 * torch.tensor([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]])


class Network(nn.Module):
    """Any module will do whose forward returns features (B, N, D) and logits (B, N, K)."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 16), nn.ReLU())
        self.head = nn.Linear(16, len(CENTRES))

    def forward(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.body(points)
        return features, self.head(features)


def draw(offset: float) -> tuple[torch.Tensor, torch.Tensor]:
    """Two clouds of 200 points, and their classes."""
    classes = torch.randint(len(CENTRES), (2, 200))
    return CENTRES[classes] + 0.4 * torch.randn(2, 200, 3) + offset, classes


def accuracy(network: Network, offset: float) -> float:
    points, classes = draw(offset)
    return float((network(points)[1].argmax(-1) == classes).float().mean())


def main() -> None:
    torch.manual_seed(0)
    network = Network()

    # At the source: train with labels, then keep only each class's mean output and mean share.
    optimizer = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(100):
        points, classes = draw(0)
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(points)[1].mT, classes).backward()
        optimizer.step()
    points, classes = draw(0)
    source = measure_source(zip(*network(points), classes, [0, 0], strict=True), groups=1)
    print(f"Accuracy on the new sensor before: {accuracy(network, 1.0):.1%}")

    # At the target: no labels and no source data.
    adapter = MatsAdapter(network, source)
    optimizer = torch.optim.Adam(adapter.parameters(), 0.01)
    for _ in range(100):
        points, _unused_classes = draw(1.0)
        optimizer.zero_grad()
        adapter(points).total.backward()
        optimizer.step()
    print(f"Accuracy on the new sensor after: {accuracy(network, 1.0):.1%}")


if __name__ == "__main__":
    main()
