"""One safetensors file, whose metadata holds a format version, a JSON document and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import safetensors
import safetensors.numpy

from axonal.engine.buffers import Array
from axonal.store.atomic import PathLike, replacing

FORMAT_VERSION = 3


def write_file(path: PathLike, document: Any, tensors: dict[str, Array]) -> None:
    text = json.dumps(document, allow_nan=False, separators=(",", ":"))
    # One entry, because safetensors writes several in a different order each time.
    header = f"{FORMAT_VERSION} {_checksum(text, tensors)} {text}"
    content = safetensors.numpy.save(tensors, {"axonal": header})
    with replacing(path) as draft:
        draft.write_bytes(content)


def read_file(path: PathLike) -> tuple[Any, dict[str, Array]]:
    with open(path, "rb"):  # For the usual errors, which name the file.
        pass
    try:
        with safetensors.safe_open(path, "numpy") as file:
            version, checksum, text = file.metadata()["axonal"].split(" ", 2)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        newer = int(version) > FORMAT_VERSION
    except (safetensors.SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is not an Axonal model file, or is damaged or cut short."
        ) from error
    if newer:
        raise ValueError(
            f"{path} has format version {version}, and this Axonal reads up to {FORMAT_VERSION}: "
            "upgrade Axonal."
        )
    if int(version) < 1 or checksum != _checksum(text, tensors):
        raise ValueError(f"{path} is damaged: its checksum does not match its content.")
    return json.loads(text), tensors


def _checksum(text: str, tensors: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.dtype.name, tensor.shape]).encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()
