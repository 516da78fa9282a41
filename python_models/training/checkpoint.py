"""A run's unfinished state, kept in its output folder as safetensors until the model is written."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from python_models.pipeline.model import DESCRIPTION_FILE, WEIGHTS_FILE, ModelError
from toothops.mesh import atomic_write

CHECKPOINT_FILE = "checkpoint.safetensors"


def claim_folder(folder: Path, *, resume: bool, overwrite: bool) -> None:
    """Create the output folder. Refuses to replace a model or an unfinished run unasked."""
    unfinished = (folder / CHECKPOINT_FILE).exists()
    if unfinished and not (resume or overwrite):
        raise ModelError(
            f"{folder}: holds an unfinished run; continue it with --resume, or replace it with --overwrite"
        )
    finished = any((folder / name).exists() for name in (DESCRIPTION_FILE, WEIGHTS_FILE))
    if finished and not (overwrite or unfinished):
        raise ModelError(f"{folder}: already holds a model; choose another folder, or replace it with --overwrite")
    folder.mkdir(parents=True, exist_ok=True)


def digest_of(paths: Sequence[Path]) -> str:
    """One digest of all the files' contents, to notice that a resumed run has other scans."""
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.read_bytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    """`settings` identify the run: it resumes only under the same ones, except for the number of epochs.

    A run in stages fits one module several times over, with `stage` counting up.
    """

    folder: Path
    settings: dict[str, Any]
    resume: bool
    stage: int = 0

    @property
    def path(self) -> Path:
        return self.folder / CHECKPOINT_FILE

    def save(self, module: torch.nn.Module, optimizer: torch.optim.Optimizer, step: int) -> None:
        tensors = {f"module/{name}": tensor for name, tensor in module.state_dict().items()}
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": tensor for name, tensor in state.items()}
        tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        metadata = {"step": str(step), "stage": str(self.stage), "settings": json.dumps(self.settings)}
        atomic_write(self.path, safetensors.torch.save(tensors, metadata))

    def saved_stage(self) -> int:
        """The stage that a resumed run goes on with; 0 for a new run."""
        if not (self.resume and self.path.exists()):
            return 0
        with self._reading(), safe_open(self.path, "pt") as file:
            self._check_settings(json.loads(file.metadata()["settings"]))
            return int(file.metadata()["stage"])

    def restore(self, module: torch.nn.Module, optimizer: torch.optim.Optimizer) -> int:
        """Load the saved state if resuming, and return the number of steps already taken."""
        if not (self.resume and self.path.exists() and self.saved_stage() == self.stage):
            return 0
        with self._reading():
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata()
            groups: dict[str, dict[str, torch.Tensor]] = {}
            for key, tensor in safetensors.torch.load(self.path.read_bytes()).items():
                owner, name = key.split("/")
                groups.setdefault(owner, {})[name] = tensor.clone()
            module.load_state_dict(groups.pop("module"))
            state = {int(index): tensors for index, tensors in groups.items()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
            return int(metadata["step"])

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
