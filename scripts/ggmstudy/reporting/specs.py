"""Declarations of the report's chapters and sections, which are known before any result exists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ggmstudy.formatting import make_unique_slug


@dataclass(frozen=True)
class ChapterSpec:
    """A chapter of the report.

    Attributes:
        title: Its heading.
        prefix: The letter in the numbers of its tables and figures, as in "Table G5".
        template: The template whose `render_introduction` macro opens the chapter, if any.
    """

    title: str
    prefix: str
    template: str | None = None


# Values of an experiment's `chapter` key. Any other value starts a chapter of that name.
PAPER = "paper"
GUIDE = "guide"
PROCEDURES = "procedures"
OPTIMALITY = "optimality"
STRUCTURE = "structure"
HEAVY_TAILS = "tails"
ASSUMPTION_VIOLATIONS = "real_data"
HIGH_DIMENSIONAL = "few_rows"
# Chapters that a config does not name.
FRONT_MATTER = ""
FURTHER = "(further)"
APPENDIX = "(appendix)"

# The user's chapters are printed between these two groups.
LEADING_CHAPTERS = {
    FRONT_MATTER: ChapterSpec("", ""),
    PAPER: ChapterSpec("The comparison paper, reproduced", "R", "chapters/comparison.html.j2"),
    GUIDE: ChapterSpec("Evidence for the guide", "G", "chapters/guide.html.j2"),
    PROCEDURES: ChapterSpec("Further procedures", "P", "chapters/procedures.html.j2"),
    OPTIMALITY: ChapterSpec(
        "The optimal-decision paper, tested", "O", "chapters/optimality.html.j2"
    ),
    STRUCTURE: ChapterSpec("Graph structure", "S", "chapters/structure.html.j2"),
    HEAVY_TAILS: ChapterSpec("Heavy tails", "T", "chapters/heavy_tails.html.j2"),
    ASSUMPTION_VIOLATIONS: ChapterSpec(
        "Violations of the Gaussian assumptions", "D", "chapters/assumption_violations.html.j2"
    ),
    HIGH_DIMENSIONAL: ChapterSpec(
        "High-dimensional data (n ≤ p)", "N", "chapters/high_dimensional.html.j2"
    ),
}
TRAILING_CHAPTERS = {
    FURTHER: ChapterSpec("Further experiments", "E"),
    APPENDIX: ChapterSpec("Appendix", "A"),
}
CHAPTERS = LEADING_CHAPTERS | TRAILING_CHAPTERS


@dataclass(frozen=True)
class Prose:
    """The macros that write a section's text. Each receives the section's template context.

    Attributes:
        template: The path, under report/, of the template that defines the macros.
        body_macro: Writes the text that precedes the section's tables and figures.
        finding_macro: Writes the section's main result, or nothing if there is none.
        finding_rank: The finding's position in the list that opens the report, lowest first.
            None keeps it out of that list.
        opens_with_finding: Whether the section prints its finding before its body.
        replication_macro: Writes the section's entry under "What was replicated", or nothing.
    """

    template: str
    body_macro: str
    finding_macro: str | None = None
    finding_rank: int | None = None
    opens_with_finding: bool = True
    replication_macro: str | None = None


@dataclass(frozen=True, kw_only=True)
class SectionPlan:
    """One section of one study's report. It is picklable, and part of its jobs' cache keys.

    Attributes:
        name: The `SectionSpec.name` of its declaration.
        chapter: A key of `CHAPTERS`, or the title of a user's chapter.
        builder: The entry point of the function that builds it.
        experiments: The names of the experiments whose tables the builder reads.
        item_prefix: Precedes each name that the builder gives to a table or figure.
        tables: The stems of its files in results/tables/.
        figures: The stems of its files in results/figures/.
        prose: The macros that write its text.
        has_model_notes: Whether its captions end with notes on the true matrices.
        builder_arguments: Keyword arguments for the builder.
    """

    name: str
    chapter: str
    builder: str
    experiments: list[str]
    item_prefix: str
    tables: list[str]
    figures: list[str]
    prose: Prose
    has_model_notes: bool
    builder_arguments: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class SectionSpec:
    """The declaration of a kind of section.

    Attributes:
        name: Identifies the section to the templates.
        builder: A module-level function that takes `Results` and returns a `Section`.
        prose: The macros that write its text.
        tables: The names of the tables that the builder may return.
        figures: The names of the figures that the builder may return.
        is_per_experiment: Whether a report can have one such section for each experiment. The
            names of its files then start with the experiment's name.
        always_has_model_notes: Whether captions carry notes on the true matrices even when the
            section covers several experiments.
    """

    name: str
    builder: Callable[..., object]  # naming `Section` here would import pandas during planning
    prose: Prose
    tables: Sequence[str] = ()
    figures: Sequence[str] = ()
    is_per_experiment: bool = True
    always_has_model_notes: bool = False

    def create_plan(
        self, chapter: str, experiments: list[str], **builder_arguments: str
    ) -> SectionPlan:
        """Return the plan of this section in `chapter`, for the named `experiments`."""
        item_prefix = get_item_prefix(experiments[0]) if self.is_per_experiment else ""
        return SectionPlan(
            name=self.name,
            chapter=chapter,
            builder=f"{self.builder.__module__}:{self.builder.__name__}",
            experiments=experiments,
            item_prefix=item_prefix,
            tables=[item_prefix + name for name in self.tables],
            figures=[item_prefix + name for name in self.figures],
            prose=self.prose,
            has_model_notes=self.always_has_model_notes or len(experiments) == 1,
            builder_arguments=builder_arguments,
        )


def get_item_prefix(experiment_name: str) -> str:
    """Return the start of the file names and anchors that belong to one experiment."""
    return f"experiment-{make_unique_slug(experiment_name)}-"
