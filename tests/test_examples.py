import re

import pytest


def test_the_faster_dgcnn_is_the_same_network(capsys):
    from examples import faster_dgcnn

    faster_dgcnn.main(["--batch", "2", "--points", "40", "--repeats", "1"])
    printed = capsys.readouterr().out
    assert float(re.search(r"differ by (\S+)", printed)[1]) < 1e-4
    assert re.search(r"inference: .* times as fast\ntraining: .* times as fast", printed)


def test_a_pytorch_geometric_layer_learns_on_our_graph(capsys):
    pytest.importorskip("torch_geometric", reason="the example needs PyTorch Geometric")
    from examples import pyg_layer

    pyg_layer.main(["--steps", "10", "--spacing", "1.5"])
    first, last = map(float, re.findall(r"loss (\S+)", capsys.readouterr().out))
    assert last < 0.8 * first
