"""Accept rates at the default threshold, over random galleries of BioEye's reading task.

    python -m benchmarks.thresholds DATA [--recipe default paper] [--people 3 5 10 100] [--galleries 40]

Session 1 is enrolled and session 2 is probed. Every session of the subjects outside the gallery is an impostor probe.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gazebio import Gallery, Policy, Reader, TableFormat
from gazebio.identity.method import IdentityMethod
from gazebio.identity.samples import BiometricSample
from gazebio.identity.settings import RECIPES, resolve_recipe
from gazebio.study.samples import load_samples

HEADS = ("knn", "svm")


def load_reading_samples(data_directory: Path) -> list[BiometricSample]:
    results = load_samples(Reader(table=TableFormat(rate_hz=30)), data_directory / "tracks" / "bioeye.parquet")
    return [result.unwrap() for result in results if not result.failed and result.recording.stimulus == "TEX"]


def compute_accept_rates(gallery: Gallery, head: str, samples: Sequence[BiometricSample]) -> tuple[float, float]:
    """Return the false accept rate, and the fraction of genuine probes that are accepted and correctly identified."""
    assert gallery.matcher
    method = replace(gallery.method, recipe=replace(gallery.method.recipe, head=head))
    matcher = method.restore(gallery.samples, *gallery.matcher.get_state())
    probes = [sample for sample in samples if sample.subject not in gallery.subjects or sample.session == "2"]
    scores = matcher.score(probes)
    true_subjects = np.array([probe.subject for probe in probes])
    genuine_mask = np.isin(true_subjects, gallery.subjects)
    accepted_mask = scores.max(1) > gallery.compute_threshold(gallery.policy.false_accept_rate)
    correct_mask = np.array(gallery.subjects)[scores.argmax(1)] == true_subjects
    return accepted_mask[~genuine_mask].mean(), (accepted_mask & correct_mask)[genuine_mask].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--recipe", nargs="+", default=list(RECIPES))
    parser.add_argument("--people", nargs="+", type=int, default=[3, 5, 10, 100], help="subjects per gallery")
    parser.add_argument("--galleries", type=int, default=40)
    args = parser.parse_args()
    samples = load_reading_samples(args.data)
    first_session = [sample for sample in samples if sample.session == "1"]
    rng = np.random.default_rng(0)
    print("| Recipe | Head | Subjects | Mean FAR | Maximum FAR | Detection and identification rate |")
    for recipe in args.recipe:
        method = IdentityMethod.from_recipe(resolve_recipe(recipe))
        for subject_count in args.people:
            rates_by_head: dict[str, list[tuple[float, float]]] = {head: [] for head in HEADS}
            for _ in range(args.galleries):
                indices = rng.permutation(len(first_session))[:subject_count]
                gallery = Gallery.fit(method, Policy(), [first_session[index] for index in indices])
                for head, rates in rates_by_head.items():
                    rates.append(compute_accept_rates(gallery, head, samples))
            for head, rates in rates_by_head.items():
                false_accept_rates, identification_rates = np.transpose(rates)
                statistics = (false_accept_rates.mean(), false_accept_rates.max(), identification_rates.mean())
                cells = [recipe, head, str(subject_count), *(f"{value:.3f}" for value in statistics)]
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
