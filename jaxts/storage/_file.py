"""The model file: a fixed preamble, a JSON description, and the arrays' bytes."""

import hashlib
import json
import os
import secrets
import shutil
import struct
from pathlib import Path
from typing import Any

from jaxts.storage._tree import Payload, UnusableModelError, describe, rebuild
from jaxts.storage._upgrades import upgraded

FORMAT_VERSION = 4

# The high bit and the line ends show up a transfer in text mode.
_SIGNATURE = b"\x89jaxts\r\n"
# Signature, version, bytes of description, bytes of arrays, and the digest.
_PREAMBLE = struct.Struct("<8sIQQ32s")


class ModelFileError(ValueError):
    """A file cannot be loaded as a model. The message says why."""


def save(path: str | os.PathLike[str], model: Any) -> None:
    """Write a fitted model, a batch of them from `vmap`, or a tuple of them, to one file.

    The file appears whole or not at all: a failed save leaves an earlier file as it was.
    """
    payload = bytearray()
    description = json.dumps(describe(model, payload)).encode()
    digest = _digest(FORMAT_VERSION, description, payload)
    preamble = _PREAMBLE.pack(_SIGNATURE, FORMAT_VERSION, len(description), len(payload), digest)
    _write_atomically(Path(path), preamble, description, payload)


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote, which predicts bit for bit as it did. No stored code runs.

    Raises `ModelFileError` if the file is foreign, truncated, corrupt or of a newer format, and
    for a float64 model unless `jax.enable_x64` is on.
    """
    version, text, payload = _read(Path(path))
    try:
        description = json.loads(text, object_hook=lambda entry: upgraded(entry, version))
        return rebuild(description, Payload(payload))
    except UnusableModelError as error:
        raise ModelFileError(f"{path} {error}.") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise ModelFileError(f"{path} is corrupt: {error}.") from error


def _digest(version: int, *parts: bytes | bytearray) -> bytes:
    """The SHA-256 of the description and the arrays, after the version from version 3 on."""
    digest = hashlib.sha256(struct.pack("<I", version) if version >= 3 else b"")
    for part in parts:
        digest.update(part)
    return digest.digest()


def _write_atomically(path: Path, *parts: bytes | bytearray) -> None:
    # Resolving writes through a symbolic link instead of replacing it.
    target = path.resolve()
    # `tempfile` would make the file private; plain `open` follows the umask.
    draft = target.parent / f".jaxts-{secrets.token_hex(8)}.tmp"
    try:
        with draft.open("xb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if draft.exists():
            draft.unlink()


def _read(path: Path) -> tuple[int, bytes, memoryview]:
    """The version, description and arrays' bytes, once their size and checksum are known right."""
    with path.open("rb") as file:
        preamble = file.read(_PREAMBLE.size)
        if not _SIGNATURE.startswith(preamble[: len(_SIGNATURE)]):
            raise ModelFileError(f"{path} is not a jaxts model file.")
        if len(preamble) < _PREAMBLE.size:
            raise ModelFileError(f"{path} is truncated: it has only {len(preamble)} bytes.")
        _, version, description_size, payload_size, digest = _PREAMBLE.unpack(preamble)
        if version > FORMAT_VERSION:
            raise ModelFileError(
                f"{path} has format version {version}, which is newer than this jaxts reads "
                f"(up to {FORMAT_VERSION}). Upgrade jaxts."
            )
        declared = _PREAMBLE.size + description_size + payload_size
        size = os.fstat(file.fileno()).st_size
        if size != declared:
            fault = "truncated" if size < declared else "corrupt"
            raise ModelFileError(f"{path} is {fault}: it has {size} bytes but declares {declared}.")
        body = file.read()
    if version == 0 or _digest(version, body) != digest:
        raise ModelFileError(f"{path} is corrupt: it has changed since it was saved.")
    return version, body[:description_size], memoryview(body)[description_size:]
