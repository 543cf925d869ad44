"""Creating a gallery, and adding and removing its subjects."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gazebio.errors import InputError
from gazebio.identity.duplicates import find_duplicates
from gazebio.identity.gallery import Gallery
from gazebio.identity.method import IdentityMethod
from gazebio.identity.samples import BiometricSample
from gazebio.identity.settings import Policy, Recipe, resolve_recipe
from gazebio.io.files import lock_path
from gazebio.io.outputs import OutputGuard
from gazebio.io.paths import Paths
from gazebio.io.results import RecordingResult
from gazebio.study.reader import Reader
from gazebio.study.samples import load_labelled_samples


@dataclass(frozen=True)
class EnrollmentResult:
    """The saved gallery, and a result for each recording that was left out, wholly or in part."""

    gallery: Gallery
    left_out: list[RecordingResult[None]]


def enroll(
    manifest: Paths,
    output: str | Path,
    recipe: Recipe | str = "default",
    *,
    policy: Policy = Policy(),
    reader: Reader = Reader(),
) -> EnrollmentResult:
    """Write a new gallery of the subjects in `manifest`, whose recordings may be videos or tracks, to `output`."""
    output = Path(output)
    method = IdentityMethod.from_recipe(resolve_recipe(recipe))
    guard = OutputGuard(remedy="add to it with `gazebio gallery add`, or choose another output path")
    guard.require_replaceable(output)
    result = _fit_gallery(manifest, reader, method, policy, enrolled=[])
    with lock_path(output):
        guard.require_replaceable(output)  # another process may have written it during the fit
        result.gallery.save(output)
    return result


def add_to_gallery(
    gallery: str | Path, manifest: Paths, *, reader: Reader = Reader(), head: str | None = None
) -> EnrollmentResult:
    """Add the recordings in `manifest` to the file `gallery`. The result equals enrolling all recordings at once.

    `head` is as for `Gallery.load`.
    """
    path = Path(gallery)
    with _lock_gallery(path, head) as current:
        result = _fit_gallery(manifest, reader, current.method, current.policy, current.samples)
        result.gallery.save(path)
    return result


def forget(gallery: str | Path, *subjects: str, head: str | None = None) -> Gallery:
    """Remove `subjects` from the file `gallery` and refit it. Without subjects, this upgrades the file's format.

    `head` is as for `Gallery.load`.
    """
    path = Path(gallery)
    with _lock_gallery(path, head) as current:
        updated = current.remove_subjects(subjects)
        updated.save(path)
    return updated


@contextmanager
def _lock_gallery(path: Path, head: str | None) -> Iterator[Gallery]:
    """Yield the gallery at `path` under its lock, so that concurrent updates neither lose nor restore subjects."""
    if not path.is_file():
        raise InputError(f"{path}: no such gallery file.")
    with lock_path(path.resolve()):
        yield Gallery.load(path, head)


def _fit_gallery(
    manifest: Paths, reader: Reader, method: IdentityMethod, policy: Policy, enrolled: Sequence[BiometricSample]
) -> EnrollmentResult:
    """Fit a gallery to the `enrolled` samples and to those recordings in `manifest` that duplicate no other."""
    new_samples, left_out = load_labelled_samples(reader, manifest, method, policy, enrolled)
    for sample in new_samples:
        if sample.excluded_frame_count:
            warning = f"{sample.exclusion_description} in {sample.title}."
            left_out.append(RecordingResult(sample.recording, warning=warning))

    samples = [*enrolled, *new_samples]
    originals = {index: original for index, original in find_duplicates(samples).items() if index >= len(enrolled)}
    left_out += [_describe_duplicate(samples[index], samples[original]) for index, original in originals.items()]
    distinct_samples = [sample for index, sample in enumerate(samples) if index not in originals]
    return EnrollmentResult(Gallery.fit(method, policy, distinct_samples), left_out)


def _describe_duplicate(duplicate: BiometricSample, original: BiometricSample) -> RecordingResult[None]:
    """Return a warning, or an error if the two samples have different subjects: then a label is wrong."""
    message = f"{duplicate.title}: duplicates {original.title}"
    if duplicate.subject == original.subject:
        return RecordingResult(duplicate.recording, warning=f"{message}.")
    return RecordingResult(duplicate.recording, error=f'{message}, whose subject is "{original.subject}".')
