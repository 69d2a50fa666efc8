"""Colour-blind-safe plot styles. A style depends on the procedure's name, so figures agree."""

from dataclasses import dataclass, replace
from zlib import crc32

from ggmstudy.simulation.table_schemas import CONTROLLED, EXCEEDED, INCONCLUSIVE

POSITIVE_COLOR = "#0072B2"
NEGATIVE_COLOR = "#D55E00"
REFERENCE_COLOR = "#555555"
HIGHLIGHTED_LINE_WIDTH = 2.8

type LineStyle = str | tuple[float, tuple[float, ...]]


@dataclass(frozen=True)
class Style:
    """The legend label and Matplotlib properties of one procedure."""

    label: str
    color: str
    marker: str
    line_style: LineStyle = "-"
    line_width: float = 1.4
    is_highlighted: bool = False


# Okabe and Ito's colours. Curves that tend to coincide differ in width and dashes, so that the
# thinner one is visible on top of the wider one.
_PAPER_STYLES = {
    "simultaneous": Style("", "#56B4E9", "o", "-", 3.4),
    "bonferroni": Style("", "#E69F00", "s", "-", 2.6),
    "sidak": Style("", "#000000", "^", (0, (4, 3)), 1.1),
    "holm": Style("", "#0072B2", "D", (0, (1, 1.2)), 1.7),
    "holm_sidak": Style("", "#D55E00", "v", (0, (6, 2, 1, 2)), 1.3),
}
# Paul Tol's muted colours. The three lengths are coprime, so combinations repeat late.
_COLORS = ["#117733", "#AA4499", "#332288", "#999933", "#CC6677", "#44AA99", "#882255"]
_MARKERS = "PXph<>*d"
_LINE_STYLES: list[LineStyle] = ["-", (0, (5, 2)), (0, (2, 1.5))]

VERDICT_STYLES = {
    CONTROLLED: Style("Controlled", POSITIVE_COLOR, "o"),
    INCONCLUSIVE: Style("Inconclusive", "#999999", "."),
    EXCEEDED: Style("Exceeded", NEGATIVE_COLOR, "X"),
}


def assign_styles(labels: dict[str, str], highlighted_names: list[str]) -> dict[str, Style]:
    """Return a style for each procedure name in `labels`, with a wide line if it is highlighted."""
    styles = {}
    color_count = len(_COLORS)
    use_counts = [0] * color_count
    for name, label in labels.items():
        if name in _PAPER_STYLES:
            styles[name] = replace(_PAPER_STYLES[name], label=label)
            continue
        # Take the first least-used colour, starting from the one to which the name hashes.
        start = crc32(name.encode())
        color_indices = [(start + offset) % color_count for offset in range(color_count)]
        color_index = min(color_indices, key=lambda index: use_counts[index])
        style_index = color_index + color_count * use_counts[color_index]
        use_counts[color_index] += 1
        styles[name] = Style(
            label=label,
            color=_COLORS[color_index],
            marker=_MARKERS[style_index % len(_MARKERS)],
            line_style=_LINE_STYLES[style_index % len(_LINE_STYLES)],
        )
    for name in highlighted_names:
        styles[name] = replace(
            styles[name], line_style="-", line_width=HIGHLIGHTED_LINE_WIDTH, is_highlighted=True
        )
    return styles
