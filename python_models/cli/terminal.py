"""What the commands print, and how they end."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID

from python_models.cli.process import resume_collection
from python_models.pipeline.report import Reporter

RESUME_HINT = "Interrupted. The same command with --resume continues from the last checkpoint."


def printable(text: str) -> str:
    """File names may hold terminal control characters."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def complain(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def _is_follower() -> bool:
    """Under torchrun every process learns the same, and only the first tells it.

    The others must not fail for a bad scan either: torchrun ends all processes as soon as one does.
    """
    import torch.distributed as dist

    return dist.is_available() and dist.is_initialized() and dist.get_rank() > 0


class Terminal(Reporter):
    """Lines on standard output, failures on standard error, and a progress bar if that is a terminal."""

    def __init__(self) -> None:
        self.failures = 0
        self.bars = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
            disable=not sys.stderr.isatty(),
        )
        self._tasks: dict[str, TaskID] = {}

    def progress(self, stage: str, done: int, total: int) -> None:
        if _is_follower():
            return
        if stage not in self._tasks:
            self._tasks[stage] = self.bars.add_task(stage, completed=done)
        self.bars.update(self._tasks[stage], completed=done, total=total, visible=done < total)

    def note(self, text: str) -> None:
        if not _is_follower():
            print(printable(text), flush=True)

    def failure(self, text: str) -> None:
        if not _is_follower():
            self.failures += 1
            complain(f"Failed: {text}")


@contextmanager
def terminal(when_interrupted: str = "Interrupted.") -> Iterator[Terminal]:
    """Run a command's body. Bad input ends it with one line, and any failed scan makes the exit status 1."""
    resume_collection()
    reporter = Terminal()
    try:
        with reporter.bars:
            yield reporter
    except (ValueError, OSError) as error:
        complain(f"Error: {error}")
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        complain(when_interrupted)
        raise typer.Exit(130) from None
    if reporter.failures:
        complain(f"{reporter.failures} of the scans failed.")
        raise typer.Exit(1)
