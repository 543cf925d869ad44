"""Evaluation of a recipe under a protocol. The dictionaries built here define the keys of metrics.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from gazebio.errors import InputError
from gazebio.identity.duplicates import find_duplicates, find_near_duplicates
from gazebio.identity.evaluation.audit import Finding, build_audit, summarize_audit
from gazebio.identity.evaluation.caveats import generate_warnings
from gazebio.identity.evaluation.confounds import compute_confound_accuracies, equalize_rate_and_noise, score_confounds
from gazebio.identity.evaluation.folds import FoldRunner
from gazebio.identity.evaluation.metrics import (
    DetCurve,
    ScoreMatrix,
    compute_eer,
    compute_error_rates,
    compute_roc_auc,
    compute_true_accept_rate,
    downsample_curve,
)
from gazebio.identity.evaluation.protocols import Fold, has_multiple_sessions, make_folds, resolve_protocol
from gazebio.identity.evaluation.tables import build_probe_rows, build_score_rows
from gazebio.identity.method import IdentityMethod
from gazebio.identity.paper.experiments import PaperExperiments
from gazebio.identity.samples import BiometricSample
from gazebio.identity.settings import PaperRecipe, Policy, Protocol
from gazebio.identity.trackers import describe_tracker

#: The operating points at which true accept rates are reported.
FALSE_ACCEPT_RATES = (0.01, 0.05, 0.1)


def run_evaluation(
    method: IdentityMethod, protocol: Protocol, policy: Policy, samples: Sequence[BiometricSample], *, experiments: bool
) -> tuple[dict[str, Any], list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the contents of metrics.json, the rows of probes.csv and the rows of scores.csv.

    With `experiments`, the paper's recipe also runs the paper's experiments.
    """
    samples, duplicates = _remove_duplicates(samples)
    protocol = resolve_protocol(protocol, samples)
    folds = make_folds(protocol, samples)
    if not folds:
        raise InputError(
            f"protocol={protocol.name} yields no probes from the {len(samples)} usable, distinct recordings; "
            "evaluation requires at least two subjects, one of them recorded twice."
        )
    unseen_folds = _remove_training_probes(folds, samples, method)
    folds = unseen_folds or folds
    is_optimistic = not unseen_folds or (protocol.fit == "all" and method.projection is None)

    runner, paper_experiments = _build_runner(method, protocol, samples)
    matrix, truncated_matrices = runner.score_with_truncation(folds, policy.min_gaze_s)
    findings = _run_audit(method, protocol, runner, folds, matrix)
    same_session_fraction = _compute_same_session_fraction(samples, folds)
    warnings = generate_warnings(
        samples,
        matrix,
        method,
        same_session_fraction=same_session_fraction,
        is_optimistic=is_optimistic,
        duplicates=duplicates,
    )
    det_curve = matrix.compute_det_curve()
    metrics = {
        **_summarize_scores(matrix),
        "one_sitting": not has_multiple_sessions(samples),
        "own_sitting_share": same_session_fraction,
        "optimistic": is_optimistic,
        "conclusion": summarize_audit(findings, matrix),
        "warnings": list(warnings),
        "audit": findings,
        "duplicates": duplicates,
        "recordings": len(samples),
        "subjects": runner.subjects,
        "folds": len(folds),
        "recipe": asdict(method.recipe),
        "protocol": asdict(protocol),
        "trackers": sorted({describe_tracker(sample.tracker) for sample in samples}),
        "rank_n": _summarize_cmc_curve(matrix),
        "verification": _summarize_det_curve(det_curve) | {"auc": compute_roc_auc(det_curve)},
        "open_set": _summarize_open_set(matrix, runner.score_impostors(folds)),
        "confusion": matrix.compute_confusion_matrix(),
        "seconds_watched": _summarize_by_duration(samples, matrix, truncated_matrices),
        "by_stimulus": _summarize_by_stimulus(samples, folds, matrix),
    }
    if paper_experiments and experiments:
        metrics["paper"] = paper_experiments.run()
    probe_rows = build_probe_rows(samples, runner.subjects, matrix)
    score_rows = build_score_rows(samples, runner.subjects, matrix)
    return metrics, probe_rows, score_rows


def _build_runner(
    method: IdentityMethod, protocol: Protocol, samples: Sequence[BiometricSample]
) -> tuple[FoldRunner, PaperExperiments | None]:
    """Return a runner for `samples` and, for the paper's recipe, the experiments that reuse its projections."""
    if not isinstance(method.recipe, PaperRecipe):
        return FoldRunner(method.fit, samples), None
    experiments = PaperExperiments(method.recipe, method.projection, protocol, samples)
    return FoldRunner(experiments.fit, samples), experiments


def _run_audit(
    method: IdentityMethod, protocol: Protocol, runner: FoldRunner, folds: Sequence[Fold], matrix: ScoreMatrix
) -> dict[str, Finding]:
    equalized_runner, _ = _build_runner(method, protocol, equalize_rate_and_noise(runner.samples))
    return build_audit(
        matrix,
        confound_scores=score_confounds(runner.samples, folds),
        equalized_scores=equalized_runner.score_folds(folds),
        shuffled_scores=runner.score_shuffled_labels(protocol),
    )


def _remove_duplicates(samples: Sequence[BiometricSample]) -> tuple[list[BiometricSample], list[dict[str, Any]]]:
    """Return `samples` without exact duplicates, and a record of every exact or near duplicate."""
    original_indices = find_duplicates(samples)
    unique_samples = [sample for index, sample in enumerate(samples) if index not in original_indices]
    exact_pairs = [(samples[index], samples[original], None) for index, original in original_indices.items()]
    near_pairs = [
        (unique_samples[index], unique_samples[original], correlation)
        for index, original, correlation in find_near_duplicates(unique_samples)
    ]
    records = [
        {
            "recording": duplicate.title,
            "repeats": original.title,
            "correlation": correlation,
            "left_out": correlation is None,
        }
        for duplicate, original, correlation in (*exact_pairs, *near_pairs)
    ]
    return unique_samples, records


def _remove_training_probes(
    folds: Sequence[Fold], samples: Sequence[BiometricSample], method: IdentityMethod
) -> list[Fold]:
    """Return `folds` without the probes that the model was trained on, dropping folds that become empty."""
    training_fingerprints = set(method.get_provenance("fingerprints"))
    unseen_mask = np.array([sample.fingerprint not in training_fingerprints for sample in samples])
    return _filter_probes(folds, unseen_mask)


def _filter_probes(folds: Sequence[Fold], sample_mask: np.ndarray) -> list[Fold]:
    """Return `folds` with only the probes in `sample_mask` (samples,), dropping folds that become empty."""
    filtered_folds = (Fold(fold.enrolled, fold.probes[sample_mask[fold.probes]]) for fold in folds)
    return [fold for fold in filtered_folds if len(fold.probes)]


def _compute_same_session_fraction(samples: Sequence[BiometricSample], folds: Sequence[Fold]) -> float:
    """Return the fraction of probes whose fold enrolls a recording of the same subject and session."""
    labels = [(sample.subject, sample.session) for sample in samples]
    _, session_ids = np.unique(labels, axis=0, return_inverse=True)
    same_session_masks = [np.isin(session_ids[fold.probes], session_ids[fold.enrolled]) for fold in folds]
    return float(np.concatenate(same_session_masks).mean())


def _summarize_scores(matrix: ScoreMatrix) -> dict[str, Any]:
    return {
        "rank1": matrix.rank1,
        "rank1_interval": matrix.compute_rank1_interval(),
        "chance": matrix.compute_chance_level(),
        "eer": compute_eer(matrix.compute_det_curve()),
        "eer_interval": matrix.compute_eer_interval(),
        "probes": matrix.probe_count,
    }


def _summarize_cmc_curve(matrix: ScoreMatrix) -> dict[str, Any]:
    accuracies = matrix.compute_cmc_curve()
    chance_levels = [matrix.compute_chance_level(rank) for rank in range(1, len(accuracies) + 1)]
    return {"accuracy": accuracies, "chance": chance_levels}


def _summarize_det_curve(curve: DetCurve) -> dict[str, Any]:
    downsampled = downsample_curve(curve)
    return {
        "true_accepts_at": {rate: compute_true_accept_rate(curve, rate) for rate in FALSE_ACCEPT_RATES},
        "false_accept": downsampled.false_accept_rate,
        "false_reject": downsampled.false_reject_rate,
    }


def _summarize_open_set(matrix: ScoreMatrix, impostor_max_scores: np.ndarray) -> dict[str, Any] | None:
    """Return the open-set error rates, in which a misidentified probe is a false reject; None without impostors."""
    if not len(impostor_max_scores):
        return None
    genuine_scores = np.where(matrix.ranks == 1, matrix.genuine_scores, -np.inf)
    curve = compute_error_rates(genuine_scores, impostor_max_scores)
    return {"strangers": len(impostor_max_scores), **_summarize_det_curve(curve)}


def _summarize_by_duration(
    samples: Sequence[BiometricSample], full_matrix: ScoreMatrix, truncated_matrices: Mapping[int, ScoreMatrix]
) -> list[dict[str, Any]]:
    """Return the accuracy at each truncated duration, then that of the full probes at their median duration."""
    median_duration_s = round(float(np.median([samples[index].duration_s for index in full_matrix.probe_indices])), 1)
    return [
        {
            "seconds": duration_s,
            "rank1": matrix.rank1,
            "rank1_interval": matrix.compute_rank1_interval(),
            "probes": matrix.probe_count,
        }
        for duration_s, matrix in [*truncated_matrices.items(), (median_duration_s, full_matrix)]
    ]


def _summarize_by_stimulus(
    samples: Sequence[BiometricSample], folds: Sequence[Fold], matrix: ScoreMatrix
) -> dict[str, Any]:
    stimuli = np.array([sample.stimulus for sample in samples])
    summaries = {}
    for stimulus in np.unique(stimuli[matrix.probe_indices]).tolist():
        stimulus_mask = stimuli == stimulus
        summary = _summarize_scores(matrix.select(stimulus_mask[matrix.probe_indices]))
        summary["audit"] = compute_confound_accuracies(samples, _filter_probes(folds, stimulus_mask))
        summaries[stimulus] = summary
    return summaries
