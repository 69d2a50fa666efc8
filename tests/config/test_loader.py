import pytest

from ggmstudy.config.loader import load_config
from ggmstudy.errors import StudyError

EXPERIMENTS = "experiments:\n  - {name: e, model: table1, n: 20, procedures: holm}\n"


def make_nested_aliases(template):
    """Return ten levels of YAML, each of which refers to the previous level nine times."""
    lines = ["k0: &k0 {a: 1}"]
    for depth in range(1, 11):
        aliases = ", ".join([f"*k{depth - 1}"] * 9)
        lines.append(f"k{depth}: &k{depth} {template.format(aliases)}")
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2\n" + EXPERIMENTS, 'line 2: duplicate key "seed"'),
        ("seed: [1\n", "cannot be read as YAML"),
        ("seed: !!bool maybe\n", "cannot be read as YAML"),
        ("", "must contain keys and values"),
        ("a: &a [*a]\n", "an alias refers to itself"),
        (make_nested_aliases("[{}]"), "^config.yaml has more than 200,000 values"),
        (make_nested_aliases("{{<<: [{}]}}"), "^config.yaml has more than 200,000 values"),
    ],
    ids=["duplicate", "syntax", "tag", "empty", "cycle", "aliases", "merge keys"],
)
def test_invalid_file_is_rejected(study_directory, text, message):
    (study_directory / "config.yaml").write_text(text)
    with pytest.raises(StudyError, match=message):
        load_config()


def test_scientific_notation_and_byte_order_mark_are_accepted(study_directory):
    text = "replicates: 1e5\nalpha: 5e-2\n" + EXPERIMENTS
    (study_directory / "config.yaml").write_text(text, encoding="utf-8-sig")
    config = load_config()
    assert (config.replicates, config.alpha, config.experiments[0].n) == (100_000, [0.05], [20])
    assert load_config(overrides={"alpha": ["0.1", "1e-2"]}).alpha == [0.1, 0.01]


@pytest.mark.parametrize("title", ["2024-13-45", "2024-01-02", "2024-01-02 25:00:00"])
def test_title_that_looks_like_a_date_stays_text(study_directory, title):
    (study_directory / "config.yaml").write_text(
        EXPERIMENTS.replace("n: 20", f"n: 20, title: {title}")
    )
    assert load_config().experiments[0].title == title
