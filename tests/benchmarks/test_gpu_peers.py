"""The peers need a GPU, but turning their answers into ours does not."""

import torch

from benchmarks.baselines import gpu, search


def test_edges_become_padded_rows():
    edges = torch.tensor([[0, 0, 2, 3, 3], [1, 4, 5, 9, 7]])
    answer = gpu.Foreign(lambda: gpu.rows_of_edges(edges, 2, 2, 5, 2))
    assert search.as_index(answer, 5).tolist() == [[[1, 4], [-1, -1]], [[0, -1], [4, 2]]]
    assert answer[-1:].tolist() == [[[0, -1], [4, 2]]]


def test_a_repeated_first_point_becomes_padding():
    assert gpu.without_repeats(torch.tensor([[[2, 5, 2], [0, 1, 3]]])).tolist() == [[[2, 5, -1], [0, 1, 3]]]
