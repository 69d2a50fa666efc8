"""Choose the report's sections from the planned experiments.

No result is read here, so Snakemake knows every table and figure before the study runs.
"""

from collections.abc import Iterator

from ggmstudy.reporting import specs
from ggmstudy.reporting.chapters import (
    assumption_violations,
    claims,
    comparison,
    design,
    guide,
    heavy_tails,
    high_dimensional,
    matched_error,
    optimality,
    procedures,
    structure,
    target_errors,
)
from ggmstudy.reporting.chapters import experiments as generic
from ggmstudy.reporting.paper import DesignMatch, find_paper_experiments
from ggmstudy.reporting.specs import SectionPlan, SectionSpec
from ggmstudy.simulation.experiment import Experiment

__all__ = ["SectionPlan", "plan_sections"]


def plan_sections(experiments: list[Experiment]) -> list[SectionPlan]:
    """Return the plans of all sections, in the order in which the report prints them."""
    paper_matches = find_paper_experiments(experiments)
    names = [experiment.name for experiment in experiments]
    plans = [
        *_plan_front_matter(experiments, paper_matches),
        *_plan_paper_chapter(paper_matches),
        *_plan_experiment_sections(experiments, paper_matches),
        design.MATRICES_SECTION.create_plan(specs.APPENDIX, names),
    ]
    user_chapters = [plan.chapter for plan in plans if plan.chapter not in specs.CHAPTERS]
    chapter_order = [*specs.LEADING_CHAPTERS, *user_chapters, *specs.TRAILING_CHAPTERS]
    return sorted(plans, key=lambda plan: chapter_order.index(plan.chapter))


def _plan_front_matter(
    experiments: list[Experiment], paper_matches: dict[str, DesignMatch]
) -> Iterator[SectionPlan]:
    guide_names = [experiment.name for experiment in experiments if experiment.config.guide]
    if guide_names:
        yield guide.GUIDE_SECTION.create_plan(specs.FRONT_MATTER, guide_names)
    experiment_by_design = {
        design_name: match.experiment_name
        for design_name, match in paper_matches.items()
        if design_name in claims.CLAIM_TESTS
    }
    yield claims.SECTION.create_plan(
        specs.FRONT_MATTER, list(experiment_by_design.values()), **experiment_by_design
    )
    names = [experiment.name for experiment in experiments]
    yield design.DESIGN_SECTION.create_plan(specs.FRONT_MATTER, names)


def _plan_paper_chapter(paper_matches: dict[str, DesignMatch]) -> Iterator[SectionPlan]:
    table1_names = [
        paper_matches[design_name].experiment_name
        for design_name in comparison.TABLE1_DESIGNS
        if design_name in paper_matches
    ]
    if table1_names:
        yield comparison.MATRIX_SECTION.create_plan(specs.PAPER, table1_names[:1])
    for design_name, match in paper_matches.items():
        section = comparison.SECTION_BY_DESIGN[design_name]
        yield section.create_plan(specs.PAPER, [match.experiment_name])


def _plan_experiment_sections(
    experiments: list[Experiment], paper_matches: dict[str, DesignMatch]
) -> Iterator[SectionPlan]:
    """Plan sections so that the results of every experiment appear somewhere."""
    shown_in_paper = {match.experiment_name for match in paper_matches.values() if match.is_exact}
    high_dimensional_names = []
    for experiment in experiments:
        chapter = experiment.config.chapter
        if experiment.config.guide:
            yield guide.CANDIDATES_SECTION.create_plan(specs.GUIDE, [experiment.name])
        if _needs_generic_section(experiment):
            yield _plan_generic_section(experiment)
        elif chapter == specs.HIGH_DIMENSIONAL:
            high_dimensional_names.append(experiment.name)
        elif chapter and (section := _choose_chapter_section(experiment)):
            yield section.create_plan(chapter, [experiment.name])
        elif experiment.name not in shown_in_paper and not _is_shown_in_guide(experiment):
            yield _plan_generic_section(experiment)
    if high_dimensional_names:
        yield high_dimensional.SECTION.create_plan(specs.HIGH_DIMENSIONAL, high_dimensional_names)
    for experiment in experiments:
        if experiment.config.target_se:
            yield target_errors.SECTION.create_plan(specs.APPENDIX, [experiment.name])


def _is_shown_in_guide(experiment: Experiment) -> bool:
    return experiment.config.guide and experiment.config.chapter == specs.GUIDE


def _needs_generic_section(experiment: Experiment) -> bool:
    """Return whether the experiment has results that its chapter's sections cannot show."""
    config = experiment.config
    extra_measures = set(config.measures or [])
    if config.chapter == specs.ASSUMPTION_VIOLATIONS:
        extra_measures.discard("coverage")
    if extra_measures or config.published:
        return True
    swept_columns = {column for column, _ in experiment.sweeps}
    if config.chapter == specs.GUIDE:
        swept_columns.discard("procedure")
    if swept_columns and not _is_shown_in_guide(experiment):
        return True
    if all(scenario.alphas for scenario in experiment.scenarios):
        return False
    # Only the test of the optimality theorem works with losses in place of alpha.
    return not (config.chapter == specs.OPTIMALITY and optimality.can_test_theorem(experiment))


def _choose_chapter_section(experiment: Experiment) -> SectionSpec | None:
    """Return the section in which the experiment's chapter shows it, or None if there is none."""
    match experiment.config.chapter:
        case specs.GUIDE if not experiment.config.guide:
            return matched_error.SECTION
        case specs.PROCEDURES:
            return procedures.choose_section(experiment)
        case specs.OPTIMALITY:
            return optimality.choose_section(experiment)
        case specs.STRUCTURE:
            return structure.choose_section(experiment)
        case specs.ASSUMPTION_VIOLATIONS:
            return assumption_violations.SECTION
        case specs.HEAVY_TAILS:
            return heavy_tails.SECTION
    return None


def _plan_generic_section(experiment: Experiment) -> SectionPlan:
    chapter = experiment.config.chapter
    if chapter is None or chapter == specs.PAPER:
        chapter = specs.FURTHER
    return generic.declare_section(experiment).create_plan(chapter, [experiment.name])
