import numpy as np
import pytest
import torch
from torch.nn.functional import normalize, pad

from python_models.pipeline.clouds import Region
from python_models.semantic import FaceLevel, SemanticConfig
from python_models.semantic.faces import log_of
from python_models.training.losses import segmentation_losses
from python_models.training.step import TrainingStep
from toothops.mesh import Mesh


def on_a_fold(count, crease):
    """Positions and normals on two slopes that meet at x = `crease`, and which of them each lies on."""
    x, y = 8 * torch.rand(2, 1, count) - 4
    side = torch.sign(x - crease)
    normals = normalize(torch.stack([-side, 0 * x, 1 + 0 * x], -1), dim=-1)
    return torch.cat([torch.stack([x, y, (x - crease).abs()], -1), normals], -1), (side > 0).long()


def example(faces=400):
    """The points put the border at x = 0, and the truth is at a crease near by."""
    crease = torch.rand(()) - 0.5
    (cloud, _), (faces, truth) = on_a_fold(100, crease), on_a_fold(faces, crease)
    return cloud, torch.randn(1, 100, 4), pad(3 * cloud[..., :1], (1, 0)).softmax(-1), faces, truth


def test_it_learns_to_move_a_border_into_a_crease():
    torch.manual_seed(0)
    level, tests = FaceLevel(4), [example() for _ in range(10)]

    def errors():
        return sum(int((level(*inputs).argmax(-1) != truth).sum()) for *inputs, truth in tests)

    untrained = errors()
    step = TrainingStep(level, lambda *batch: segmentation_losses(log_of(level(*batch[:-1])), batch[-1]), 0.0)
    for _ in range(60):
        step(3e-4, *example())
    assert errors() < untrained / 4


@pytest.mark.parametrize("faces", [1, 5, 400])
def test_it_gives_probabilities_whatever_the_order_of_the_faces(faces):
    torch.manual_seed(0)
    level, (*inputs, faces, _) = FaceLevel(4), example(faces)
    for parameter in level.parameters():
        parameter.data.normal_(0, 0.01)
    probabilities, order = level(*inputs, faces), torch.randperm(faces.shape[1])
    torch.testing.assert_close(probabilities.sum(-1), torch.ones(faces.shape[:2]))
    torch.testing.assert_close(level(*inputs, faces[:, order]), probabilities[:, order])


@pytest.mark.parametrize(("faces", "taken"), [(300, 300), (50_000, 24_000)])
def test_it_sees_all_of_a_coarse_mesh_and_a_bounded_part_of_a_dense_one(faces, taken):
    rng = np.random.default_rng(0)
    mesh = Mesh(rng.uniform(-5, 5, (3 * faces, 3)), np.arange(3 * faces).reshape(-1, 3))
    assert len(Region(mesh, SemanticConfig()).sample_faces(rng).faces.unique()) == taken
