"""Peers that need a GPU."""

from benchmarks.cases import Contender

KNN: list[Contender] = []
BALL: list[Contender] = []
FPS: list[Contender] = []
