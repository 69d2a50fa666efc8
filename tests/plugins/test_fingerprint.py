from pathlib import Path

import pytest

from ggmstudy import StudyError
from ggmstudy.plugins.fingerprint import compute_fingerprint

pytestmark = pytest.mark.usefixtures("study_directory")


@pytest.mark.parametrize("keyword", ["", "lazy "])
@pytest.mark.parametrize("statement", ["import tools.first", "from tools import first"])
def test_key_covers_transitive_imports(keyword, statement):
    Path("tools").mkdir()
    Path("mine.py").write_text(f"{keyword}{statement}\ndef f(): pass")
    Path("tools/first.py").write_text(f"{keyword}from .second import K")
    Path("tools/second.py").write_text(f"{keyword}import scipy.stats\nK = 1")
    before = compute_fingerprint("mine.py:f")
    assert list(before.files) == ["mine.py", "tools/first.py", "tools/second.py"]
    assert list(before.libraries) == ["scipy"]

    Path("tools/second.py").write_text(f"{keyword}import scipy.stats\nK = 2")
    assert compute_fingerprint("mine.py:f").key != before.key


@pytest.mark.parametrize(
    ("source", "is_same"),
    [
        ("K = 1  # a comment\n\ndef f():\n    return (K)", True),
        ("def g(): return 2\nK = 1\ndef f(): return K", True),
        ("K = 2\ndef f(): return K", False),
        ("K = 1\ndef f(): return -K", False),
        ("K = 1\ndef K(): pass\ndef f(): return K", False),
        ("K = 1\n@print\ndef g(): pass\ndef f(): return K", False),
    ],
)
def test_key_covers_the_function_and_the_top_level_code(source, is_same):
    Path("mine.py").write_text("K = 1\ndef f(): return K")
    key = compute_fingerprint("mine.py:f").key
    Path("mine.py").write_text(source)
    assert (compute_fingerprint("mine.py:f").key == key) == is_same


@pytest.mark.parametrize(
    ("entry_point", "message"),
    [
        ("absent.py:f", "There is no file absent.py"),
        ("absent:f", "There is no Python module absent"),
        ("invalid.py:f", "invalid.py, line 2"),
    ],
)
def test_unreadable_source_is_rejected(entry_point, message):
    Path("invalid.py").write_text("K = 1\ndef f(:")
    with pytest.raises(StudyError, match=message):
        compute_fingerprint(entry_point)
