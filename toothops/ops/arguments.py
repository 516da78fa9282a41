"""Checks an op's arguments, and words the errors. Values inside tensors are the kernels' to check."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

FLOAT_DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
INDEX_DTYPES = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
MAX_COUNT = 2**31 - 2


class Arguments:
    """The arguments of one call. Tensors share a device, and dimensions with the same letter share a size."""

    def __init__(self, op: str, **sizes: int) -> None:
        self.op = op
        self.sizes: dict[str, Any] = sizes
        self.device: torch.device | None = None
        self.compute_dtype = torch.float32

    def tensor(self, name: str, value: Any, layout: str) -> Tensor:
        """`layout` has one character a dimension: a letter, or a digit for that very size."""
        if not isinstance(value, Tensor) or value.layout != torch.strided:
            raise TypeError(f"{self.op}: {name} must be a dense tensor, got {type(value).__name__}")
        shape = value.shape
        if len(shape) != len(layout):
            raise self._shape_error(name, value, layout)
        for letter, size in zip(layout, shape, strict=True):
            if size != (int(letter) if letter.isdigit() else self.sizes.setdefault(letter, size)):
                raise self._shape_error(name, value, layout)
        if self.device is None:
            self.device = value.device
        elif value.device != self.device:
            raise ValueError(f"{self.op}: {name} must be on {self.device} like the others, got {value.device}")
        return value

    def floats(self, name: str, value: Any, layout: str) -> None:
        dtype = self.tensor(name, value, layout).dtype
        if dtype not in FLOAT_DTYPES:
            raise TypeError(f"{self.op}: {name} must be float32, float64, float16 or bfloat16, got {dtype}")
        if dtype == torch.float64:
            self.compute_dtype = dtype

    def promoted(self, value: Tensor) -> Tensor:
        """`value` in float64 if any float tensor so far was, and else in float32."""
        return value if value.dtype == self.compute_dtype else value.to(self.compute_dtype)

    def indices(self, name: str, value: Any, layout: str) -> Tensor:
        dtype = self.tensor(name, value, layout).dtype
        if dtype not in INDEX_DTYPES:
            raise TypeError(f"{self.op}: {name} must hold integers, got {dtype}")
        return value if dtype == torch.int64 else value.long()

    def per_cloud(self, name: str, value: Any) -> Tensor | None:
        return None if value is None else self.indices(name, value, "B")

    def count(self, name: str, value: Any, least: int) -> int:
        if isinstance(value, bool) or not isinstance(value, int | torch.SymInt | numbers.Integral):
            raise TypeError(f"{self.op}: {name} must be an integer, got {type(value).__name__}")
        count: Any = value if isinstance(value, int | torch.SymInt) else int(value)
        # A tracer would make the upper limit a condition on the caller's sizes. The kernels check it too.
        if count < least or (not torch.compiler.is_compiling() and count > MAX_COUNT):
            raise ValueError(f"{self.op}: {name} must be from {least} to {MAX_COUNT}, got {count}")
        return count

    def number(self, name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
        if isinstance(value, bool) or not isinstance(value, float | int | numbers.Real):
            raise TypeError(f"{self.op}: {name} must be a number, got {type(value).__name__}")
        if not least <= float(value) <= most:
            raise ValueError(f"{self.op}: {name} must be from {least} to {most}, got {value}")
        return float(value)

    def choice(self, name: str, value: Any, options: Collection[str]) -> None:
        if not isinstance(value, str) or value not in options:
            raise ValueError(f"{self.op}: {name} must be one of {', '.join(map(repr, options))}, got {value!r}")

    def _shape_error(self, name: str, value: Tensor, layout: str) -> ValueError:
        wanted = ", ".join(f"{letter}={self.sizes[letter]}" if letter in self.sizes else letter for letter in layout)
        return ValueError(f"{self.op}: {name} must have shape ({wanted}), got {tuple(value.shape)}")


def at_least_3d(points: Tensor) -> Tensor:
    """Zero coordinates change no distance, and let lines and planes use the 3-D kernels."""
    channels = points.shape[2]
    return points if channels >= 3 else torch.nn.functional.pad(points, (0, 3 - channels))
