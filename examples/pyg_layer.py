"""Train PyTorch Geometric layers on our graph, to tell teeth from gingiva in generated jaws of different sizes.

pip install torch-geometric    # torch_cluster is not needed
python examples/pyg_layer.py
"""

import argparse

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import MLP, PointNetConv

import toothops
from toothops import packed
from toothops.synthetic import JawConfig, generate_jaw


def knn_graph(points: Tensor, k: int, batch: Tensor) -> Tensor:
    """Stands in for `torch_geometric.nn.knn_graph(points, k, batch)`."""
    padded, lengths = packed.to_padded(points, batch)
    return packed.to_edge_index(toothops.knn_graph(padded, k, lengths=lengths, include_self=False), lengths)


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = PointNetConv(MLP([3 + 3, 32, 32]))
        self.second = PointNetConv(MLP([32 + 3, 32, 32]))
        self.classify = nn.Linear(32, 2)

    def forward(self, jaws: Batch) -> Tensor:
        edges = knn_graph(jaws.pos, 8, jaws.batch)
        hidden = self.first(jaws.x, jaws.pos, edges).relu()
        return self.classify(self.second(hidden, jaws.pos, edges).relu())


def generated_jaws(seeds: range, spacing: float) -> Batch:
    """One point for each face, with its normal."""
    clouds = []
    for seed in seeds:
        scan = generate_jaw(seed, "lower", JawConfig(spacing=spacing))
        normals = nn.functional.normalize(torch.from_numpy(scan.mesh.area_vectors()).float())
        centers = torch.from_numpy(scan.mesh.face_centres()).float()
        clouds.append(Data(x=normals, pos=centers, y=torch.from_numpy(scan.face_labels > 0).long()))
    return Batch.from_data_list(clouds)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--spacing", type=float, default=1.5, help="the jaws' edge length, in millimetres")
    options = parser.parse_args(arguments)

    torch.manual_seed(0)
    training, unseen = generated_jaws(range(2), options.spacing), generated_jaws(range(2, 3), options.spacing)
    network = Network()
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    for step in range(1, options.steps + 1):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(network(training), training.y)
        loss.backward()
        optimizer.step()
        if step in (1, options.steps) or step % 10 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    with torch.no_grad():
        right = network.eval()(unseen).argmax(1) == unseen.y
    print(f"{right.float().mean():.0%} of an unseen jaw's faces are right; {unseen.y.float().mean():.0%} are teeth")


if __name__ == "__main__":
    main()
