import pytest
import torch
from scipy.optimize import linear_sum_assignment
from torch.testing import assert_close

import toothops
from tests.ops.clouds import assert_identical
from tests.variants import each_variant, native_only, sized


def forbidden(share):
    def make(*shape):
        marks = torch.tensor([torch.inf, torch.nan, -torch.inf])[torch.randint(3, shape)]
        return torch.where(torch.rand(shape) < share, marks, torch.randn(shape))

    return make


def crowded(batch, rows, columns):
    """Every row may use only the first few columns, so late rows must push dearer ones out."""
    return torch.randn(batch, rows, columns).index_fill(2, torch.arange(columns // 8 + 1, columns), torch.inf)


COSTS = {
    "signed": torch.randn,
    "ties": lambda *shape: torch.randint(-1, 2, shape) * torch.randn(shape).sign(),
    "equal": torch.ones,
    "products": lambda batch, rows, columns: torch.rand(batch, rows, 1) * torch.rand(batch, 1, columns),
    "offset": lambda *shape: 1e9 + torch.randn(shape, dtype=torch.float64),
    "some_forbidden": forbidden(0.3),
    "most_forbidden": forbidden(0.93),
    "all_forbidden": forbidden(1),
    "crowded": crowded,
}
each_cost = pytest.mark.parametrize("make", COSTS.values(), ids=COSTS)


def assert_optimal(cost, index):
    for matrix, chosen in zip(cost.double(), index.cpu(), strict=True):
        paired = chosen >= 0
        assert len(chosen[paired].unique()) == paired.sum()
        # For scipy, a forbidden pair costs more than any choice among the others can save.
        penalty = 2 * matrix.nan_to_num(0, 0, 0).abs().sum() + 1
        best = matrix[linear_sum_assignment(torch.where(matrix.isfinite(), matrix, penalty))]
        assert paired.sum() == best.isfinite().sum()
        assert_close(matrix[paired, chosen[paired]].sum(), best[best.isfinite()].sum(), rtol=1e-14, atol=1e-9)


@each_variant("assign")
@each_cost
def test_equals_the_reference_and_costs_what_scipys_does(device, make):
    for shape in sized([(2, 21, 21), (2, 9, 70), (1, 37, 12)], [(2, 7, 7), (1, 4, 150), (1, 9, 5)]):
        cost = make(*shape)
        assert_optimal(cost, assert_identical("assign", device, cost))


@native_only
@each_variant("assign")
@each_cost
def test_large_matrices(device, make):
    for shape in [(8, 32, 1024), (1, 150, 150), (1, 5000, 10)]:
        cost = make(*shape)
        assert_optimal(cost, toothops.assign(cost.to(device)))


def test_the_dearer_row_is_left_out(device):
    cost = torch.tensor([[[5, torch.inf, torch.inf], [2, torch.inf, torch.inf], [0, 9, torch.nan]]])
    assert assert_identical("assign", device, cost).tolist() == [[-1, 0, 1]]


def test_sums_that_overflow_still_give_distinct_columns(device):
    cost = torch.randint(-1, 2, (4, 6, 6)) * torch.tensor(1.7e308, dtype=torch.float64)
    for chosen in toothops.assign(cost.to(device)):
        assert len(chosen[chosen >= 0].unique()) == (chosen >= 0).sum() > 0


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 4), (2, 3, 0), (2, 0, 0)])
def test_empty(device, shape):
    assert_identical("assign", device, torch.randn(shape))
