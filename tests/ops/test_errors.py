"""Bad input gets an error that names the op and the argument. On a GPU, bad values trip an assertion instead."""

import subprocess
import sys

import pytest
import torch

import toothops
from tests.variants import native_only

POINTS, INDEX = torch.zeros(2, 5, 3), torch.zeros(2, 5, 2, dtype=torch.int64)
LOSS = (POINTS, POINTS, torch.eye(3), torch.ones(3))

BAD_ARGUMENTS = [
    (TypeError, "knn: points must be a dense tensor, got ndarray", lambda: toothops.knn(POINTS, POINTS.numpy(), 1)),
    (TypeError, "knn: queries must be float32.* got torch.int64", lambda: toothops.knn(POINTS.long(), POINTS, 1)),
    (
        ValueError,
        r"knn_graph: points must have shape \(B, N, C\), got \(5, 3\)",
        lambda: toothops.knn_graph(POINTS[0], 1),
    ),
    (ValueError, r"knn: points .*\(B=2, N=5, C=2\), got \(2, 5, 3\)", lambda: toothops.knn(POINTS[..., :2], POINTS, 1)),
    (ValueError, "knn: points must be on cpu.* got meta", lambda: toothops.knn(POINTS, POINTS.to("meta"), 1)),
    (ValueError, "knn: k must be from 1 .* got 0", lambda: toothops.knn(POINTS, POINTS, 0)),
    (TypeError, "knn: k must be an integer, got float", lambda: toothops.knn(POINTS, POINTS, 2.0)),
    (TypeError, "knn_graph: lengths must hold integers", lambda: toothops.knn_graph(POINTS, 1, lengths=torch.ones(2))),
    (ValueError, "ball_query: radius .* got -1", lambda: toothops.ball_query(POINTS, POINTS, -1, 2)),
    (ValueError, "ball_query: radius .* got nan", lambda: toothops.ball_query(POINTS, POINTS, torch.nan, 2)),
    (ValueError, "ball_query: order .* got 'far'", lambda: toothops.ball_query(POINTS, POINTS, 1, 2, order="far")),
    (ValueError, "farthest_point_sample: count", lambda: toothops.farthest_point_sample(POINTS, -1)),
    (ValueError, "gather: index must have shape", lambda: toothops.gather(POINTS, INDEX[:1])),
    (TypeError, "gather: index must hold integers", lambda: toothops.gather(POINTS, INDEX.bool())),
    (TypeError, "interpolate: neighbors must be Neighbors", lambda: toothops.interpolate(POINTS, INDEX)),
    (ValueError, "group_votes: features", lambda: toothops.group_votes(POINTS, POINTS, POINTS[:, :4], 1, 2)),
    (ValueError, r"assign: cost must have shape \(B, R, C\)", lambda: toothops.assign(POINTS[0])),
    (ValueError, "suppress: scores", lambda: toothops.suppress(POINTS, POINTS[:, :4, 0], 1)),
    (ValueError, "suppress: radius", lambda: toothops.suppress(POINTS, POINTS[..., 0], -1)),
    (ValueError, "mats_loss: prior", lambda: toothops.mats_loss(*LOSS[:3], torch.ones(4))),
    (ValueError, "mats_loss: threshold", lambda: toothops.mats_loss(*LOSS, threshold=90)),
    (ValueError, "mats_loss: similarity", lambda: toothops.mats_loss(*LOSS, similarity="dot")),
    (ValueError, "EdgeConv: activation", lambda: toothops.nn.EdgeConv(3, (4,), activation="tanh")),
    (TypeError, "EdgeConv: widths", lambda: toothops.nn.EdgeConv(3, 4)),
    (ValueError, r"EdgeConv: features .*C=4", lambda: toothops.nn.EdgeConv(4, (4,))(POINTS, INDEX)),
    (RuntimeError, "wrong shape", lambda: torch.ops.toothops.gather_rows(POINTS, INDEX[:1, :, 0])),
]


@native_only
@pytest.mark.parametrize(("error", "message", "call"), BAD_ARGUMENTS, ids=[case[1] for case in BAD_ARGUMENTS])
def test_bad_arguments(error, message, call):
    with pytest.raises(error, match=message):
        call()


BAD_VALUES = [
    ("lengths", lambda bad: toothops.knn_graph(POINTS, 2, lengths=bad[:, 0, 0])),
    ("lengths", lambda bad: toothops.knn(POINTS.repeat(1, 1, 3), torch.ones(2, 5, 9), 2, query_lengths=bad[:, 0, 0])),
    ("lengths", lambda bad: toothops.ball_query(POINTS + 1, POINTS, 1, 2, point_lengths=bad[:, 0, 0])),
    ("lengths", lambda bad: toothops.farthest_point_sample(POINTS, 2, lengths=bad[:, 0, 0])),
    ("start", lambda bad: toothops.farthest_point_sample(POINTS, 2, start=bad[:, 0, 0])),
    ("index", lambda bad: toothops.gather(POINTS, bad)),
    ("index", lambda bad: toothops.interpolate(POINTS, (bad, torch.ones(2, 5, 2)))),
    ("lengths", lambda bad: toothops.mats_loss(*LOSS, lengths=bad[:, 0, 0])),
    ("labels", lambda bad: toothops.mats_loss(*LOSS, pseudo_labels=bad[..., 0])),
    ("index", lambda bad: toothops.nn.EdgeConv(3, (4,))(POINTS, bad)),
    ("index", lambda bad: toothops.nn.EdgeConv(3, (4, 4)).eval()(POINTS, bad)),
]


@pytest.mark.parametrize("value", [-2, 6, 2**40])
@pytest.mark.parametrize(("name", "call"), BAD_VALUES, ids=[case[0] for case in BAD_VALUES])
def test_bad_values(name, call, value):
    bad = INDEX.clone()
    bad[1, 0, 0] = value
    with pytest.raises(ValueError, match=name):
        call(bad)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_bad_index_on_a_gpu_trips_an_assertion():
    program = "import torch, toothops; x = torch.ones(1, 2, 3).cuda(); print(toothops.gather(x, x[0, :1].long() * 9))"
    assert "assert" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr.lower()
