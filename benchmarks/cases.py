"""A benchmark is a case run by a contender, toothops among them. Every answer is checked before it is timed."""

import importlib.util
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pytest

OURS = "toothops"


@dataclass(frozen=True)
class Case:
    """`tier` is "tiny" for the dry run, "paper" for the shapes that carry the targets, or "sweep"."""

    work: str
    label: str
    tier: str
    sizes: dict[str, Any] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        if name not in self.sizes:
            raise AttributeError(name)
        return self.sizes[name]


@dataclass(frozen=True)
class Contender:
    """`make` takes a case's inputs and returns the call to time. `suits` leaves out what it cannot do or hold."""

    name: str
    make: Callable[..., Callable[..., Any]]
    devices: tuple[str, ...] = ("cpu", "cuda")
    module: str = "torch"
    suits: Callable[[Case, str], bool] = lambda case, device: True

    def runs(self, case: Case, device: str) -> bool:
        return device in self.devices and importlib.util.find_spec(self.module) is not None and self.suits(case, device)


def called(function: Callable[..., Any]) -> Callable[..., Callable[[], Any]]:
    return lambda *arguments: partial(function, *arguments)


def contest(cases: Iterable[Case], contenders: Iterable[Contender]) -> pytest.MarkDecorator:
    """A case's contenders run one after another, so that they meet the same machine."""
    pairs = [(case, contender) for case in cases for contender in contenders]
    names = [f"{case.work}: {case.label}: {contender.name}" for case, contender in pairs]
    return pytest.mark.parametrize(("case", "contender"), pairs, ids=names)
