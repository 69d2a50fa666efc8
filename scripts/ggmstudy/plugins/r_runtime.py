"""Call a plug-in that is written in R, through a persistent R process that runs `serve.R`.

The processes communicate over two pipes, in native byte order. An integer has 4 bytes, a string is
its length followed by UTF-8, and a matrix is 8-byte floats in column-major order.

    load request:  0, 0, 0, source path
    fit request:   n, p, seed, function name, params as R code, the n × p data
    reply:         error message (empty on success), traceback (empty unless the function raised
                   the error), warnings (each line: classes, tab, message)
                   After a successful fit: a `_MatrixType` for each of `_FIT_FIELDS`, and then each
                   p × p matrix that is present.

R and its forked children append their dependency events to an `EventLog`.
"""

import os
import re
import struct
import subprocess
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import IO, Any

import numpy as np

from ggmstudy.errors import InvalidOutputError, RError, StudyError
from ggmstudy.fit import Fit
from ggmstudy.plugins.convergence import is_convergence_failure
from ggmstudy.plugins.dependencies import RuntimeDependencies
from ggmstudy.plugins.events import Event
from ggmstudy.plugins.fingerprint import R_SERVER_PATH, find_r_packages
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.hooks import make_absolute
from ggmstudy.plugins.libraries import find_rscript
from ggmstudy.plugins.runtime import Arguments, Runtime, ensure_full_stop
from ggmstudy.plugins.timeout_markers import pause_timeout
from ggmstudy.plugins.tracker import DependencyTracker
from ggmstudy.stats.pairs import Array, count_pairs, to_pairs

_FIT_FIELDS = ("p_values", "selected", "scores", "weights")  # in the order of serve.R
_MAX_R_INTEGER = 2**31 - 1
_INTEGER_BYTES = 4
_FLOAT_BYTES = 8
# An iterative fit is only approximately symmetric. This is a fraction of the largest entry.
_SYMMETRY_TOLERANCE = 0.01
_EXIT_TIMEOUT_SECONDS = 0.2
_STRING_LITERAL = re.compile(r"\"([^\"\n]*)\"|'([^'\n]*)'")
_R_CONSTANTS = {  # by Python's repr
    "None": "NULL",
    "True": "TRUE",
    "False": "FALSE",
    "inf": "Inf",
    "-inf": "-Inf",
    "nan": "NaN",
}


class _MatrixType(IntEnum):
    ABSENT = 0
    LOGICAL = 1
    NUMERIC = 2


@dataclass(frozen=True)
class _RMatrix:
    values: Array  # shape (p, p)
    is_logical: bool


@dataclass(frozen=True)
class _Reply:
    error_message: str
    traceback: str
    warnings: list[str]
    matrices: dict[str, _RMatrix]  # by field of `Fit`


class RRuntime(Runtime):
    """Runs the procedures and edge tests of one R file, on one data set at a time."""

    may_keep_state = True
    may_use_global_generators = True

    def __init__(self, spec: FunctionSpec) -> None:
        self._tracker = DependencyTracker(spec)
        self._tracker.record_event(Event.REFERENCE, make_absolute(".Rprofile"))
        source = Path(spec.source).read_text(errors="replace")
        literals = map("".join, _STRING_LITERAL.findall(source))
        self._tracker.record_literals(literals, make_absolute(spec.source))
        self._start_server(spec)

    def invoke_function(
        self, spec: FunctionSpec, arguments: Arguments, attribute: str | None
    ) -> Fit:
        [sample] = arguments
        if not self._server.is_running():  # a timeout kills it
            self._start_server(spec)
        self._tracker.record_params(spec.params)
        params_code = _format_r_value(spec.params)
        seeds = sample.rng.integers(_MAX_R_INTEGER, size=len(sample))
        fits = []
        for replicate_index, (data, seed) in enumerate(zip(sample.data, seeds, strict=True)):
            try:
                fits.append(self._fit_replicate(spec.function_name, params_code, data, seed))
            except InvalidOutputError as error:
                error.replicate_index = replicate_index
                raise
        failed_values = np.full(count_pairs(sample.p), np.nan)
        field_names = {name for fit in fits for name in fit} or {"selected"}
        return Fit(**{name: [fit.get(name, failed_values) for fit in fits] for name in field_names})

    def invoke_for_each[T](
        self, spec: FunctionSpec, argument_tuples: Iterable[Arguments], validate: Callable[[Any], T]
    ) -> list[T]:
        raise StudyError(
            f"{spec.entry_point} is written in R, but only procedures and edge tests can be. "
            "Write it in Python."
        )

    def get_python_function(self, spec: FunctionSpec) -> None:
        return None

    def reset_state(self, spec: FunctionSpec) -> None:
        if self._server.is_running():
            self._load_source(spec)

    def get_dependencies(self) -> RuntimeDependencies:
        return self._tracker.get_dependencies()

    def find_unseeded_draw(self) -> str | None:
        return min(self._tracker.list_targets(Event.ENTROPY), default=None)

    def _start_server(self, spec: FunctionSpec) -> None:
        with pause_timeout():
            self._server = _RServer(self._tracker.get_log_path(), find_r_packages(spec.source))
            self._load_source(spec)

    def _load_source(self, spec: FunctionSpec) -> None:
        request = struct.pack("3i", 0, 0, 0) + _encode_string(spec.source)
        try:
            with pause_timeout():
                self._send_request(request, p=None)
        except InvalidOutputError as error:
            raise StudyError(f"Cannot load {spec.source}. {error}") from None

    def _fit_replicate(
        self, function_name: str, params_code: str, data: Array, seed: int
    ) -> dict[str, Array]:
        """Return the fields of `Fit` that the function gave, each of shape (pair_count,)."""
        n, p = data.shape
        request = (
            struct.pack("3i", n, p, seed)
            + _encode_string(function_name)
            + _encode_string(params_code)
            + data.astype(float).tobytes(order="F")
        )
        matrices = self._send_request(request, p)
        return {name: _convert_to_pairs(name, matrix) for name, matrix in matrices.items()}

    def _send_request(self, request: bytes, p: int | None) -> dict[str, _RMatrix]:
        reply = self._server.send_request(request, p)
        self._tracker.read_child_events()
        for warning in reply.warnings:
            class_names, _, message = warning.partition("\t")
            if is_convergence_failure(class_names, message):
                return {}
        if reply.traceback:
            error = RError(ensure_full_stop(reply.error_message))
            error.add_note(reply.traceback)
            raise error
        if reply.error_message:
            raise InvalidOutputError(ensure_full_stop(reply.error_message))
        return reply.matrices


class _RServer:
    """An R process and its pipes. It is stopped when this object is garbage collected."""

    def __init__(self, log_path: str, packages: list[str]) -> None:
        command = [find_rscript(), str(R_SERVER_PATH)]
        request_reader, request_writer = os.pipe()
        reply_reader, reply_writer = os.pipe()
        self._process = subprocess.Popen(
            [*command, f"/dev/fd/{request_reader}", f"/dev/fd/{reply_writer}", log_path, *packages],
            stdin=subprocess.DEVNULL,
            pass_fds=[request_reader, reply_writer],
        )
        os.close(request_reader)
        os.close(reply_writer)
        self._requests = os.fdopen(request_writer, "wb")
        self._replies = os.fdopen(reply_reader, "rb")
        self._stop = weakref.finalize(
            self, _stop_process, self._process, [self._requests, self._replies]
        )

    def is_running(self) -> bool:
        return self._stop.alive and self._process.poll() is None

    def send_request(self, request: bytes, p: int | None) -> _Reply:
        """Send `request` and wait for its reply. `p` is None for a load request."""
        try:
            self._requests.write(request)
            self._requests.flush()
            error_message = self._read_string()
            traceback = self._read_string()
            warnings = self._read_string().splitlines()
            matrices = {} if p is None or error_message else self._read_matrices(p)
        except BaseException as error:
            self._stop()  # the rest of an interrupted reply would be read as the next one
            if isinstance(error, EOFError | BrokenPipeError):
                raise RError("The R process exited before it replied.") from None
            raise
        return _Reply(error_message, traceback, warnings, matrices)

    def _read_matrices(self, p: int) -> dict[str, _RMatrix]:
        matrix_types = self._read_integers(len(_FIT_FIELDS))
        matrices = {}
        for name, matrix_type in zip(_FIT_FIELDS, matrix_types, strict=True):
            if matrix_type != _MatrixType.ABSENT:
                values = np.frombuffer(self._read_bytes(_FLOAT_BYTES * p * p)).reshape(p, p)
                matrices[name] = _RMatrix(values, is_logical=matrix_type == _MatrixType.LOGICAL)
        return matrices

    def _read_string(self) -> str:
        [byte_count] = self._read_integers(1)
        return self._read_bytes(byte_count).decode(errors="replace")

    def _read_integers(self, count: int) -> tuple[int, ...]:
        return struct.unpack(f"{count}i", self._read_bytes(_INTEGER_BYTES * count))

    def _read_bytes(self, byte_count: int) -> bytes:
        content = self._replies.read(byte_count)
        if len(content) < byte_count:
            raise EOFError
        return content


def _stop_process(process: subprocess.Popen[bytes], pipes: Iterable[IO[bytes]]) -> None:
    for pipe in pipes:
        with suppress(OSError):
            pipe.close()
    try:
        # At the end of its input, R deletes its temporary directory and exits.
        process.wait(_EXIT_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _convert_to_pairs(field_name: str, matrix: _RMatrix) -> Array:
    """Return the mean of the two triangles, of shape (pair_count,), after checking symmetry."""
    triangles = to_pairs(np.stack([matrix.values, matrix.values.T]))
    if np.isnan(triangles).all():
        return np.full(triangles.shape[1], np.nan)
    tolerance = 0.0
    if not matrix.is_logical:
        tolerance = _SYMMETRY_TOLERANCE * np.abs(triangles[np.isfinite(triangles)]).max(initial=0)
    first_triangle, second_triangle = triangles
    if not np.allclose(first_triangle, second_triangle, rtol=0, atol=tolerance, equal_nan=True):
        remedy = "m | t(m)" if matrix.is_logical else "(m + t(m)) / 2"
        raise InvalidOutputError(
            f"Its matrix `{field_name}` is not symmetric. Return a symmetric matrix, such as "
            f"`{remedy}`."
        )
    if matrix.is_logical and not np.isnan(triangles).any():
        return first_triangle != 0
    return triangles.mean(axis=0)


def _format_r_value(value: object) -> str:
    """Return R code that evaluates to a JSON value from the config."""
    if isinstance(value, dict):
        if not value:
            return "list()"
        items = ", ".join(map(_format_r_value, value.values()))
        return f"`names<-`(list({items}), {_format_r_value(list(value))})"
    if isinstance(value, list):
        constructor = "c" if _is_atomic_vector(value) else "list"
        return f"{constructor}({', '.join(map(_format_r_value, value))})"
    if isinstance(value, str):
        # Code points need no escaping, so a string can never be evaluated as code.
        return f"intToUtf8(c({', '.join(str(ord(character)) for character in value)}))"
    return _R_CONSTANTS.get(repr(value), repr(value))


def _is_atomic_vector(items: list[object]) -> bool:
    """Return True if `items` is not empty and is all strings, all booleans or all numbers."""
    types = {type(item) for item in items}
    return bool(types) and (types in ({str}, {bool}) or types <= {int, float})


def _encode_string(text: str) -> bytes:
    content = text.encode()
    return struct.pack("i", len(content)) + content
