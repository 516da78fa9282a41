"""docs/moving-over.md: each expression in its tables, against loops that spell out the other library's behaviour."""

import math
import re
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

PAGE = (Path(__file__).parents[1] / "docs" / "moving-over.md").read_text()
ROWS = {
    f"{section.split()[0]} {name}": expression
    for section in PAGE.split("\n## ")
    for name, expression in re.findall(r"^\| `([\w.]+).*? \| `(.*?(?:toothops|packed)\..*?)` \|.*\|$", section, re.M)
}


@cache
def names():
    """What the page's snippets define, and the arguments in its tables."""
    torch.manual_seed(0)
    defined = {}
    for snippet in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(snippet, defined)
    defined["new_xyz"] = torch.cat([defined["new_xyz"][:, :9], torch.full((2, 1, 3), 9.0)], 1)  # one empty ball
    defined |= {"npoint": 7, "radius": 0.13, "nsample": 5, "k": 4, "r": 0.3, "ratio": 0.25}
    defined |= {"picked": torch.randint(500, (2, 7)), "idx": torch.randint(9, (2, 6, 3)), "weight": torch.rand(2, 6, 3)}
    defined |= {"unknown": torch.rand(2, 11, 3), "known": torch.rand(2, 8, 3), "known_feats": torch.rand(2, 5, 8)}
    defined |= {"p1": torch.rand(2, 6, 3), "p2": torch.rand(2, 40, 3)}
    return defined | {"lengths1": torch.tensor([4, 6]), "lengths2": torch.tensor([40, 3])}


def squares(query, points):
    return (points - query).square().sum(1)


def nearest(query, points, k):
    return squares(query, points).argsort(stable=True)[:k].tolist()


def inside(query, points, radius, k):
    return (squares(query, points) < radius**2).nonzero()[:k, 0].tolist()


def farthest(points, count):
    chosen = [0]
    while len(chosen) < min(count, len(points)):
        chosen.append(int(torch.stack([squares(points[i], points) for i in chosen]).amin(0).argmax()))
    return chosen


def each_query(queries, clouds, search):
    return torch.tensor([[search(q, cloud) for q in rows] for rows, cloud in zip(queries, clouds, strict=True)])


def grouped(features, index):
    return torch.stack([cloud[:, rows] for cloud, rows in zip(features, index, strict=True)])


def repeated_ball(a):
    def ball(query, cloud):
        found = inside(query, cloud, a.radius, a.nsample) or [0]
        return found + found[:1] * (a.nsample - len(found))

    return each_query(a.new_xyz, a.xyz, ball)


def three_nn(a):
    index = each_query(a.unknown, a.known, lambda query, cloud: nearest(query, cloud, 3))
    return (grouped(a.known.mT, index) - a.unknown.mT[..., None]).norm(dim=1), index


def propagated(a):
    distance, index = three_nn(a)
    weight = torch.nn.functional.normalize(1 / (distance + 1e-8), p=1, dim=2)
    return (grouped(a.known_feats, index) * weight[:, None]).sum(3)


def query_and_group(a):
    """With the page's trap: repeats become zeros."""
    index = repeated_ball(a)
    values = torch.cat([grouped(a.xyz.mT, index) - a.new_xyz.mT[..., None], grouped(a.features, index)], 1)
    used = each_query(a.new_xyz, a.xyz, lambda query, cloud: len(inside(query, cloud, a.radius, a.nsample)))
    return values * (torch.arange(a.nsample) < used[:, None, :, None])


def pairs(a, queries, batch, search):
    """(2, E): each query's row, over the rows of `x` that `search` finds in the same cloud."""
    found = []
    for row, (query, cloud) in enumerate(zip(queries, batch, strict=True)):
        members = (a.batch_x == cloud).nonzero()[:, 0]
        found += [(row, member) for member in members[search(query, a.x[members])].tolist()]
    return torch.tensor(found).T


def ragged_search(a, search):
    """With the page's trap: the padding is ours."""
    index, distances = torch.full((2, 6, a.k), -1), torch.full((2, 6, a.k), math.inf)
    for cloud in range(2):
        for row, query in enumerate(a.p1[cloud, : a.lengths1[cloud]]):
            found = search(query, a.p2[cloud, : a.lengths2[cloud]])
            index[cloud, row, : len(found)] = torch.tensor(found)
            distances[cloud, row, : len(found)] = squares(query, a.p2[cloud, found])
    return index, distances


def ragged_samples(a):
    chosen = [farthest(cloud[:length], a.k) for cloud, length in zip(a.p2, a.lengths2, strict=True)]
    index = torch.tensor([row + [-1] * (a.k - len(row)) for row in chosen])
    return grouped(a.p2.mT, index).mT * (index >= 0)[..., None], index


EXPECTED = {
    "pointnet2_ops furthest_point_sample": lambda a: torch.tensor([farthest(cloud, a.npoint) for cloud in a.xyz]),
    "pointnet2_ops gather_operation": lambda a: grouped(a.features, a.picked),
    "pointnet2_ops grouping_operation": lambda a: grouped(a.features, a.idx),
    "pointnet2_ops ball_query": repeated_ball,
    "pointnet2_ops three_nn": three_nn,
    "pointnet2_ops three_interpolate": lambda a: torch.einsum("bcqk,bqk->bcq", grouped(a.features, a.idx), a.weight),
    "pointnet2_ops PointnetFPModule": propagated,
    "pointnet2_ops QueryAndGroup": query_and_group,
    "torch_cluster knn_graph": lambda a: pairs(a, a.x, a.batch_x, lambda q, c: nearest(q, c, a.k + 1)[1:]).flip(0),
    "torch_cluster knn": lambda a: pairs(a, a.y, a.batch_y, lambda q, c: nearest(q, c, a.k)),
    "torch_cluster radius": lambda a: pairs(a, a.y, a.batch_y, lambda q, c: inside(q, c, a.r, a.k)),
    "torch_cluster radius_graph": lambda a: pairs(a, a.x, a.batch_x, lambda q, c: inside(q, c, a.r, a.k)).flip(0),
    "torch_cluster nearest": lambda a: pairs(a, a.y, a.batch_y, lambda q, c: nearest(q, c, 1))[1],
    "torch_cluster fps": lambda a: torch.tensor(farthest(a.x[:50], 13) + [50 + i for i in farthest(a.x[50:], 10)]),
    "pytorch3d knn_points": lambda a: ragged_search(a, lambda q, c: nearest(q, c, a.k)),
    "pytorch3d knn_gather": lambda a: grouped(a.p2.mT, a.idx).permute(0, 2, 3, 1),
    "pytorch3d ball_query": lambda a: ragged_search(a, lambda q, c: inside(q, c, a.r, a.k)),
    "pytorch3d sample_farthest_points": ragged_samples,
    "pytorch3d utils.masked_gather": lambda a: grouped(a.p2.mT, a.idx).permute(0, 2, 3, 1),
    "pytorch3d packed_to_padded": lambda a: torch.nn.utils.rnn.pad_sequence(a.x.split([50, 40]), batch_first=True),
    "pytorch3d padded_to_packed": lambda a: a.x,
}


@pytest.mark.parametrize("call", sorted(ROWS.keys() | EXPECTED.keys()))
def test_each_row_gives_the_other_librarys_result(call):
    torch.testing.assert_close(eval(ROWS[call], dict(names())), EXPECTED[call](SimpleNamespace(**names())))


def test_a_trained_set_abstraction_carries_over():
    a = SimpleNamespace(**names())
    centers, nn = a.new_xyz[:, :9], torch.nn
    mlp = nn.Sequential(
        *(m for i, o in ((9, 32), (32, 64)) for m in (nn.Conv2d(i, o, 1, bias=False), nn.BatchNorm2d(o), nn.ReLU()))
    )
    index = repeated_ball(SimpleNamespace(new_xyz=centers, xyz=a.xyz, radius=0.2, nsample=16))
    edges = torch.cat([grouped(a.xyz.mT, index) - centers.mT[..., None], grouped(a.features, index)], 1)
    mlp(edges)  # moves the running statistics
    for layer in range(2):
        a.level.linears[layer].weight.data = mlp[3 * layer].weight.flatten(1)
        a.level.norms[layer].load_state_dict(mlp[3 * layer + 1].state_dict())
    torch.testing.assert_close(a.level.eval()(centers, a.xyz, a.features.mT).mT, mlp.eval()(edges).amax(3))
