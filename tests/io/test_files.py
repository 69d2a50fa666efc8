import pytest

from ggmstudy import StudyError
from ggmstudy.io.files import compute_file_checksum, encode_json, read_json, write_atomically


def test_json_round_trip_creates_parent_directories(tmp_path):
    path = tmp_path / "a/b.json"
    write_atomically(path, encode_json({"é": [1]}))
    assert read_json(path) == {"é": [1]}


def test_failed_write_leaves_no_temporary_file(tmp_path):
    (tmp_path / "directory").mkdir()
    with pytest.raises(StudyError, match=r"Cannot write .*directory"):
        write_atomically(tmp_path / "directory", b"content")
    assert [path.name for path in tmp_path.iterdir()] == ["directory"]


def test_missing_or_truncated_file_reads_as_none(tmp_path):
    path = tmp_path / "a.json"
    assert read_json(path) is None
    assert compute_file_checksum(path) is None
    path.write_text('{"a":')
    assert read_json(path) is None
