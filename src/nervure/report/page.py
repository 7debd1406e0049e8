"""report.html: one file with its pictures inside, no script, and users' text escaped."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image as pillow

from nervure.core.version import __version__
from nervure.groups.differences import mean_interval
from nervure.groups.measures import COUNTED
from nervure.groups.subjects import grouped
from nervure.report import findings
from nervure.report.colours import PALETTE
from nervure.report.findings import Finding
from nervure.report.methods import Methods
from nervure.report.sections import Section

THUMBNAIL_PIXELS = 900
# Figures are saved at 200 dots per inch; at this scale their text is about as large as the page's.
FIGURE_SCALE = 0.58
MOST_SERIES = 3  # the pictures of the others are in their folders


class Card(NamedTuple):
    """A sample in the gallery."""

    name: str
    labels: Sequence[str]
    value: str
    doubts: Sequence[str]
    corrections: int
    picture: str


@dataclass(frozen=True, kw_only=True)
class Page:
    """All that a report shows. `subjects` counts by group, where one of the `individuals` may be in several."""

    title: str
    samples: int
    individuals: int
    subjects: Mapping[str, int]
    groups: Sequence[str]
    findings: Sequence[Finding]
    cautions: Sequence[str]
    sections: Sequence[Section]
    cards: Sequence[Card]
    doubtful: int
    failed: Sequence[Mapping[str, Any]]
    failed_steps: Mapping[str, str]
    excluded: Sequence[Mapping[str, Any]]
    corrected: Mapping[str, Mapping[str, Any]]
    methods: Methods
    tracks: Path


def write_page(path: Path, page: Page) -> None:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("nervure.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    writers = ("number", "span", "p_number", "joined", "counted", "sentence_case")
    environment.filters |= {name: getattr(findings, name) for name in writers}
    html = environment.get_template("report.html").render(
        vars(page),
        version=__version__,
        tests=sum(len(section.hypotheses) for section in page.sections),
        colours={group: PALETTE[at % len(PALETTE)] for at, group in enumerate(page.groups)},
        counted=COUNTED,
        most_series=MOST_SERIES,
        picture=_figure,
        mean_interval=mean_interval,
        by_pair=lambda tests: grouped(tests, lambda each: each.groups),
    )
    path.write_text(html, encoding="utf-8", errors="replace")


def thumbnail(path: Path) -> str:
    """An overlay, reduced, as a data URL."""
    with pillow.open(path) as overlay:
        overlay.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
        packed = io.BytesIO()
        overlay.convert("RGB").save(packed, "WEBP", quality=60, method=2)
    return _data_url(packed.getvalue(), "webp")


def _figure(path: Path) -> tuple[str, int] | None:
    """A figure's data URL and its width on the page, if it was drawn."""
    if not path.is_file():
        return None
    with pillow.open(path) as figure:
        return _data_url(path.read_bytes(), "png"), round(FIGURE_SCALE * figure.width)


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
