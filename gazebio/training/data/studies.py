"""Loading a study for training an identity model."""

from gazebio.errors import InputError
from gazebio.identity.duplicates import find_duplicates
from gazebio.identity.method import IdentityMethod
from gazebio.identity.samples import BiometricSample, group_by_subject
from gazebio.identity.settings import DefaultRecipe, Policy
from gazebio.study.reader import Reader
from gazebio.study.samples import load_labelled_samples
from gazebio.tracking.settings import TrackingSettings


def load_training_study(root: str, tracking: TrackingSettings) -> list[BiometricSample]:
    """Return the usable recordings of the study at `root`, without duplicates.

    Raises `InputError` if a recording cannot be read, or if fewer than two subjects remain.
    """
    reader = Reader(tracking, progress=True)
    samples, excluded_results = load_labelled_samples(reader, root, IdentityMethod(DefaultRecipe()), Policy())
    for result in excluded_results:
        if result.failed:
            raise InputError(result.error)

    duplicate_indices = find_duplicates(samples)
    samples = [sample for index, sample in enumerate(samples) if index not in duplicate_indices]
    subject_count = len(group_by_subject(samples))
    if subject_count < 2:
        raise InputError(f"{root}: training requires usable recordings of at least 2 subjects; found {subject_count}.")
    return samples
