from pathlib import Path

import pytest

from ggmstudy.audit.replay import replay_failure
from ggmstudy.errors import StudyError


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"shard": {}, "batch": {}}'])
def test_malformed_failure_file_is_rejected(study_directory, text):
    path = Path("failure.json")
    path.write_text(text)
    with pytest.raises(StudyError, match=r"failure\.json is not the record of a failure"):
        replay_failure(path)
