"""The audit: compares a recipe's accuracy with confound baselines and controls on the same folds."""

from collections.abc import Mapping
from typing import Any

from gazebio.identity.evaluation.confounds import CONFOUNDS
from gazebio.identity.evaluation.metrics import ScoreMatrix

#: A confound that reaches this fraction of the recipe's gain over chance may explain the whole result.
DOMINANT_GAIN_FRACTION = 0.75
#: If less than this fraction of the gain remains after equalizing rate and noise, the result is mostly the cameras'.
MIN_RETAINED_GAIN_FRACTION = 0.5

#: The keys of the two controls in "audit" of metrics.json.
EQUALIZED_KEY = "made_alike"
SHUFFLED_KEY = "shuffled_labels"

#: One entry of "audit": its "name", "rank1", "rank1_interval", "above_chance" and "meaning".
type Finding = dict[str, Any]


def build_audit(
    recipe_scores: ScoreMatrix,
    confound_scores: Mapping[str, ScoreMatrix | None],
    equalized_scores: ScoreMatrix,
    shuffled_scores: ScoreMatrix | None,
) -> dict[str, Finding]:
    """Return a finding for each confound baseline, for the recipe on equalized tracks, and for shuffled labels."""
    findings = {
        key: _assess_confound(CONFOUNDS[key].name, scores, recipe_scores) for key, scores in confound_scores.items()
    }
    findings[EQUALIZED_KEY] = _assess_equalized(equalized_scores, recipe_scores)
    findings[SHUFFLED_KEY] = _assess_shuffled(shuffled_scores)
    return findings


def summarize_audit(findings: Mapping[str, Finding], recipe_scores: ScoreMatrix) -> str:
    """Return the audit's conclusion. Excluding some causes proves no other, so it never credits visual exploration."""
    shuffled = findings[SHUFFLED_KEY]
    conclusion = _conclude(findings, recipe_scores)
    if shuffled["above_chance"]:
        return (
            f"The control failed: shuffled labels reach {shuffled['rank1']:.0%}, so every result here is unreliable. "
            f"{conclusion}"
        )
    return conclusion


def _conclude(findings: Mapping[str, Finding], recipe_scores: ScoreMatrix) -> str:
    if not _is_above_chance(recipe_scores):
        return (
            "The result is not distinguishable from chance: this study does not show that gaze identifies its subjects."
        )
    equalized = findings[EQUALIZED_KEY]
    confounds = [finding for key, finding in findings.items() if key in CONFOUNDS and finding["above_chance"]]
    strongest = max(confounds, key=lambda finding: finding["rank1"], default=None)
    if strongest:
        baseline_result = f"{strongest['name']} reaches {strongest['rank1']:.0%}"
    else:
        baseline_result = "no confound baseline is above chance"
    results = (
        f"The recipe reaches {recipe_scores.rank1:.0%} rank-1 accuracy, and {equalized['rank1']:.0%} with sampling "
        f"rate and noise equalized; {baseline_result}."
    )
    if (strongest and _is_dominant(strongest, recipe_scores)) or not _retains_gain(equalized, recipe_scores):
        return f"{results} So this study does not show that visual exploration is what identifies its subjects."
    extent = "all of the result" if strongest else "the result"
    return (
        f"{results} These confounds do not explain {extent}, but others may: "
        "only recording the subjects again with another camera can attribute it to them."
    )


def _assess_confound(name: str, scores: ScoreMatrix | None, recipe_scores: ScoreMatrix) -> Finding:
    finding = _make_finding(f"{name} alone", scores)
    if scores is None:
        return finding | {"meaning": "Not available in these tracks."}
    meaning = "No clear gain over chance."
    if finding["above_chance"]:
        extent = "most" if _is_dominant(finding, recipe_scores) else "part"
        meaning = f"Above chance, and could explain {extent} of the result."
    if scores.probe_count < recipe_scores.probe_count:
        meaning += f" Available for only {scores.probe_count} of the {recipe_scores.probe_count} probes."
    return finding | {"meaning": meaning}


def _assess_equalized(scores: ScoreMatrix, recipe_scores: ScoreMatrix) -> Finding:
    finding = _make_finding("the recipe with rate and noise equalized", scores)
    if not _is_above_chance(recipe_scores):
        meaning = "The recipe has no clear gain over chance on the original tracks either."
    elif _retains_gain(finding, recipe_scores):
        meaning = "Most of the gain over chance remains."
    else:
        meaning = "Little gain remains: the result may depend on the cameras, or on features that this test removes."
    return finding | {"meaning": meaning}


def _assess_shuffled(scores: ScoreMatrix | None) -> Finding:
    finding = _make_finding("shuffled labels", scores)
    if scores is None:
        meaning = "Too few recordings for this control."
    elif finding["above_chance"]:
        meaning = "Above chance, which occurs randomly in 2.5 % of studies; treat the result as unreliable."
    else:
        meaning = "At chance, as expected."
    return finding | {"meaning": meaning}


def _make_finding(name: str, scores: ScoreMatrix | None) -> Finding:
    if scores is None:
        return {"name": name, "rank1": None, "rank1_interval": None, "above_chance": False}
    return {
        "name": name,
        "rank1": scores.rank1,
        "rank1_interval": scores.compute_rank1_interval(),
        "above_chance": _is_above_chance(scores),
    }


def _is_above_chance(scores: ScoreMatrix) -> bool:
    lower_bound, _ = scores.compute_rank1_interval()
    return lower_bound > scores.compute_chance_level()


def _compute_gain_fraction(finding: Finding, recipe_scores: ScoreMatrix) -> float:
    """Return the finding's gain over chance as a fraction of the recipe's."""
    chance_level = recipe_scores.compute_chance_level()
    return (finding["rank1"] - chance_level) / max(recipe_scores.rank1 - chance_level, 1e-9)


def _is_dominant(finding: Finding, recipe_scores: ScoreMatrix) -> bool:
    return _compute_gain_fraction(finding, recipe_scores) >= DOMINANT_GAIN_FRACTION


def _retains_gain(finding: Finding, recipe_scores: ScoreMatrix) -> bool:
    return finding["above_chance"] and _compute_gain_fraction(finding, recipe_scores) >= MIN_RETAINED_GAIN_FRACTION
