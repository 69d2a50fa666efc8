"""`ggmstudy init`: create a study directory."""

from pathlib import Path

from ggmstudy.errors import StudyError
from ggmstudy.io.files import write_atomically
from ggmstudy.resources import DEFAULT_CONFIG, ROOT

# Users keep this file, so `ggmstudy.resources.SNAKEFILE` and the rule `all` are public names.
STUDY_SNAKEFILE = """# The installed ggmstudy provides the rules. config.yaml describes this study.

from ggmstudy.resources import SNAKEFILE


include: SNAKEFILE


rule study:
    default_target: True
    input:
        rules.all.input,
"""
# It is appended to the default config, whose last key is the list of experiments.
EXAMPLE_CONFIG = """
  # Your own procedure beside two others. Run only this experiment with: --config only=own
  - name: own
    model: {kind: table1}
    n: [25, 50, 100]
    procedures: [bonferroni, holm, mine]

procedures:
  - {name: mine, use: "mine.py:adjust", params: {strength: 2}, label: Mine, controls: fwer}
  # With R and qgraph installed, add `rival` to an experiment's procedures.
  - {name: rival, use: "rival.R:ebic_glasso", params: {gamma: 0.5}, timeout: 60}
"""
EXAMPLE_FILES = ("mine.py", "rival.R", "data.csv")


def create_study_directory(directory: Path) -> list[Path]:
    """Write a Snakefile, a config, examples and profiles, and return their paths.

    Raises:
        StudyError: If any of the files exists. Nothing is written in that case.
    """
    contents = {
        directory / "Snakefile": STUDY_SNAKEFILE.encode(),
        directory / "config.yaml": DEFAULT_CONFIG.read_bytes() + EXAMPLE_CONFIG.encode(),
    }
    for name in EXAMPLE_FILES:
        contents[directory / name] = (ROOT / "examples" / name).read_bytes()
    for profile in sorted(ROOT.glob("profiles/*/config.yaml")):
        contents[directory / profile.relative_to(ROOT)] = profile.read_bytes()

    for path in contents:
        if path.exists():
            raise StudyError(f"{path} exists already, so nothing was written. Use a new directory.")
    for path, content in contents.items():
        write_atomically(path, content)
    return list(contents)
