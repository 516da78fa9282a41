"""Fused layers. Each has the parameters and state dict of its twin in `toothops.reference`."""

from toothops.nn.layers import EdgeConv, GlobalPool, SetAbstraction

__all__ = ["EdgeConv", "GlobalPool", "SetAbstraction"]
