"""The model folder: safetensors weights and a JSON description. Nothing is ever unpickled."""

import hashlib
import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

import toothops
from python_models.mats import SourceStatistics
from python_models.semantic import SemanticConfig, SemanticNetwork, build_network
from toothops.fdi import CLASS_COUNT, JAWS
from toothops.mesh import atomic_write
from toothops.mesh.scan import AnyPath

FORMAT_VERSION = 1
DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "semantic.safetensors"
SHIPPED = Path(__file__).parents[1] / "weights" / "compact"

_SOURCE_PREFIX = "mats."


class ModelError(ValueError):
    """A model folder that cannot be used. The message names the folder and the cause."""


@dataclass(frozen=True)
class Model:
    """A trained network, its preprocessing, MATS's source statistics, and the runs that made it, oldest first."""

    network: SemanticNetwork
    config: SemanticConfig
    source: SourceStatistics
    provenance: list[dict[str, Any]]

    def weights(self) -> bytes:
        """The content of the weights file."""
        source = {_SOURCE_PREFIX + name: tensor for name, tensor in vars(self.source).items()}
        tensors = self.network.state_dict() | source
        return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})

    def digest(self) -> str:
        return hashlib.sha256(self.weights()).hexdigest()


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device; by default CUDA where present."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if str(name) not in present and f"{name}:0" not in present:
        raise ValueError(f"device {str(name)!r} is not present; this machine has {', '.join(present)}")
    if str(name) != "cpu" and not toothops.build_info()["cuda_architectures"]:
        raise ValueError("this toothops was built without CUDA kernels; reinstall it with nvcc, or use --device cpu")
    return torch.device(name)


def save_model(model: Model, folder: AnyPath) -> None:
    """Write both files, each atomically. The description goes last and holds the weights' digest."""
    description = {
        "format_version": FORMAT_VERSION,
        "semantic": {"config": asdict(model.config), "sha256": model.digest()},
        "provenance": model.provenance,
    }
    atomic_write(Path(folder, WEIGHTS_FILE), model.weights())
    atomic_write(Path(folder, DESCRIPTION_FILE), (json.dumps(description, indent=2) + "\n").encode())


def load_model(folder: AnyPath | None = None, device: str | torch.device | None = None) -> Model:
    """Load a model folder, by default the shipped one, ready for inference. Raises ModelError."""
    folder, target = SHIPPED if folder is None else Path(folder), choose_device(device)
    try:
        model = _read(folder)
    except OSError as error:
        raise ModelError(f"{folder}: not a model folder: {Path(error.filename).name}: {error.strerror}") from error
    except ModelError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
        raise ModelError(f"{folder}: the model is damaged: {cause}") from error
    model.network.to(target).eval()
    return model


def _read(folder: Path) -> Model:
    description = json.loads((folder / DESCRIPTION_FILE).read_bytes())
    if description["format_version"] != FORMAT_VERSION:
        raise ModelError(
            f"{folder}: the model has format version {description['format_version']!r}, but this toothops reads "
            f"version {FORMAT_VERSION}; a newer model needs a newer toothops"
        )
    weights = (folder / WEIGHTS_FILE).read_bytes()
    if hashlib.sha256(weights).hexdigest() != description["semantic"]["sha256"]:
        raise ValueError(f"{WEIGHTS_FILE} does not match the digest in {DESCRIPTION_FILE}")
    tensors = safetensors.torch.load(weights)
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError("some weights are not finite")
    source = SourceStatistics(*(tensors.pop(_SOURCE_PREFIX + field.name) for field in fields(SourceStatistics)))
    if source.priors.shape != (len(JAWS), CLASS_COUNT):
        raise ValueError(f"the priors have shape {tuple(source.priors.shape)}")
    config = SemanticConfig(**description["semantic"]["config"])
    with torch.random.fork_rng(devices=[]):
        network = build_network(config)
    network.load_state_dict(tensors)
    return Model(network, config, source, list(description["provenance"]))
