"""The model folder: safetensors weights and a JSON description. Nothing is ever unpickled."""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from safetensors import SafetensorError

import toothops
from python_models.darch import DArch, DArchConfig
from python_models.mats import SourceStatistics
from python_models.semantic import FaceLevel, SemanticConfig, SemanticNetwork, build_network
from toothops.fdi import CLASS_COUNT, JAWS
from toothops.mesh import atomic_write
from toothops.mesh.json_file import json_number, read_json_object
from toothops.mesh.scan import AnyPath

FORMAT_VERSION = 1
DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "semantic.safetensors"
DARCH_FILE = "darch.safetensors"
SHIPPED = Path(__file__).parents[1] / "weights" / "compact"

_SOURCE_PREFIX = "mats."
_FACE_LEVEL_PREFIX = "faces."
_LOCATOR_PREFIX = "locator."

Config = TypeVar("Config", SemanticConfig, DArchConfig)
Module = TypeVar("Module", bound=torch.nn.Module)


class ModelError(ValueError):
    """A model folder that cannot be used. The message names the folder and the cause."""


@dataclass(frozen=True)
class Model:
    """The semantic network, its preprocessing and MATS's statistics; the runs that made it, oldest first.

    It may also have a DArch. Adaptation adds a face level, and keeps the network as it was as the `locator`, which
    goes on judging pose and jaw.
    """

    network: SemanticNetwork
    config: SemanticConfig
    source: SourceStatistics
    provenance: list[dict[str, Any]]
    darch: DArch | None = None
    face_level: FaceLevel | None = None
    locator: SemanticNetwork | None = None

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def modules(self) -> list[torch.nn.Module]:
        return [module for module in (self.network, self.face_level, self.locator, self.darch) if module is not None]

    def required_darch(self) -> DArch:
        if self.darch is None:
            raise ModelError("the model has no DArch; `toothops train darch --model` adds one to it")
        return self.darch

    def weights(self) -> dict[str, bytes]:
        """The content of each weights file."""
        source = {_SOURCE_PREFIX + name: tensor for name, tensor in vars(self.source).items()}
        faces = self.face_level.state_dict(prefix=_FACE_LEVEL_PREFIX) if self.face_level else {}
        locator = self.locator.state_dict(prefix=_LOCATOR_PREFIX) if self.locator else {}
        files = {WEIGHTS_FILE: _serialised(self.network.state_dict() | source | faces | locator)}
        return files | ({DARCH_FILE: _serialised(self.darch.state_dict())} if self.darch else {})

    def digest(self) -> str:
        return _sha256(b"".join(self.weights().values()))


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device; by default CUDA where present. Under torchrun, "cuda" is this process's own GPU."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    if str(name) == "cuda" and "LOCAL_RANK" in os.environ:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if str(name) not in present and f"{name}:0" not in present:
        raise ValueError(f"device {str(name)!r} is not present; this machine has {', '.join(present)}")
    if str(name) != "cpu" and not toothops.build_info()["cuda_architectures"]:
        raise ValueError("this toothops was built without CUDA kernels; reinstall it with nvcc, or use --device cpu")
    return torch.device(name)


def save_model(model: Model, folder: AnyPath) -> None:
    """Replace the folder's model in one step, that of writing the description, which holds the weights' digests.

    The weights are staged under other names until then, so a killed process leaves the old model or the new one.
    """
    weights = model.weights()
    description = {
        "format_version": FORMAT_VERSION,
        "semantic": {"config": asdict(model.config), "sha256": _sha256(weights[WEIGHTS_FILE])},
        "darch": model.darch and {"config": asdict(model.darch.config), "sha256": _sha256(weights[DARCH_FILE])},
        "provenance": model.provenance,
    }
    staged = {name: _staged(Path(folder, name), _sha256(content)) for name, content in weights.items()}
    for name, file in staged.items():
        atomic_write(file, weights[name])
        with suppress(FileNotFoundError):  # A private file stays private.
            shutil.copymode(Path(folder, name), file)
    atomic_write(Path(folder, DESCRIPTION_FILE), (json.dumps(description, indent=2) + "\n").encode())
    for name, file in staged.items():
        file.replace(Path(folder, name))
    for name in (WEIGHTS_FILE, DARCH_FILE):
        if name not in weights:
            Path(folder, name).unlink(missing_ok=True)
        for leftover in Path(folder).glob(_staged(Path(name), "*").name):
            leftover.unlink()


def load_model(folder: AnyPath | None = None, device: str | torch.device | None = None) -> Model:
    """Load a model folder, by default the shipped one, ready for inference. Raises ModelError."""
    folder, target = SHIPPED if folder is None else Path(folder), choose_device(device)
    if not (folder / DESCRIPTION_FILE).is_file():
        raise ModelError(f"{folder}: not a model folder: {DESCRIPTION_FILE} is missing")
    try:
        model = _read(folder)
    except OSError as error:
        raise ModelError(f"{folder}: not a model folder: {Path(error.filename).name}: {error.strerror}") from error
    except ModelError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
        raise ModelError(f"{folder}: the model is damaged: {cause}") from error
    for module in model.modules():
        module.to(target).eval()
    return model


def _read(folder: Path) -> Model:
    description = read_json_object(folder / DESCRIPTION_FILE)
    if json_number(description["format_version"], "format_version") != FORMAT_VERSION:
        raise ModelError(
            f"{folder}: the model has format version {description['format_version']!r}, but this toothops reads "
            f"version {FORMAT_VERSION}; a newer model needs a newer toothops"
        )
    tensors = _read_weights(folder / WEIGHTS_FILE, description["semantic"]["sha256"])
    source = SourceStatistics(**_take(tensors, _SOURCE_PREFIX))
    if source.priors.shape != (len(JAWS), CLASS_COUNT):
        raise ValueError(f"the priors have shape {tuple(source.priors.shape)}")
    config = _config(SemanticConfig, description["semantic"])
    faces, earlier, darch = _take(tensors, _FACE_LEVEL_PREFIX), _take(tensors, _LOCATOR_PREFIX), None
    with torch.random.fork_rng(devices=[]):
        network = _loaded(build_network(config), tensors)
        face_level = _loaded(FaceLevel(network.classifier.in_features), faces) if faces else None
        locator = _loaded(build_network(config), earlier) if earlier else None
        if part := description.get("darch"):
            darch = _loaded(DArch(_config(DArchConfig, part)), _read_weights(folder / DARCH_FILE, part["sha256"]))
    return Model(network, config, source, list(description["provenance"]), darch, face_level, locator)


def _take(tensors: dict[str, torch.Tensor], prefix: str) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): tensors.pop(name) for name in list(tensors) if name.startswith(prefix)}


def _loaded(module: Module, tensors: dict[str, torch.Tensor]) -> Module:
    module.load_state_dict(tensors)
    return module


def _config(kind: type[Config], part: dict[str, Any]) -> Config:
    """A network's configuration, in which someone may have typed a number as a string or a word in capitals."""
    types, settings = {field.name: field.type for field in fields(kind)}, dict(part["config"])
    for name, value in settings.items():
        if types.get(name) in (int, float):
            number = json_number(value, name)
            settings[name] = int(number) if types[name] is int and number.is_integer() else number
        elif isinstance(value, str):
            settings[name] = value.strip().lower()
    return kind(**settings)


def _read_weights(file: Path, sha256: str) -> dict[str, torch.Tensor]:
    staged = _staged(file, sha256)
    content = (staged if staged.exists() else file).read_bytes()
    if _sha256(content) != sha256:
        raise ValueError(f"{file.name} does not match the digest in {DESCRIPTION_FILE}")
    tensors = safetensors.torch.load(content)
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError(f"some weights in {file.name} are not finite")
    return tensors


def _staged(file: Path, sha256: str) -> Path:
    return file.with_name(f"{file.name}.{sha256[:16]}.new")


def _serialised(tensors: dict[str, torch.Tensor]) -> bytes:
    return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
