"""Atomic writes, JSON files and file checksums."""

import hashlib
import json
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

from ggmstudy.errors import StudyError
from ggmstudy.redaction import redact_paths, restore_paths


def write_atomically(path: str | Path, content: bytes) -> None:
    """Write `content` to `path`, so that a reader sees either all of it or the previous file.

    Missing parent directories are created.

    Raises:
        StudyError: The file cannot be written.
    """
    path = Path(path)
    temporary_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    except OSError as error:
        with suppress(OSError):
            temporary_path.unlink()
        raise StudyError(
            f"Cannot write {path}: {error.strerror}. Fix the cause, then run the same command "
            "again."
        ) from None


def encode_json(value: object) -> bytes:
    """Return `value` as UTF-8 JSON with redacted paths. Other objects become their attributes."""
    return redact_paths(json.dumps(value, default=vars, ensure_ascii=False)).encode()


def decode_json(content: bytes) -> Any:
    """Invert `encode_json`."""
    return json.loads(restore_paths(content.decode()))


def read_json(path: str | Path) -> Any:
    """Return the value in a JSON file, or None if the file is missing or is not valid JSON."""
    try:
        return decode_json(Path(path).read_bytes())
    except FileNotFoundError, ValueError:
        return None


def compute_file_checksum(path: str | Path) -> str | None:
    """Return the hexadecimal SHA-256 of a file, or None if the file is missing."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None
