import pytest
import torch

import toothops
from toothops import packed


def batch_of(sizes, device="cpu"):
    return torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes, dtype=torch.int64)).to(device)


@pytest.mark.parametrize("sizes", [[3, 0, 5, 0], [4, 4], [0, 0], []], ids=str)
@pytest.mark.parametrize("row", [(), (3,), (2, 4)], ids=str)
def test_there_and_back_with_gradients(device, sizes, row):
    values = torch.randn(sum(sizes), *row, device=device, requires_grad=True)
    padded, lengths = packed.to_padded(values, batch_of(sizes, device), batch_size=len(sizes))
    assert (lengths.tolist(), padded.shape) == (sizes, (len(sizes), max(sizes, default=0), *row))
    for cloud, rows in enumerate(values.split(sizes) if sizes else []):
        assert padded[cloud, : len(rows)].equal(rows) and not padded[cloud, len(rows) :].any()
    again = packed.to_packed(padded, lengths)
    assert again.equal(values)
    assert torch.autograd.grad(again, values, values)[0].equal(values)


def test_empty_and_small_clouds_give_only_their_own_edges(device):
    points = torch.tensor([[0.0], [5.0], [1.0], [2.0], [4.0]], device=device)
    padded, lengths = packed.to_padded(points, batch_of([1, 0, 4], device))
    edges = packed.to_edge_index(toothops.knn_graph(padded, 1, lengths=lengths, include_self=False), lengths)
    assert edges.tolist() == [[4, 3, 2, 1], [1, 2, 3, 4]]


def test_sampling_by_ratio_skips_what_cannot_be_chosen(device):
    points = torch.tensor([[0.0], [1.0], [9.0], [torch.nan], [2.0], [3.0]], device=device)
    batch = batch_of([3, 0, 3], device)
    assert packed.farthest_point_sample(points, batch, 0.5).tolist() == [0, 2, 4, 5]
    assert packed.farthest_point_sample(points, batch, 1).tolist() == [0, 2, 1, 4, 5]
    assert packed.farthest_point_sample(points, batch, 0.1, start=torch.tensor([1, 0, 2]).to(device)).tolist() == [1, 5]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: packed.to_padded(x, torch.tensor([0, 1, 0, 1])), "sorted"),
        (lambda x: packed.to_padded(x, torch.tensor([-1, 0, 0, 1])), "negative"),
        (lambda x: packed.to_padded(x, batch_of([2, 1])), r"values must have shape \(P=3"),
        (lambda x: packed.to_padded(x, batch_of([2, 2]), batch_size=1), "below batch_size=1, got 1"),
        (lambda x: packed.to_packed(x[None], torch.tensor([5])), "from 0 to 4, got 5"),
        (lambda x: packed.to_edge_index(toothops.knn_graph(x[None], 2), torch.tensor([3])), "the same lengths"),
        (lambda x: packed.farthest_point_sample(x, batch_of([4]), 2), "ratio must be from 0 to 1"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(torch.rand(4, 3))
