import pytest

from ggmstudy.config.loader import validate_section
from ggmstudy.config.schema import Config
from ggmstudy.errors import StudyError
from helpers import make_config

MODEL = {"kind": "shifted", "p": 5, "q": 0.2}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (make_config() | {"replicate": 5}, "Unknown key 'replicate'. Did you mean 'replicates'"),
        (make_config(curve=True), r"experiments\[e\]: Unknown key 'curve'"),
        (make_config(procedures=["holm", "holm"]), "holm is listed twice"),
        (make_config(n=True), r"\.n: A number is required"),
        (make_config(n=[]), r"\.n: .*at least 1"),
        (make_config(alpha=5), r"\.alpha: .*less than 1"),
        (make_config(alpha=0.1, losses={"a": 1, "b": 1}), "remove `alpha`"),
        (make_config(model=MODEL | {"q": 1.2}), r"model\.q: .*or equal to 1, but it is 1.2"),
        (make_config(model=MODEL | {"p": 1001}), r"model\.p: .*1,?000"),
        (make_config(model=MODEL | {"matrices": "all"}), "matrices: .*must be an integer"),
        (make_config(10**9), "replicates: .*100000000"),
        (make_config(name="=1+1"), "must start with a letter"),
        ({"experiments": [{"name": "e"}]}, r"experiments\[e\].model: This key is required"),
        (
            make_config() | {"models": [{"name": "m", "use": "m.py:f"}] * 2},
            "models: Two entries are named 'm'",
        ),
    ],
)
def test_invalid_value_is_reported_with_its_key(settings, message):
    with pytest.raises(StudyError, match=message):
        validate_section(Config, settings)
