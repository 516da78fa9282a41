"""Whole networks under `torch.compile` and `torch.export`."""

import pytest
import torch
from torch.testing import assert_close

from python_models.darch import DArch, DArchConfig
from python_models.points import FEATURE_COUNT

pytestmark = pytest.mark.slow


class Teeth(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.darch = DArch(DArchConfig(proposals=4))

    def forward(self, features):
        votes, proposals = self.darch.detector(features, self.darch.config)
        patches = self.darch.segmentor(features, votes, proposals.centroids)
        return proposals.centroids, proposals.kept(), patches.masks(features.shape[1])


def test_darch_compiles_once_as_one_graph():
    torch.compiler.reset()
    network, first, second = Teeth().eval(), *(5 * torch.randn(1, count, FEATURE_COUNT) for count in (2500, 3001))
    torch._dynamo.mark_dynamic(first, 1)
    compiled = torch.compile(network, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        assert_close(compiled(first), network(first))
        with torch.compiler.set_stance("fail_on_recompile"):
            assert_close(compiled(second), network(second))


def test_darch_exports_for_any_number_of_points():
    network, first, second = Teeth().eval(), *(5 * torch.randn(1, count, FEATURE_COUNT) for count in (2500, 3001))
    exported = torch.export.export(network, (first,), dynamic_shapes=({1: torch.export.Dim("points", min=2048)},))
    assert_close(exported.module()(second), network(second))
