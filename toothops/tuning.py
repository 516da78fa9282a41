"""Forces a kernel variant or a launch size, for tests and profiling. The kernel pages in docs/ list the settings."""

from collections.abc import Iterator
from contextlib import contextmanager

from toothops.extension import native


@contextmanager
def override(**settings: int) -> Iterator[set[str]]:
    """Applies the settings to the whole process. On exit, the set it yields holds those that a kernel consulted."""
    previous = native.exchange_settings({})
    native.exchange_settings(previous | settings)
    used: set[str] = set()
    try:
        yield used
    finally:
        native.exchange_settings(previous)
        used |= native.take_settings_used()
