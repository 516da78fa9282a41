"""Loads the compiled extension, which registers the kernels with torch."""

import importlib
from typing import TYPE_CHECKING

import torch  # first: the extension links against its libraries

if TYPE_CHECKING:
    from toothops import _C as native
else:
    try:
        native = importlib.import_module("toothops._C")
    except ModuleNotFoundError as error:
        raise ImportError(
            "toothops is not built. In a checkout, run `make build`; to use an installed copy, leave the checkout."
        ) from error

kernels = torch.ops.toothops

__all__ = ["kernels", "native"]
