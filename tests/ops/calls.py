"""One small call of every op and layer, behind one signature."""

import torch
from torch.utils._pytree import tree_leaves

import toothops


class Call(torch.nn.Module):
    """An op as a module of (points (B, N, 3), features (B, N, 8))."""

    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, points, features):
        return self.function(*([] if self.layer is None else [self.layer]), points, features)


def loss(points, features):
    return toothops.mats_loss(features, points, features.new_ones(8, 3).tril(), features.new_ones(8) / 8, threshold=0)


def sunken(layer):
    """With a channel below zero, where the zeros of padding would win a max."""
    layer.norms[0].bias.data[0] = -9
    return layer


CALLS = {
    "knn": lambda: Call(lambda p, f: tuple(toothops.knn(p[:, :5] * 2, p, 3))),
    "knn_graph": lambda: Call(lambda p, f: tuple(toothops.knn_graph(f, 3, include_self=False))),
    "ball_query": lambda: Call(lambda p, f: tuple(toothops.ball_query(p[:, :5] * 2, p, 50.0, 3))),
    "fps": lambda: Call(lambda p, f: toothops.gather(f, toothops.farthest_point_sample(p, p.shape[1] // 9 + 2))),
    "interpolate": lambda: Call(lambda p, f: toothops.interpolate(f, toothops.knn(p * 2, p, 3))),
    "group_votes": lambda: Call(lambda p, f: tuple(toothops.group_votes(p[:, :5] * 2, p, f, 1.5, 3))),
    "assign": lambda: Call(lambda p, f: toothops.gather(f, toothops.assign(p))),
    "suppress": lambda: Call(lambda p, f: f * toothops.suppress(p, f[..., 0], 1.5).unsqueeze(2)),
    "mats_loss": lambda: Call(lambda p, f: loss(p, f)[1:4]),
    "EdgeConv": lambda: Call(
        lambda layer, p, f: layer(f, toothops.knn_graph(p, 3).index),
        toothops.nn.EdgeConv(8, (4, 5, 3), activation="mish"),
    ),
    "SetAbstraction": lambda: Call(
        lambda layer, p, f: layer(p[:, :5], p, f), toothops.nn.SetAbstraction(8, (4,), 2.0, 3)
    ),
    "GlobalPool": lambda: Call(lambda layer, p, f: layer(f), sunken(toothops.nn.GlobalPool(8, 4))),
}


def make_inputs(device, count=9, dtype=torch.float32, batch=2):
    return [torch.randn(batch, count, width, dtype=dtype, device=device, requires_grad=True) for width in (3, 8)]


def total_of(outputs):
    return sum(output.square().sum() + output.sum() for output in tree_leaves(outputs) if output.is_floating_point())


def outputs_and_gradients(call, inputs):
    outputs = tree_leaves(call(*inputs))
    return outputs, torch.autograd.grad(total_of(outputs), inputs, materialize_grads=True)
