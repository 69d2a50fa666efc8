"""Digests, seeds and random number generators, derived from JSON values."""

import hashlib
import json

import numpy as np

SEED_HEX_DIGITS = 13  # 52 bits, so that any JSON reader represents a seed exactly


def compute_digest(*values: object) -> str:
    """Return the SHA-256 of `values`, for use in a cache key. A dataclass counts as its fields."""
    return _hash_text(json.dumps(values, sort_keys=True, default=_to_json_value))


def derive_seed(*values: object) -> int:
    """Return a seed that depends only on `values`.

    Only JSON values are accepted, so that renaming a class's field cannot change a seed.
    """
    return int(_hash_text(json.dumps(values, sort_keys=True))[:SEED_HEX_DIGITS], 16)


def create_rng(seed: int, *spawn_key: int) -> np.random.Generator:
    """Return the generator of the independent stream that `spawn_key` identifies within `seed`."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=spawn_key)))


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _to_json_value(value: object) -> object:
    return sorted(value) if isinstance(value, frozenset) else vars(value)
