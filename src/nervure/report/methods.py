"""The methods paragraphs of a study's report, with the parameters that were really used."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from nervure.core.errors import listing
from nervure.core.version import __version__
from nervure.groups.differences import Contrast
from nervure.groups.measures import Stratum
from nervure.groups.subjects import grouped
from nervure.report.findings import counted, joined
from nervure.report.sections import Section

# Each is listed if the text cites its key.
REFERENCES = {
    "Ang et al. 2012": "Ang QW, Baddeley A, Nair G (2012). Geometrically corrected second-order analysis of events "
    "on a linear network, with applications to ecology and criminology. "
    "Scandinavian Journal of Statistics 39, 591–617.",
    "Bell and McCaffrey 2002": "Bell RM, McCaffrey DF (2002). Bias reduction in standard errors for linear regression "
    "with multi-stage samples. Survey Methodology 28, 169–181.",
    "Bland and Altman 1986": "Bland JM, Altman DG (1986). Statistical methods for assessing agreement between two "
    "methods of clinical measurement. Lancet 327, 307–310.",
    "Hedges 1981": "Hedges LV (1981). Distribution theory for Glass's estimator of effect size and related estimators. "
    "Journal of Educational Statistics 6, 107–128.",
    "Holm 1979": "Holm S (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of "
    "Statistics 6, 65–70.",
    "Konstantinou": "Konstantinou K. Applications of point processes/image analysis to nerve fiber data. Slides, "
    "Chalmers University of Technology and University of Gothenburg.",
    "Myllymäki et al. 2017": "Myllymäki M, Mrkvička T, Grabarnik P, Seijo H, Hahn U (2017). Global envelope tests for "
    "spatial processes. Journal of the Royal Statistical Society B 79, 381–404.",
    "Shrout and Fleiss 1979": "Shrout PE, Fleiss JL (1979). Intraclass correlations: uses in assessing rater "
    "reliability. Psychological Bulletin 86, 420–428.",
    "Welch 1947": "Welch BL (1947). The generalization of Student's problem when several different population "
    "variances are involved. Biometrika 34, 28–35.",
    "Yuan and Roysam 2006": "Yuan X, Roysam B (2006). MDL principle applied to dendrite and spine extraction in 3D "
    "confocal images. Poster, Rensselaer Polytechnic Institute.",
}
_ANALYSES = {
    "ridge": "fibres were traced along their intensity ridges (Yuan and Roysam 2006)",
    "thinning": "fibres were traced by thinning the projection (Konstantinou)",
    "spines": "spines were selected along the dendrites by minimum description length (Yuan and Roysam 2006)",
    "skin": "fibres were traced along their intensity ridges (Yuan and Roysam 2006), and each crossing of the junction "
    "into the epidermis counted as one tree",
    "measure": "traces were read from SWC files",
    "study": "points were read from tables",
}
_UNSTATED = ("voxel_size", "method", "time", "scene", "root", "window", "sample", "sholl_step")


class Methods(NamedTuple):
    paragraphs: list[str]
    references: list[str]


def methods(
    sections: Sequence[Section], provenances: Mapping[Stratum, Sequence[Mapping[str, Any]]], seed: int, simulations: int
) -> Methods:
    """`provenances` holds that of each sample."""
    analysis = [f"The study was analysed with nervure {__version__}, with seed {seed}."]
    for stratum, made in provenances.items():
        for how, own in grouped(made, lambda each: each["options"].get("method", each["command"])).items():
            analysis.append(f"{stratum.title}: in {counted(len(own), 'sample')}, {_ANALYSES[how]}{_parameters(own)}.")
    paragraphs = [" ".join(analysis), " ".join(_statistics(sections, simulations))]
    return Methods(paragraphs, [entry for key, entry in REFERENCES.items() if key in " ".join(paragraphs)])


def _parameters(provenances: Sequence[Mapping[str, Any]]) -> str:
    used: dict[str, dict[str, None]] = {}
    for made in provenances:
        options = made["options"]
        if size := options.get("voxel_size"):
            used.setdefault("voxels of", {})[" × ".join(f"{step:.4g}" for step in size) + " µm"] = None
        for name, value in options.items():
            is_default = value is None or (value is False and name in ("invert", "bright_field"))
            if name not in _UNSTATED and not is_default:
                text = (
                    ("off", "on")[value]
                    if isinstance(value, bool)
                    else f"{value:.3g}"
                    if isinstance(value, float)
                    else value
                )
                used.setdefault(name.replace("_", " "), {})[f"{text}{' bits' * (name == 'conciseness')}"] = None
        for role in list(made["inputs"])[1:]:
            used.setdefault(role, {})["from a given file"] = None
    return f", with {'; '.join(f'{name} {listing(values, 4)}' for name, values in used.items())}" if used else ""


def _allowing(contrasts: Sequence[Contrast]) -> str:
    covariates = dict.fromkeys(name for each in contrasts for name in each.covariates)
    return f", adjusted for {joined(covariates)} by least squares" if covariates else ""


def _statistics(sections: Sequence[Section], simulations: int) -> Iterator[str]:
    tests = [hypothesis for section in sections for hypothesis in section.hypotheses]
    yield "Samples were pooled within each subject, a density being the subject's total count over its total extent."
    if any(len(course) > 1 for section in sections for each in section.measures for course in each.courses):
        yield "Repeated visits were reduced to each subject's mean and, for the primary measure, its daily change."
    if any(section.series for section in sections):
        yield (
            "Spines were linked between registered days, and turnover is those gained and lost over the sum of "
            "the two days' counts."
        )
    contrasts = [each.contrast for each in tests if each.contrast]
    if unpaired := [each for each in contrasts if not each.pairs]:
        yield (
            f"Group means were compared by two-sided t tests{_allowing(unpaired)}, taking the more "
            "cautious of the unequal-variance (Welch 1947) and the pooled test, and no variance of a count below "
            "Poisson's."
        )
    if paired := [each for each in contrasts if each.pairs]:
        yield (
            f"Groups that share subjects were compared by two-sided paired t tests{_allowing(paired)}. "
            "Subjects in one group only entered by generalised least squares, with errors clustered by subject (Bell "
            "and McCaffrey 2002). No variance of a change in a count was taken below Poisson's."
        )
    if contrasts:
        yield "Subjects were the unit of every test, and standardised differences are g (Hedges 1981)."
    for section in sections:
        if facts := section.facts.get("spatial"):
            edges = "on the dendrites (Ang et al. 2012)" if section.stratum.analysis == "spines" else "in the xy plane"
            yield (
                f"{section.stratum.title}: edge-corrected {facts['function']} functions {edges}, up to "
                f"{facts['most_r']:.3g} µm, were compared by a global envelope test of extreme rank length "
                f"(Myllymäki et al. 2017) on studentised differences, with {facts['draws']:,} draws of a "
                f"{facts['resampling']} of subjects and no covariates."
            )
    if models := dict.fromkeys(name for section in sections for name in section.facts.get("models", ())):
        names = joined(name.replace("markov", "Markov") for name in models)
        yield (
            f"The {names} model{'s' * (len(models) > 1)} (after Konstantinou) of each group had intervals from "
            f"leaving out each subject in turn, with no covariates, and a global envelope check of {simulations} "
            "simulations."
        )
    if tests:
        primary = dict.fromkeys(each.measure.label for each in tests if each.primary)
        weights = f", with half of it given to {joined(primary)}" if primary else ""
        yield (
            f"All tests ({len(tests)}) were adjusted together by the weighted step-down method (Holm 1979), for a "
            f"family-wise error rate of 5%{weights}."
        )
    if any(section.agreement for section in sections):
        yield (
            "Uncorrected automatic counts were compared with manual ones by limits of agreement (Bland and Altman "
            "1986) and by ICC(2,1) (Shrout and Fleiss 1979), with intervals from leaving out each subject in turn."
        )
