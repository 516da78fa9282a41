import pytest
import torch

from tests.ops.clouds import assert_identical
from tests.variants import sized

hypothesis = pytest.importorskip("hypothesis")
st = pytest.importorskip("hypothesis.strategies")


@hypothesis.settings(max_examples=sized(60, 5))
@hypothesis.given(st.data())
def test_random_shapes(device, data):
    channels, k = data.draw(st.sampled_from([1, 2, 3, 3, 5])), data.draw(st.integers(1, 80))
    sizes = [data.draw(st.integers(0, sized(400, 60))) for _ in range(2)]
    torch.manual_seed(data.draw(st.integers(0, 1000)))
    queries, points = (torch.randint(0, 9, (3, size, channels)).float() for size in sizes)
    lengths = {name: torch.randint(0, size + 1, (3,)) for name, size in zip(["query_lengths", "point_lengths"], sizes)}  # noqa: B905
    radius, order = data.draw(st.sampled_from([0, 1, 3.5, torch.inf])), data.draw(st.sampled_from(["index", "nearest"]))
    assert_identical("ball_query", device, queries, points, radius, k, order=order, **lengths)
