"""Held-out NME on WFLW's hard faces, in % of the outer eye corners' distance, after retraining.

    python benchmarks/retraining.py DATA [--only scheme finetune] [--steps 1000]

DATA contains the unpacked wflw/. "scheme" trains its 98-point scheme on 459 faces, from the shipped face model and from
scratch. "finetune" fine-tunes the shipped model on 100 of its faces, using the 68 points common to both schemes.
Each run's final weights are scored, so the held-out faces do not select a checkpoint.
"""

import argparse
import tempfile
import time
from pathlib import Path

import gazebio
from gazebio.models.scheme import WFLW_98, WFLW_INDICES_OF_68

FACE_COUNT = 612
FINETUNE_VALIDATION_FRACTION = 511.5 / FACE_COUNT  # leaves 100 training faces


def build_scheme_runs(step_count: int) -> dict[str, list[str]]:
    """Return the overrides of each run on the 98 points, by description."""
    # Only the corners are given, as a user would give them, so that mirror pairs and head points are inferred.
    overrides = [
        f"data.scheme={{corners: {list(WFLW_98.corners)}}}",
        "data.sources.faces.validate=0.25",
        f"trainer.max_steps={step_count}",
    ]
    return {
        "98 points, from the shipped model": [*overrides, "finetune=shipped"],
        "98 points, from scratch": overrides,
    }


def build_finetune_runs() -> dict[str, list[str]]:
    """Return the overrides of each run on the 68 common points, by description."""
    indices_68 = [
        WFLW_INDICES_OF_68.index(index) if index in WFLW_INDICES_OF_68 else -1 for index in range(len(WFLW_98))
    ]
    overrides = [
        "finetune=shipped",
        f"data.sources.faces.points={indices_68}",
        f"data.sources.faces.validate={FINETUNE_VALIDATION_FRACTION}",
    ]
    return {
        "68 points, shipped": [*overrides, "trainer.max_steps=0"],
        "68 points, tuned on 100 faces": overrides,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=["scheme", "finetune"], default=["scheme", "finetune"])
    parser.add_argument("--steps", type=int, default=1000, help="the steps of each run on the 98 points")
    args = parser.parse_args()

    runs_by_group = {"scheme": build_scheme_runs(args.steps), "finetune": build_finetune_runs()}
    common_overrides = [
        "experiment=face",
        f"data.root={args.data / 'wflw'}",
        "data.sources.faces.format=coco",
        "logger=csv",
        "trainer.val_check_interval=100000",
    ]
    for group in args.only:
        for description, overrides in runs_by_group[group].items():
            with tempfile.TemporaryDirectory() as run_directory:
                start_s = time.perf_counter()
                result = gazebio.train(*common_overrides, *overrides, folder=run_directory)
                elapsed_s = time.perf_counter() - start_s
            print(f"{description}: error {result.error:.2f} after {result.steps} steps, {elapsed_s:.0f} s")


if __name__ == "__main__":
    main()
