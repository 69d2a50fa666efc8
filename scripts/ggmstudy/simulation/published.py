"""Match the values that a config quotes from a paper to the settings of its experiment."""

from typing import Any, NamedTuple

from ggmstudy.errors import StudyError, suggest_alternatives
from ggmstudy.simulation.experiment import Experiment
from ggmstudy.simulation.table_schemas import PublishedRow


class Setting(NamedTuple):
    """The field names are the keys by which a published value identifies its setting."""

    model: str
    p: int
    q: float | None  # None if it is known only after the matrices are drawn
    n: int
    distribution: str
    procedure: str
    alpha: float | None


def build_published_rows(experiment: Experiment) -> list[PublishedRow]:
    """Return the experiment's rows of published.csv.

    Raises:
        StudyError: If a value matches no setting or several, or names an unknown measure.
    """
    published = experiment.config.published
    if published is None:
        return []
    measure_names = [measure.name for measure in experiment.measures]
    settings = _list_settings(experiment)
    rows: dict[tuple[Setting, str], PublishedRow] = {}
    for entry in published.values:
        setting = _match_setting(entry, settings)
        for metric, value in entry.items():
            if metric in Setting._fields:
                continue
            if metric not in measure_names:
                hint = suggest_alternatives(metric, measure_names)
                raise StudyError(f"published: The experiment does not measure {metric!r}. {hint}")
            if (setting, metric) in rows:
                raise StudyError(f"published: {entry} gives {metric} a second time. Remove one.")
            mean, standard_error = _parse_value(metric, value)
            columns = setting._replace(alpha=None) if metric in ("auc", "level_auc") else setting
            rows[setting, metric] = PublishedRow(
                experiment=experiment.name,
                **columns._asdict(),
                metric=metric,
                published=mean,
                published_se=standard_error,
                citation=published.citation,
            )
    return list(rows.values())


def _list_settings(experiment: Experiment) -> list[Setting]:
    return [
        Setting(
            model=scenario.model.label,
            p=scenario.model.p,
            q=scenario.model.q,
            n=scenario.cell.n,
            distribution=scenario.distribution,
            procedure=procedure.name,
            alpha=alpha,
        )
        for scenario in experiment.scenarios
        for procedure in scenario.procedures
        for alpha in scenario.alphas or [None]
    ]


def _match_setting(entry: dict[str, Any], settings: list[Setting]) -> Setting:
    keys = [key for key in entry if key in Setting._fields]
    matches = [
        setting for setting in settings if all(getattr(setting, key) == entry[key] for key in keys)
    ]
    if len(matches) != 1:
        raise StudyError(
            f"published: {entry} matches {len(matches)} of the experiment's settings. "
            f"Identify exactly one by its {', '.join(Setting._fields)}."
        )
    return matches[0]


def _parse_value(metric: str, value: Any) -> tuple[float, float | None]:
    """Return the mean and the standard error, if there is one."""
    numbers = value if isinstance(value, list) else [value]
    if len(numbers) not in (1, 2) or any(type(number) not in (int, float) for number in numbers):
        raise StudyError(f"published: Write {metric} as a mean or as [mean, se], not {value!r}.")
    mean, *standard_errors = numbers
    return mean, standard_errors[0] if standard_errors else None
