"""How long jobs tell their caller what is happening."""

import warnings


class Reporter:
    """Silent, except that a skipped scan is a Python warning. The commands subclass it."""

    def progress(self, stage: str, done: int, total: int) -> None:
        """`done` of the stage's `total` items are finished."""

    def note(self, text: str) -> None:
        """Something worth a line."""

    def failure(self, text: str) -> None:
        """One scan could not be used; the job goes on without it."""
        warnings.warn(text, stacklevel=2)
