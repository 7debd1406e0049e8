"""What could make a study's comparison misleading, for the top of its report."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from nervure.core.errors import listing
from nervure.groups.doubts import OUTLYING, outlier_scores
from nervure.groups.measures import Measure, Stratum
from nervure.groups.subjects import grouped
from nervure.io.results import SUMMARY
from nervure.workflows.studies.planning import SAMPLES
from nervure.workflows.studies.results import SampleResult

UNLIKE = 1.1  # the ratio from which two pixel sizes or field sizes count as different


def flag_outliers(results: Sequence[SampleResult], measure: Measure) -> None:
    """Add doubts to the outliers of a stratum. They stay in the statistics, unlike those that lack the measure."""
    for each, score in zip(results, outlier_scores([each.observation for each in results], measure), strict=True):
        if measure.name not in each.values:
            each.doubts.append(f"it has no {measure.label}, and adds nothing to its subject's")
        elif abs(score) > OUTLYING:
            each.doubts.append(f"outlier: its {measure.label} is far {'above' if score > 0 else 'below'} its group's")


def flag_copies(results: Sequence[SampleResult]) -> None:
    def shown(each: SampleResult) -> str:
        made = each.summary["provenance"]
        return str([[entry["sha256"] for entry in made["inputs"].values()], made["options"]])

    for first, *copies in grouped((each for each in results if each.job.row.source != "points"), shown).values():
        for each in copies:
            each.doubts.append(f"its file is a copy of that of {first.job.name}")


def study_cautions(strata: Mapping[Stratum, list[SampleResult]], every: Sequence[SampleResult], out: Path) -> list[str]:
    cautions = []
    for own in grouped(strata, lambda stratum: stratum.analysis).values():
        if len(own) > 1:
            titles = "; ".join(stratum.title for stratum in own)
            cautions.append(f"These kinds of sample are never pooled, so each has its own comparison: {titles}.")
    for stratum, results in strata.items():
        cautions += [f"{stratum.title}: {caution}" for caution in _unlike_samples(results)]
    if edited := [each.job.name for each in every if each.edited_table]:
        cautions.append(f"The numbers of {listing(edited)} follow a spines.csv that was edited by hand.")
    listed = {each.job.name for each in every}
    if left := sorted({path.parent.name for path in out.glob(f"{SAMPLES}/[!.]*/{SUMMARY}")} - listed):
        cautions.append(f"The results of {listing(left)} are no longer in the sheet. They were kept, and not used.")
    return cautions


def _setting(option: str, each: SampleResult) -> str:
    value = each.summary["provenance"]["options"].get(option)
    return "none" if value is None else f"with {value:.3g}" if isinstance(value, float) else f"with {value}"


def _unlike_samples(results: Sequence[SampleResult]) -> Iterator[str]:
    groups = grouped(results, lambda each: each.job.row.key.group)

    def tally(kind: Callable[[SampleResult], str]) -> str:
        counts = {group: Counter(map(kind, own)) for group, own in groups.items()}
        return "; ".join(
            f"{group}: {listing(f'{n} {name}' for name, n in own.items())}" for group, own in counts.items()
        )

    def unlike(size: Callable[[SampleResult], float | None]) -> str:
        sizes = {group: [value for each in own if (value := size(each))] for group, own in groups.items()}
        medians = {group: float(np.median(own)) for group, own in sizes.items() if own}
        differ = medians and max(medians.values()) > UNLIKE * min(medians.values())
        return listing(f"{group} {median:.3g}" for group, median in medians.items()) if differ else ""

    def voxel(each: SampleResult) -> Sequence[float]:
        return each.summary["provenance"]["options"]["voxel_size"] if each.job.row.source == "image" else ()

    if len({each.job.row.source == "image" for each in results}) > 1:
        mix = tally(lambda each: "automatic" if each.job.row.source == "image" else "by hand")
        yield f"automatic results are pooled with ones made by hand ({mix})."
    if len({len(voxel(each)) for each in results} - {0}) > 1:
        mix = tally(lambda each: f"in {len(voxel(each))}D" if voxel(each) else "by hand")
        yield f"stacks are pooled with flat images, in which lengths are shorter ({mix})."
    for option in ("method", "conciseness", "model"):
        settings = partial(_setting, option)
        if len({*map(settings, results)} - {"none"}) > 1:
            yield f"the samples differ in their {option}, which alone can change what is found ({tally(settings)})."
    images = grouped(results, lambda each: (each.job.row.path, each.job.row.key.group))
    if mixed := [own[0].job.row.file for own in images.values() if len({_setting("channel", e) for e in own}) > 1]:
        yield f"several channels of {listing(mixed)} are pooled; if their stains differ, give each its own site."
    if pixels := unlike(lambda each: next(iter(voxel(each)), None)):
        yield f"the groups' pixel sizes differ ({pixels} µm), which alone can change what is found."
    if results[0].job.row.analysis == "trace" and (fields := unlike(lambda each: each.values.get("field_mm2"))):
        yield f"the groups' fields differ in size ({fields} mm²), which alone can change the measures per sample."
