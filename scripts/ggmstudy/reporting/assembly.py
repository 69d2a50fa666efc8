"""Run the section builders, and assemble their items into numbered chapters."""

from collections import Counter
from dataclasses import replace
from itertools import count, groupby
from string import ascii_uppercase

import pandas as pd

from ggmstudy.formatting import format_list
from ggmstudy.plugins.loader import import_entry_point
from ggmstudy.reporting.items import (
    PAPER_SOURCE,
    AssembledSection,
    Chapter,
    Figure,
    ReportItem,
    Section,
    Table,
)
from ggmstudy.reporting.replicate_counts import describe_figure_counts, describe_table_counts
from ggmstudy.reporting.results import MODEL_COLUMNS, SCENARIO_COLUMNS, Results, load_results
from ggmstudy.reporting.specs import CHAPTERS, FURTHER, ChapterSpec, SectionPlan
from ggmstudy.simulation.table_schemas import get_experiment_table_path

MAX_LISTED_MODELS = 3
STRENGTH_TOLERANCE = 1e-9
_SHARD_INDEPENDENT_TABLES = {"models", "graphs"}

# Each of a section's files is a separate job. A worker lives for one run, which bounds the cache.
_section_cache: dict[tuple[str, tuple[int, ...]], AssembledSection] = {}


def assemble_section(plan: SectionPlan) -> AssembledSection:
    """Build the planned section from the saved tables.

    Raises:
        ValueError: If the builder returns an item that its declaration does not list.
    """
    results = load_results(plan.experiments)
    key = (repr(plan), results.change_times)
    if key not in _section_cache:
        section = import_entry_point(plan.builder)(results, **plan.builder_arguments)
        _section_cache[key] = _finalize_section(section, plan, results)
    return _section_cache[key]


def assemble_chapters(plans: list[SectionPlan]) -> list[Chapter]:
    """Build all sections and number their items. The first chapter is the front matter."""
    chapters: list[Chapter] = []
    used_prefixes = {spec.prefix for spec in CHAPTERS.values()}
    for name, chapter_plans in groupby(plans, lambda plan: plan.chapter):
        spec = CHAPTERS.get(name) or ChapterSpec(name, _choose_prefix(name, used_prefixes))
        used_prefixes.add(spec.prefix)
        if name == FURTHER and len(chapters) == 1:  # no other chapter of results precedes it
            spec = replace(spec, title="Experiments")
        sections = [assemble_section(plan) for plan in chapter_plans]
        chapters.append(Chapter(name, spec, _assign_item_numbers(sections, spec.prefix)))
    return chapters


def find_item_inputs(item: ReportItem | None, plan: SectionPlan) -> dict[str, object]:
    """Return the files behind the rows of one item, as the `basis` entry of its job's record.

    The job reads whole experiments, so its inputs alone would overstate the item's lineage.
    """
    if item is None or (rows := item.data if item.input_rows is None else item.input_rows).empty:
        return {"tables": [], "shards": [], "matrices": [], "published": False}
    if "versus" in rows:
        rows = pd.concat([rows, rows.assign(procedure=rows["versus"])])
    key_columns = list(rows.columns.intersection([*SCENARIO_COLUMNS, "procedure"]))
    shards = load_results(plan.experiments).shards.merge(rows[key_columns].drop_duplicates())
    table_names = [name for name in item.sources if name != PAPER_SOURCE]
    uses_shards = not set(table_names) <= _SHARD_INDEPENDENT_TABLES
    return {
        "tables": [
            get_experiment_table_path(experiment_name, table_name)
            for experiment_name in shards["experiment"].unique()
            for table_name in table_names
        ],
        "shards": shards["shard"].unique().tolist() if uses_shards else [],
        "matrices": shards["matrix_file"].unique().tolist(),
        "published": PAPER_SOURCE in item.sources,
    }


def _finalize_section(section: Section, plan: SectionPlan, results: Results) -> AssembledSection:
    model_notes = _describe_model_limitations(results) if plan.has_model_notes else ""
    highlighted_labels = tuple(
        results.procedure_labels[name] for name in results.highlighted_procedures
    )
    items: list[Table | Figure] = []
    key_anchor = None
    for draft in section.items:
        if draft.is_omitted:
            continue
        if isinstance(draft, Table):
            count_note = describe_table_counts(draft.cells)
        else:
            count_note = describe_figure_counts(draft.plotted_rows, results.procedure_labels)
        notes = f"{count_note} {model_notes}".strip()
        item = replace(
            draft,
            name=plan.item_prefix + draft.name,
            caption=f"{draft.caption.strip()} {notes}".strip(),
            notes=notes,
        )
        if item.name not in (plan.tables if isinstance(item, Table) else plan.figures):
            raise ValueError(
                f"{plan.builder} returned the {item.kind} {item.name!r}, which its SectionSpec "
                "does not declare."
            )
        if isinstance(item, Table):
            item = replace(item, highlighted_labels=highlighted_labels)
        if key_anchor is None or draft is section.key_item:
            key_anchor = item.anchor
        items.append(item)
    return AssembledSection(
        plan=plan,
        title=section.title,
        items=items,
        template_context=section.template_context,
        styles=results.styles | section.styles,
        key_anchor=key_anchor,
    )


def _describe_model_limitations(results: Results) -> str:
    """Return what a reader must know about the true matrices to interpret the estimates."""
    models = (
        results.models.groupby(MODEL_COLUMNS, sort=False)
        .agg(
            requested_strength=("asked_strength", "first"),
            min_strength=("strength", "min"),
            max_strength=("strength", "max"),
            matrix_count=("matrix", "size"),
            is_random=("drawn", "first"),
        )
        .reset_index()
    )
    sentences = []
    is_lowered = models["min_strength"] < models["requested_strength"] - STRENGTH_TOLERANCE
    lowered = models[is_lowered].sort_values("min_strength")
    lowered = lowered.drop_duplicates(["model", "p", "q"])  # experiments may share a model
    if len(lowered):
        cases = []
        for model in lowered.head(MAX_LISTED_MODELS).itertuples():
            limits = dict.fromkeys([f"{model.min_strength:.3g}", f"{model.max_strength:.3g}"])
            cases.append(
                f"from {model.requested_strength:g} to {'–'.join(limits)} "
                f"for {model.model} (p = {model.p}, q = {model.q:.3g})"
            )
        if len(lowered) > MAX_LISTED_MODELS:
            cases.append(f"for {len(lowered) - MAX_LISTED_MODELS} more")
        sentences.append(
            f"To keep the matrix positive definite, strength was lowered {format_list(cases)}."
        )
    drawn_once = models[models["is_random"] & (models["matrix_count"] == 1)]
    if len(drawn_once):
        sentences.append(
            f"One matrix was drawn for {format_list(drawn_once['model'].unique())}, so the "
            "standard errors apply to that matrix and not to the model."
        )
    return " ".join(sentences)


def _choose_prefix(title: str, used_prefixes: set[str]) -> str:
    """Return the title's initial if it is unused, else another letter, else "X1.", "X2.", ..."""
    for prefix in [title[0].upper(), *ascii_uppercase]:
        if prefix not in used_prefixes and prefix[0] in ascii_uppercase:
            return prefix
    return next(f"X{index}." for index in count(1) if f"X{index}." not in used_prefixes)


def _assign_item_numbers(sections: list[AssembledSection], prefix: str) -> list[AssembledSection]:
    counts: Counter[str] = Counter()

    def assign_number(item: Table | Figure) -> Table | Figure:
        if item.number:
            return item
        counts[item.kind] += 1
        return replace(item, number=f"{item.kind.capitalize()} {prefix}{counts[item.kind]}")

    return [
        replace(section, items=[assign_number(item) for item in section.items])
        for section in sections
    ]
