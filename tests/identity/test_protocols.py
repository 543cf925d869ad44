from itertools import product

import numpy as np
import pytest

from gazebio.errors import InputError
from gazebio.identity.evaluation.protocols import make_folds, resolve_protocol
from gazebio.identity.settings import Protocol
from tests.identity.simulated import make_sample


def make_study(sessions="123", stimuli="ab", subjects="xyz"):
    return [make_sample(np.zeros((2, 2)), *labels) for labels in product(subjects, sessions, stimuli)]


def has_label_overlap(samples, folds, *label_names):
    """Return whether any probe equals an enrolled sample of its fold in all of `label_names`."""
    keys = [tuple(getattr(sample, name) for name in label_names) for sample in samples]
    return any({keys[index] for index in fold.probes} & {keys[index] for index in fold.enrolled} for fold in folds)


@pytest.mark.parametrize(
    ("protocol", "fold_count", "sessions_overlap", "stimuli_overlap"),
    [
        (Protocol(), 3, False, True),
        (Protocol(per_stimulus=True), 6, False, True),
        (Protocol("leave_one_out"), 18, True, True),
        (Protocol("stimulus"), 6, False, False),
        (Protocol("stimulus", mix_sittings=True), 2, True, False),
    ],
)
def test_each_recording_is_probed_once_and_held_out(protocol, fold_count, sessions_overlap, stimuli_overlap):
    samples = make_study()
    folds = make_folds(protocol, samples)
    assert len(folds) == fold_count
    assert sorted(np.concatenate([fold.probes for fold in folds])) == list(range(18))
    assert not has_label_overlap(samples, folds, "subject", "session", "stimulus")
    assert has_label_overlap(samples, folds, "subject", "session") == sessions_overlap
    assert has_label_overlap(samples, folds, "stimulus") == stimuli_overlap


def test_many_session_labels_are_grouped_by_position():
    samples = []
    for index in range(15):
        samples += make_study([f"day {2 * index}", f"day {2 * index + 1}"], "a", [str(index)])
    folds = make_folds(Protocol(), samples)
    assert len(folds) == 2
    assert not has_label_overlap(samples, folds, "subject", "session")


def test_split_protocol_selects_sessions():
    samples = make_study()
    [fold] = make_folds(Protocol("split", enroll=1, probe=("3",)), samples)
    assert {samples[index].session for index in fold.enrolled} == {"1"}
    assert {samples[index].session for index in fold.probes} == {"3"}


@pytest.mark.parametrize(
    ("protocol", "samples", "message"),
    [
        (Protocol("split"), make_study(), "requires the session values"),
        (Protocol("split", enroll=(1, 2), probe=2), make_study(), '"2" is in both protocol.enroll and protocol.probe'),
        (Protocol("split", enroll=4), make_study(), 'session "4"'),
        (Protocol("split", column="sesion"), make_study(), 'mean "session"'),
        (Protocol("stimulus", per_stimulus=True), make_study(), "per_stimulus"),
        (Protocol(), make_study(["1", "2", ""]), "`session` is empty"),
    ],
)
def test_invalid_protocol_raises(protocol, samples, message):
    with pytest.raises(InputError, match=message):
        make_folds(protocol, samples)


def test_single_session_falls_back_to_strictest_applicable_protocol():
    assert resolve_protocol(Protocol(), make_study("1")).name == "stimulus"
    assert resolve_protocol(Protocol(), make_study([""], "aa")).name == "leave_one_out"
