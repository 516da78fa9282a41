"""A run's unfinished state, kept in its output folder as safetensors until the model is written."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from python_models.pipeline.model import DESCRIPTION_FILE, WEIGHTS_FILE, ModelError
from python_models.training.processes import from_each, on_first, rank
from toothops.mesh import atomic_write

CHECKPOINT_FILE = "checkpoint.safetensors"
_HALF_WRITTEN = f".{'[0-9a-f]' * 16}.partial"  # What `atomic_write` leaves behind when it is killed.

History = list[dict[str, float]]


def claim_folder(folder: Path, *, resume: bool, overwrite: bool) -> None:
    """Create the output folder. Refuses to replace a model or an unfinished run unasked."""
    on_first(lambda: _claim(folder, resume, overwrite))


def _claim(folder: Path, resume: bool, overwrite: bool) -> None:
    unfinished = (folder / CHECKPOINT_FILE).exists()
    if unfinished and not (resume or overwrite):
        raise ModelError(
            f"{folder}: holds an unfinished run; continue it with --resume, or replace it with --overwrite"
        )
    finished = any((folder / name).exists() for name in (DESCRIPTION_FILE, WEIGHTS_FILE))
    if finished and not (overwrite or unfinished):
        raise ModelError(f"{folder}: already holds a model; choose another folder, or replace it with --overwrite")
    folder.mkdir(parents=True, exist_ok=True)
    for leftover in folder.glob(_HALF_WRITTEN):
        leftover.unlink()


def digest_of(paths: Sequence[Path]) -> str:
    """One digest of all the files' contents, to notice that a resumed run has other scans."""
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.read_bytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    """`settings` identify the run: it resumes only under the same ones, except for the number of epochs.

    A run in stages fits one module several times over, with `stage` counting up, and `earlier` is what it must
    remember of the stages before. Only the first process reads and writes the file.
    """

    folder: Path
    settings: dict[str, Any]
    resume: bool
    stage: int = 0
    earlier: dict[str, Any] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        return self.folder / CHECKPOINT_FILE

    def save(self, module: torch.nn.Module, optimizer: torch.optim.Optimizer, step: int, history: History) -> None:
        if rank() > 0:
            return
        tensors = {f"module/{name}": tensor for name, tensor in module.state_dict().items()}
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": tensor for name, tensor in state.items()}
        tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        run = {"step": step, "stage": self.stage, "earlier": self.earlier, "settings": self.settings}
        atomic_write(self.path, safetensors.torch.save(tensors, {"run": json.dumps(run | {"history": history})}))

    def as_saved(self) -> "Checkpoint":
        """With the `stage` that a resumed run goes on with, and its `earlier`. A new run's is unchanged."""
        saved = on_first(self._metadata)
        return replace(self, stage=saved["stage"], earlier=saved["earlier"]) if saved else self

    def restore(self, module: torch.nn.Module, optimizer: torch.optim.Optimizer) -> tuple[int, History]:
        """Load the saved state if resuming, and return the number of steps already taken, and their losses."""
        for settings in (everyone := from_each(self.settings)):
            if changed := [name for name in settings if settings[name] != everyone[0].get(name)]:
                raise ValueError(f"every process must have the same run, but they differ in: {', '.join(changed)}")
        saved = on_first(self._metadata)
        if not (saved and saved["stage"] == self.stage):
            return 0, []
        content = on_first(self.path.read_bytes)
        with self._reading():
            groups: dict[str, dict[str, torch.Tensor]] = {}
            for key, tensor in safetensors.torch.load(content).items():
                owner, name = key.split("/")
                groups.setdefault(owner, {})[name] = tensor.clone()
            module.load_state_dict(groups.pop("module"))
            state = {int(index): tensors for index, tensors in groups.items()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return saved["step"], saved["history"]

    def finish(self, write: Callable[[], object]) -> None:
        """End the run: the first process calls `write` for its results, and only then drops the checkpoint."""

        def write_and_drop() -> None:
            write()
            self.path.unlink(missing_ok=True)

        on_first(write_and_drop, may_take_long=True)

    def _metadata(self) -> dict[str, Any] | None:
        if not (self.resume and self.path.exists()):
            return None
        with self._reading(), safe_open(self.path, "pt") as file:
            run = json.loads(file.metadata()["run"])
            saved = {name: run[name] for name in ("step", "stage", "earlier", "settings", "history")}
        self._check_settings(saved["settings"])
        return saved

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, RuntimeError, SafetensorError, json.JSONDecodeError) as error:
            raise ModelError(f"{self.path}: the checkpoint is damaged; start again with --overwrite") from error

    def _check_settings(self, saved: dict[str, Any]) -> None:
        changed = [name for name in self.settings if name != "epochs" and saved.get(name) != self.settings[name]]
        if changed:
            raise ModelError(f"{self.path}: cannot resume, since that run differs in: {', '.join(changed)}")
