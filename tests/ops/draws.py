"""Seeded random arguments: sizes round the kernels' block widths, ties, lengths, strides and dtypes."""

import random

import pytest
import torch

from tests.ops.clouds import CLOUDS
from tests.variants import sized

FLOATS = [torch.float32] * 4 + [torch.float64] * 2 + [torch.float16, torch.bfloat16]


class Draw(random.Random):
    def size(self, most, least=0):
        """Often tiny, or within one of a power of two."""
        near_power = 2 ** self.randrange(most.bit_length()) + self.randint(-1, 1)
        size = self.choice([self.randint(0, 3), near_power, near_power, *self.choices(range(most + 1), k=3)])
        return min(max(size, least), most)

    def batch(self):
        return self.choice([0, *[1, 2, 3] * 6])

    def cloud(self, batch, count, channels, dtype, kinds=tuple(CLOUDS)):
        make = CLOUDS[self.choice(kinds)]
        both = torch.cat([make(max(count, 1), max(channels, 2)) for _ in range(2)])
        return self.strided(both[:batch, :count, :channels].to(dtype))

    def normal(self, *shape, dtype):
        return self.strided(torch.randn(shape, dtype=dtype))

    def integers(self, least, most, *shape):
        return self.strided(torch.randint(least, most + 1, shape, dtype=self.choice([torch.int64, torch.int32])))

    def lengths(self, batch, count):
        return self.choice([None, self.integers(0, count, batch)])

    def strided(self, values):
        """The same values: contiguous, with the dimensions stored in another order, or among rubbish."""
        order = self.sample(range(values.dim()), values.dim())
        layout = self.choice(["contiguous", "contiguous", "permuted", "sliced", "stepped"])
        if layout in ("contiguous", "permuted"):
            order = order if layout == "permuted" else sorted(order)
            return torch.empty_permuted(values.shape, order, dtype=values.dtype).copy_(values)
        step = 2 if layout == "stepped" else 1
        rubbish = torch.nan if values.is_floating_point() else 1
        wider = values.new_full((*values.shape[:-1], step * values.shape[-1] + 1), rubbish)
        return wider[..., 1::step].copy_(values)


def random_cases(check):
    """Makes a test of `check(device, draw)`. Each variant gets cases of its own, and the slow run gets many more."""
    few, many = range(sized(12, 1)), pytest.param(range(12, 200), marks=pytest.mark.slow)

    @pytest.mark.parametrize("cases", [few, many], ids=["few", "many"])
    def test(device, cases, request):
        for case in cases:
            draw = Draw(f"{request.node.name} {case}")
            torch.manual_seed(draw.getrandbits(32))
            check(device, draw)

    return test
