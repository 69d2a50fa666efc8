"""Paths of the files that ship with the package: Snakefile, config, profiles and templates."""

from pathlib import Path

lazy import jinja2

_PACKAGE_DIRECTORY = Path(__file__).parent
_WHEEL_RESOURCES = _PACKAGE_DIRECTORY / "_files"
# A wheel contains copies of these files. An editable install reads them from the repository.
ROOT = _WHEEL_RESOURCES if _WHEEL_RESOURCES.is_dir() else _PACKAGE_DIRECTORY.parents[1]
SNAKEFILE = ROOT / "Snakefile"  # public: the Snakefile that `ggmstudy init` writes imports it
DEFAULT_CONFIG = ROOT / "config.yaml"
TEMPLATE_DIRECTORY = ROOT / "report"


def create_template_environment() -> jinja2.Environment:
    """Return a Jinja environment that escapes HTML and raises on an undefined name."""
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
