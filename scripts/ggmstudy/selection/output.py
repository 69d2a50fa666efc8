"""Save a selection as edges.csv, graph.graphml and report.html."""

import hashlib
import re
from io import BytesIO
from pathlib import Path

import networkx as nx
import numpy as np

from ggmstudy.errors import StudyError
from ggmstudy.formatting import format_list
from ggmstudy.io.csv_output import format_csv_columns
from ggmstudy.io.files import compute_file_checksum, write_atomically
from ggmstudy.option_syntax import format_option
from ggmstudy.selection.analysis import Selection
from ggmstudy.selection.page import render_page
from ggmstudy.selection.summary import SelectionSummary

PAGE_NAME = "report.html"
# A stored format: the page's generator tag lists the checksums of the files saved with it, and
# then that of the page without its `data-page` attribute. Earlier releases wrote only the former.
_GENERATOR_TAG = re.compile(
    rb'content="ggmstudy select"(?: data-files="(?P<file_checksums>[0-9a-f ]*)")?'
    rb'(?P<page_attribute> data-page="(?P<page_checksum>[0-9a-f]*)")?'
)


def save_selection(selection: Selection, summary: SelectionSummary, directory: Path) -> list[Path]:
    """Write the three files to `directory`, and return their paths.

    Raises:
        StudyError: An existing file would be lost. Nothing is written in that case.
    """
    contents = {
        "edges.csv": _encode_edges_csv(selection),
        "graph.graphml": _encode_graphml(selection),
    }
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    _require_replaceable_files(directory, checksums)
    page = render_page(selection, summary, list(checksums.values())).encode()
    contents[PAGE_NAME] = _insert_page_checksum(page)
    for name, content in contents.items():
        write_atomically(directory / name, content)
    return [directory / name for name in contents]


def _insert_page_checksum(page: bytes) -> bytes:
    attribute = f' data-page="{hashlib.sha256(page).hexdigest()}"'.encode()
    return _GENERATOR_TAG.sub(lambda tag: tag[0] + attribute, page, count=1)


def _matches_page_checksum(page: bytes, tag: re.Match[bytes]) -> bool:
    start, end = tag.span("page_attribute")
    return hashlib.sha256(page[:start] + page[end:]).hexdigest().encode() == tag["page_checksum"]


def _require_replaceable_files(directory: Path, new_checksums: dict[str, str]) -> None:
    """Raise StudyError unless each existing file matches its new or its recorded checksum."""
    page_path = directory / PAGE_NAME
    page = page_path.read_bytes() if page_path.is_file() else b""
    tag = _GENERATOR_TAG.search(page)
    alternative = f"or choose another directory with {format_option('folder')}"
    if tag and tag["page_checksum"] is None:
        raise StudyError(
            f"{page_path} is from an earlier release, which recorded no checksum of the page, so "
            f"it may have been edited. Move or delete it together with "
            f"{format_list(new_checksums)}, {alternative}."
        )
    replaceable_checksums = set(new_checksums.values())
    if tag and tag["file_checksums"]:
        replaceable_checksums.update(tag["file_checksums"].decode().split())

    def is_replaceable(path: Path) -> bool:
        if path == page_path:
            return tag is not None and _matches_page_checksum(page, tag)
        return path.is_file() and compute_file_checksum(path) in replaceable_checksums

    for path in (directory / name for name in [*new_checksums, PAGE_NAME]):
        if path.exists() and not is_replaceable(path):
            # Without the page, nothing shows that the other files are unedited.
            is_edited_page = tag is not None and path == page_path
            files = f"it together with {format_list(new_checksums)}" if is_edited_page else "it"
            raise StudyError(
                f"{path} was not written by `select`, or has been edited since. Move "
                f"{files}, {alternative}."
            )


def _encode_edges_csv(selection: Selection) -> bytes:
    names = np.array(selection.dataset.names, dtype=object)
    a, b = selection.pair_indices
    return format_csv_columns({"a": names[a], "b": names[b], **selection.edge_columns}).encode()


def _encode_graphml(selection: Selection) -> bytes:
    graph = nx.Graph(ggmstudy_procedure=selection.method.procedure.label)
    for variable, name in enumerate(selection.dataset.names):
        graph.add_node(f"n{variable}", label=name)  # a GraphML ID cannot contain a space
    attribute_columns = {
        name: values
        for name, values in selection.edge_columns.items()
        if name != "selected" and not np.isnan(values[0])
    }
    a, b = selection.pair_indices
    for pair in np.flatnonzero(selection.is_selected):
        attributes = {name: float(values[pair]) for name, values in attribute_columns.items()}
        graph.add_edge(f"n{a[pair]}", f"n{b[pair]}", **attributes)
    buffer = BytesIO()
    nx.write_graphml_xml(graph, buffer)
    return buffer.getvalue()
