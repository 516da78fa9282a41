"""A last level for either preset, on the mesh's own faces. It puts borders where the sampled points are too sparse to.

It sees the size and shape of triangles, so `adapt` learns it on the clinic's own meshes.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear, pad

import toothops
from python_models.points import NORMAL, POSITION, surface_neighbors

_WIDTH = 32
_NEIGHBORS = 8
_ROUNDS = 3
_EDGE_FEATURES = 14
_OWN_LOGIT = 4.0  # Untrained, a face keeps most of its own opinion.
_OUTPUT_GAIN = 3.0
_RATE_GAIN = 16.0


class _QuickLinear(nn.Linear):
    """Stores its weights divided by a gain, so that Adam moves them that much faster than the trained levels'."""

    def __init__(self, in_features: int, out_features: int, *, start: float = 1.0) -> None:
        super().__init__(in_features, out_features)
        for parameter in self.parameters():
            parameter.data *= start / _RATE_GAIN

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, _RATE_GAIN * self.weight, _RATE_GAIN * self.bias)


class _Round(nn.Module):
    """Each face blends its neighbours' probabilities by learned weights, and then shifts the odds of gingiva."""

    def __init__(self) -> None:
        super().__init__()
        self.own, self.neighbor, self.update = (_QuickLinear(_WIDTH, _WIDTH) for _ in range(3))
        self.edge = _QuickLinear(_EDGE_FEATURES, _WIDTH)
        self.trust, self.gingiva = (_QuickLinear(_WIDTH, 1, start=0) for _ in range(2))

    def forward(
        self, state: tuple[Tensor, Tensor], others: tuple[Tensor, Tensor], index: Tensor, geometry: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`state` and `others` are features and probabilities: of the faces, and of what `index` picks from."""
        x, own = state
        theirs = toothops.gather(others[1], index)
        with torch.no_grad():
            agreement = (theirs * own[:, :, None]).sum(-1)
            opinions = 2 * torch.stack([theirs[..., 0], own[..., :1].expand_as(agreement), agreement], -1) - 1
        edges = self.edge(torch.cat([geometry, opinions], -1)) + toothops.gather(self.neighbor(others[0]), index)
        edges = edges.add_(self.own(x)[:, :, None]).relu_()
        x = x + self.update(edges.max(2).values)
        weights = pad(_OUTPUT_GAIN * self.trust(edges)[..., 0].to(own.dtype), (1, 0), value=_OWN_LOGIT).softmax(-1)
        blend = weights[..., :1] * own + (weights[..., 1:, None] * theirs).sum(2)
        shift = pad(_OUTPUT_GAIN * self.gingiva(x).to(own.dtype), (0, own.shape[-1] - 1))
        return x, (log_of(blend) + shift).softmax(-1)


class FaceLevel(nn.Module):
    """forward(cloud (B, N, 15), features (B, N, D), probabilities (B, N, C), faces (B, F, 6)) -> (B, F, C).

    `features` and `probabilities`, gingiva first, are the network's on the `cloud`. `faces` are centres and normals.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.of_points, self.of_faces = _QuickLinear(channels, _WIDTH), _QuickLinear(channels + 3, _WIDTH)
        self.rounds = nn.ModuleList(_Round() for _ in range(_ROUNDS))

    def forward(self, cloud: Tensor, features: Tensor, probabilities: Tensor, faces: Tensor) -> Tensor:
        near, features = surface_neighbors(faces, cloud), layer_norm(features, features.shape[-1:])
        carried = toothops.interpolate(probabilities, near)
        # The surer half of the faces lies far from any border.
        unsure = carried.detach().amax(-1).topk((faces.shape[1] + 1) // 2, largest=False).indices.sort().values
        faces = toothops.gather(faces, unsure)
        near = toothops.Neighbors(*(part.take_along_dim(unsure[..., None], 1) for part in near))
        x = self.of_faces(torch.cat([toothops.interpolate(features, near), faces[..., NORMAL]], -1))

        first, *later = self.rounds
        state = x, toothops.gather(carried, unsure)
        state = first(state, (self.of_points(features), probabilities), *_edges(faces, cloud))
        among_faces = _edges(faces, faces)
        for blend in later:
            state = blend(state, state, *among_faces)
        return carried.scatter(1, unsure[..., None].expand_as(state[1]), state[1])


def log_of(probabilities: Tensor) -> Tensor:
    """Logits that stay finite where a probability is zero."""
    return (probabilities + 1e-6).log()


def _edges(faces: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """Each face's nearest `others`, and how the surface bends on the way to them, in features of about unit size."""
    index = toothops.knn(faces[..., POSITION], others[..., POSITION], _NEIGHBORS).index
    own, theirs = faces[:, :, None, NORMAL], toothops.gather(others[..., NORMAL], index)
    offset, turn = toothops.gather(others[..., POSITION], index) - faces[:, :, None, POSITION], own - theirs
    length = offset.norm(dim=-1, keepdim=True)
    rise, fall = ((offset * normal).sum(-1, keepdim=True) / (length + 0.02) for normal in (own, theirs))
    measures = [offset, turn, 2 * rise, 2 * fall, turn.norm(dim=-1, keepdim=True), 1.5 * (rise - fall), length]
    return index, 2 * torch.cat(measures, -1)
