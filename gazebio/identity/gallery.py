"""The gallery: enrolled samples, the matcher fitted to them, and its threshold calibration."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gazebio.errors import InputError, suggest_choice
from gazebio.identity.method import IdentityMethod, Matcher
from gazebio.identity.paper.matcher import TrajectoryProjection
from gazebio.identity.samples import BiometricSample, group_by_subject
from gazebio.identity.settings import RECIPES, PaperRecipe, Policy, Recipe
from gazebio.identity.threshold import ThresholdCalibration
from gazebio.identity.trained_encoder import TrainedEncoder
from gazebio.io.files import lock_path
from gazebio.io.labels import normalize_label
from gazebio.io.manifest import Recording
from gazebio.io.migrations import migrate_gallery_settings
from gazebio.io.tensors import load_tensors, save_tensors
from gazebio.targets import select_named_target
from gazebio.threads import limit_threads

FORMAT_VERSION = 2
#: The stored tensor name of each field of `ThresholdCalibration`.
CALIBRATION_TENSOR_NAMES = {
    "impostor_max_scores": "rehearsal.best",
    "impostor_scores": "rehearsal.claims",
    "genuine_scores": "rehearsal.own",
}


@dataclass(frozen=True)
class Gallery:
    """The enrolled subjects. All fitted state derives from `samples` and `method`, so refitting erases a subject."""

    method: IdentityMethod
    policy: Policy
    samples: Sequence[BiometricSample]
    #: None if no subject is enrolled.
    matcher: Matcher | None
    calibration: ThresholdCalibration

    @classmethod
    def fit(cls, method: IdentityMethod, policy: Policy, samples: Sequence[BiometricSample]) -> Self:
        """Enroll `samples`. The result does not depend on their order."""
        ordered = sorted(
            samples, key=lambda sample: (sample.subject, sample.session, sample.stimulus, sample.fingerprint)
        )
        samples = [
            replace(sample, recording=_make_pathless_recording(sample.subject, sample.session, sample.stimulus))
            for sample in ordered
        ]
        with limit_threads():
            matcher = method.fit(samples) if samples else None
        return cls(method, policy, samples, matcher, ThresholdCalibration.fit(method, samples))

    @property
    def subjects(self) -> list[str]:
        """The sorted labels of the enrolled subjects."""
        return self.matcher.subjects if self.matcher else []

    def people(self) -> list[dict[str, Any]]:
        """Return a row for each subject with the numbers of recordings, sessions and stimuli, and seconds of gaze."""
        return [
            {
                "subject": subject,
                "recordings": len(samples),
                "sessions": len({sample.session for sample in samples}),
                "stimuli": len({sample.stimulus for sample in samples}),
                "gaze_s": round(sum(sample.gaze_s for sample in samples), 1),
            }
            for subject, samples in group_by_subject(self.samples).items()
        ]

    def compute_threshold(self, false_accept_rate: float, *, verification: bool = False) -> float:
        """Return the score that a best match must exceed, or with `verification`, that a claimed identity must."""
        return self.calibration.compute_threshold(self.matcher, false_accept_rate, verification=verification)

    def require_subject(self, subject: str) -> str:
        """Return the gallery's spelling of `subject`, or raise InputError if that subject is not enrolled."""
        for enrolled_subject in self.subjects:
            if normalize_label(enrolled_subject) == normalize_label(subject):
                return enrolled_subject
        hint = suggest_choice(subject, self.subjects) if self.subjects else "The gallery is empty."
        raise InputError(f'Subject "{subject}" is not in the gallery. {hint[:300]}')

    def remove_subjects(self, subjects: Collection[str]) -> Self:
        """Return the gallery refitted without `subjects`. A model that was trained on any of them is discarded."""
        training_keys = set(map(normalize_label, self.method.get_provenance("subjects")))
        for subject in subjects:
            if normalize_label(subject) not in training_keys:
                self.require_subject(subject)
        removed_keys = set(map(normalize_label, subjects))
        method = self.method
        if removed_keys & training_keys:
            method = IdentityMethod.from_recipe(replace(method.recipe, weights=None))
        remaining = [sample for sample in self.samples if normalize_label(sample.subject) not in removed_keys]
        return self.fit(method, self.policy, remaining)

    def save(self, path: Path) -> None:
        """Write the gallery atomically, with owner-only permissions."""
        recipe = self.method.recipe
        fitted = self.matcher or self.method.model
        fitted_tensors, fitted_settings = fitted.get_state() if fitted else ({}, {})
        arrays = {name: getattr(self.calibration, field) for field, name in CALIBRATION_TENSOR_NAMES.items()}
        arrays |= _concatenate_samples(recipe, self.samples)
        tensors = fitted_tensors | {name: torch.from_numpy(array) for name, array in arrays.items()}

        # The model itself is stored, and the directories of its path could contain personal names.
        weights_name = recipe.weights and Path(recipe.weights).name
        settings = {
            "format": FORMAT_VERSION,
            "recipe": asdict(recipe) | {"weights": weights_name},
            "policy": asdict(self.policy),
            "fitted": fitted_settings,
            "recordings": [_describe_sample(sample) for sample in self.samples],
        }
        # Replacing a symbolic link instead of its target would leave removed subjects in the target.
        target_path = path.resolve()
        with lock_path(target_path):
            save_tensors(target_path, "gallery", tensors, settings, private=True)

    @classmethod
    def load(cls, path: str | Path, head: str | None = None) -> Self:
        """Load a gallery file. An earlier format version is migrated in memory, and the file is not modified.

        If the gallery was enrolled with a user's head, `head` must name that class again, as MODULE.CLASS.
        """
        tensors, settings = load_tensors(Path(path), "gallery")
        try:
            settings = migrate_gallery_settings(settings)
            if settings["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{path}: format version {settings['format']} is newer than this gazebio supports "
                    f"({FORMAT_VERSION}); upgrade gazebio."
                )
            recipe_settings = _authorize_head(settings["recipe"], head, path)
            return cls._restore(tensors, settings | {"recipe": recipe_settings})
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError, IndexError, RuntimeError) as error:
            raise InputError(f"{path}: the gallery file is damaged; restore a backup, or enroll again.") from error

    @classmethod
    def _restore(cls, tensors: Mapping[str, Tensor], settings: Mapping[str, Any]) -> Self:
        recipe = RECIPES[settings["recipe"]["name"]](**settings["recipe"])
        policy = Policy(**settings["policy"])
        samples = _split_samples(recipe, tensors, settings["recordings"])
        fitted_settings = settings["fitted"]
        requires_refit = settings.get("requires_refit", False)

        if isinstance(recipe, PaperRecipe):
            projection = TrajectoryProjection.restore(tensors, fitted_settings) if recipe.weights else None
            method = IdentityMethod(recipe, projection)
        elif requires_refit:
            method = IdentityMethod.from_recipe(recipe)
        else:
            method = IdentityMethod(recipe, encoder=TrainedEncoder.restore(tensors, fitted_settings))
        if requires_refit:
            return cls.fit(method, policy, samples)

        scores = {field: tensors[name].numpy() for field, name in CALIBRATION_TENSOR_NAMES.items()}
        matcher = method.restore(samples, tensors, fitted_settings) if samples else None
        return cls(method, policy, samples, matcher, ThresholdCalibration(**scores))


def _authorize_head(recipe_settings: dict[str, Any], user_target: str | None, path: str | Path) -> dict[str, Any]:
    """Return the stored `recipe_settings`, with `user_target` in place of any class that they name."""
    head = recipe_settings.get("head")
    if not isinstance(head, dict):
        return recipe_settings
    target = select_named_target(head["_target_"], [user_target] if user_target else [])
    if target is None:
        raise InputError(
            f"{path}: the head is the class {head['_target_']!r}, and gazebio imports no class that a file names; "
            "if you trust that code, name it yourself with --head MODULE.CLASS, or in Python with head=."
        )
    return recipe_settings | {"head": head | {"_target_": target}}


def _make_pathless_recording(subject: str, session: str, stimulus: str) -> Recording:
    """Return a recording with labels only: a path or extra manifest columns could contain personal data."""
    return Recording(Path(), "an enrolled recording", subject, session, stimulus)


def _describe_sample(sample: BiometricSample) -> dict[str, Any]:
    """Return the stored metadata of `sample`."""
    return {
        "subject": sample.subject,
        "session": sample.session,
        "stimulus": sample.stimulus,
        "frames": len(sample.time_s),
        "tracker": sample.tracker,
    }


def _concatenate_samples(recipe: Recipe, samples: Sequence[BiometricSample]) -> dict[str, np.ndarray]:
    """Return the time series that `recipe` uses, concatenated over `samples` and keyed by stored tensor name."""
    if not samples:
        return {}
    arrays = {
        "time_s": np.concatenate([sample.time_s for sample in samples]),
        "gaze_deg": np.concatenate([sample.gaze_deg for sample in samples]),
    }
    if isinstance(recipe, PaperRecipe):
        arrays["right_eye"] = np.concatenate([sample.right_eye for sample in samples])
    return arrays


def _split_samples(
    recipe: Recipe, tensors: Mapping[str, Tensor], rows: Sequence[Mapping[str, Any]]
) -> list[BiometricSample]:
    """Invert `_concatenate_samples`. `rows` has the result of `_describe_sample` for each sample."""
    if not rows:
        return []

    def split_series(name: str) -> list[np.ndarray]:
        return [part.numpy() for part in tensors[name].split([row["frames"] for row in rows])]

    times_s = split_series("time_s")
    gazes_deg = split_series("gaze_deg")
    right_eyes = split_series("right_eye") if isinstance(recipe, PaperRecipe) else [np.empty((0, 3))] * len(rows)
    samples = []
    for row, time_s, gaze_deg, right_eye in zip(rows, times_s, gazes_deg, right_eyes, strict=True):
        recording = _make_pathless_recording(row["subject"], row["session"], row["stimulus"])
        samples.append(BiometricSample(recording, time_s, gaze_deg, right_eye, tracker=row["tracker"]))
    return samples
