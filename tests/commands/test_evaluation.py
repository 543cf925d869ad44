import base64
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.signal import savgol_filter
from sklearn.decomposition import PCA
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gazebio import PaperRecipe, Protocol, enroll, evaluate, identify
from gazebio.errors import InputError
from gazebio.identity.evaluation.audit import CONFOUNDS, summarize_audit
from gazebio.identity.evaluation.metrics import ScoreMatrix
from tests.identity.simulated import make_sample, simulate_samples, write_study

MARKUP = "<script>$a^$&名"


def simulate_identical_subjects(add_confound=None, sessions="12", stimuli="ab", subject_count=6):
    """Return samples of subjects with one gaze model, after `add_confound(gaze_deg, subject_index, session)`."""
    samples = []
    for subject_index in range(subject_count):
        for sample in simulate_samples(sessions, stimuli, ["skimmer"], seconds=4, seed=subject_index):
            gaze_deg = np.nan_to_num(sample.gaze_deg - np.nanmean(sample.gaze_deg, 0)) / 4
            if add_confound:
                gaze_deg = add_confound(gaze_deg, subject_index, int(sample.session))
            samples.append(make_sample(gaze_deg, f"p{subject_index}", sample.session, sample.stimulus))
    return samples


def drop_frames(gaze_deg, subject_index, _):
    gaze_deg[10 : 10 + 2**subject_index] = np.nan
    return gaze_deg


def add_noise(gaze_deg, subject_index, _):
    rng = np.random.default_rng(int(1e4 * abs(gaze_deg[0, 0])))
    return gaze_deg + rng.normal(0, 0.1 * 2.5**subject_index, gaze_deg.shape)


def compute_paper_metrics(directory, samples):
    return evaluate(write_study(directory / "s.csv", samples), None, "paper", experiments=False).metrics


def test_scores_match_those_of_enroll_and_identify(tmp_path):
    samples = simulate_samples("12", "a", seconds=6)
    result = evaluate(write_study(tmp_path / "all.csv", samples), None, "default", Protocol("split", enroll=1))
    enroll(write_study(tmp_path / "first.csv", samples[::2]), tmp_path / "gallery")
    matches = identify(write_study(tmp_path / "second.csv", samples[1::2]), tmp_path / "gallery")

    assert [row["score"] for row in result.probes] == pytest.approx([match.score for match in matches], abs=1e-3)
    assert result.rank1 == np.mean([match.match == match.recording.subject for match in matches])
    scores = {(row["subject"], row["against"]): row["score"] for row in result.scores}
    expected_scores = {
        (match.recording.subject, candidate): score for match in matches for candidate, score in match.candidates
    }
    assert scores == pytest.approx(expected_scores, abs=1e-3)
    assert all((row["kind"] == "genuine") == (row["subject"] == row["against"]) for row in result.scores)
    assert [row["seconds"] for row in result.metrics["seconds_watched"]] == [2, 5, 6]
    assert result.metrics["chance"] == 0.2
    assert not result.metrics["one_sitting"]


@pytest.mark.parametrize(
    ("confound", "add_confound"),
    [
        ("mean_gaze", lambda gaze_deg, subject_index, _: gaze_deg + 5 * subject_index),
        ("length", lambda gaze_deg, subject_index, _: gaze_deg[: 70 + 10 * subject_index]),
        ("lost_frames", drop_frames),
        ("noise", add_noise),
    ],
)
def test_audit_detects_only_the_injected_confound(tmp_path, confound, add_confound):
    metrics = compute_paper_metrics(tmp_path, simulate_identical_subjects(add_confound))
    assert [key for key in CONFOUNDS if metrics["audit"][key]["above_chance"]] == [confound]
    assert "does not show" in metrics["conclusion"]


def test_audit_detects_head_pose(tmp_path):
    samples = simulate_identical_subjects()
    manifest = write_study(tmp_path / "s.csv", samples)
    for index, sample in enumerate(samples[:-1]):  # the last track has no pose
        path = tmp_path / f"s{index}.csv"
        header, *rows = path.read_text().splitlines()
        distance_mm = 600 + 10 * int(sample.subject[1])
        header += ",pose_Tx,pose_Ty,pose_Tz,pose_Rx,pose_Ry,pose_Rz"
        path.write_text("\n".join([header, *(f"{row},0,0,{distance_mm},0,0,0" for row in rows)]))
    assert evaluate(manifest, None, "paper", experiments=False).metrics["audit"]["head_pose"]["rank1"] == 1


def test_audit_detects_timestamp_jitter(tmp_path):
    jitter_s = 0.002 * (np.arange(120) % 2)
    samples = [
        replace(sample, time_s=sample.time_s + int(sample.subject[1]) * jitter_s)
        for sample in simulate_identical_subjects()
    ]
    assert compute_paper_metrics(tmp_path, samples)["audit"]["frame_timing"]["rank1"] == 1


def test_accuracy_from_camera_noise_vanishes_when_noise_is_equalized(tmp_path):
    metrics = evaluate(write_study(tmp_path / "s.csv", simulate_identical_subjects(add_noise))).metrics
    assert metrics["rank1"] > 0.6
    assert not metrics["audit"]["made_alike"]["above_chance"]


def test_conclusion_makes_no_causal_claim_and_reports_a_failed_control():
    perfect_scores = ScoreMatrix(np.arange(20), np.arange(20), np.eye(20))
    findings = {
        "made_alike": {"rank1": 1, "above_chance": True},
        "shuffled_labels": {"rank1": 0.3, "above_chance": False},
    }
    conclusion = summarize_audit(findings, perfect_scores)
    assert "others may" in conclusion and "control" not in conclusion
    findings["shuffled_labels"]["above_chance"] = True
    assert summarize_audit(findings, perfect_scores).startswith("The control failed: shuffled labels reach 30%")


def test_conclusion_at_chance_reports_no_loss_from_equalization(tmp_path):
    metrics = compute_paper_metrics(tmp_path, simulate_identical_subjects())
    assert "not distinguishable from chance" in metrics["conclusion"]
    assert "no clear gain" in metrics["audit"]["made_alike"]["meaning"]


def test_session_offset_inflates_only_leave_one_out(tmp_path):
    offsets_deg = np.random.default_rng(0).uniform(-30, 30, (6, 3, 2))
    samples = simulate_identical_subjects(lambda gaze_deg, index, session: gaze_deg + offsets_deg[index, session])
    manifest = write_study(tmp_path / "s.csv", samples)
    recipe = PaperRecipe(components=2)
    cross_session = evaluate(manifest, None, recipe, Protocol("session"), experiments=False)
    leave_one_out = evaluate(manifest, None, recipe, Protocol("leave_one_out"), experiments=False)
    assert cross_session.rank1 < 0.5
    assert leave_one_out.rank1 > 0.9
    assert "own session" in leave_one_out.metrics["warnings"][0]


def test_single_session_and_duplicate_are_reported(tmp_path):
    samples = simulate_samples("1", seconds=3)
    metrics = compute_paper_metrics(tmp_path, [*samples, samples[0]])
    assert metrics["one_sitting"] and "single session" in metrics["warnings"][0]
    assert metrics["probes"] == 10
    [duplicate] = metrics["duplicates"]
    assert duplicate["recording"].startswith("s10.csv") and duplicate["repeats"].startswith("s0.csv")


def test_study_with_one_recording_per_subject_is_rejected(tmp_path):
    with pytest.raises(InputError, match="recorded twice"):
        evaluate(write_study(tmp_path / "s.csv", simulate_samples("1", "a", seconds=3)))


@pytest.mark.parametrize("fit", ["fold", "all"])
def test_paper_accuracy_matches_scikit_learn_leave_one_out(tmp_path, fit):
    samples = simulate_identical_subjects(lambda gaze_deg, index, _: gaze_deg + index, "123", "a", subject_count=4)
    manifest = write_study(tmp_path / "s.csv", samples)
    result = evaluate(manifest, None, PaperRecipe(alpha=0), Protocol("leave_one_out", fit=fit))
    [paper] = result.metrics["paper"]

    trajectories = np.array([sample.right_eye.T for sample in samples], float)
    features = savgol_filter(trajectories, 11, 3).reshape(len(samples), -1)
    labels = [sample.subject for sample in samples]

    def compute_accuracy(components, *scaler):
        steps = [*scaler, KNeighborsClassifier(1)]
        if fit == "fold":
            return cross_val_score(make_pipeline(PCA(components), *steps), features, labels, cv=LeaveOneOut()).mean()
        projected = PCA(components).fit_transform(features)
        return cross_val_score(make_pipeline(*steps), projected, labels, cv=LeaveOneOut()).mean()

    assert result.rank1 == paper["a_priori"]["knn"] == pytest.approx(compute_accuracy(0.95, StandardScaler()))
    component_count = paper["accuracy"]["components"][1]
    assert paper["accuracy"]["knn"][1] == pytest.approx(compute_accuracy(component_count, StandardScaler()))
    assert paper["rank1_counts"][2] == pytest.approx(len(samples) * compute_accuracy(3))
    assert paper["audit"] == {key: result.metrics["audit"][key]["rank1"] for key in paper["audit"]} != {}
    assert sum(paper["a_priori"]["ranks"]) == len(samples)
    assert result.metrics["optimistic"] == (fit == "all")


def test_report_is_self_contained_and_escapes_labels(tmp_path):
    samples = []
    for sample in simulate_samples("12", "a", ["darter", "skimmer", "climber"], seconds=3):
        recording = replace(sample.recording, subject=sample.subject[:2] + MARKUP, stimulus=sample.stimulus + MARKUP)
        samples.append(replace(sample, recording=recording))
    result = evaluate(write_study(tmp_path / "s.csv", samples), tmp_path / "out", "paper")

    html = (tmp_path / "out" / "report.html").read_text()
    assert "<script" not in html and "&lt;script&gt;" in html
    assert not re.search('(src|href)="(?!data:)', html)
    figures = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall('base64,(.*?)"', html)]
    assert len(figures) == len(list((tmp_path / "out" / "figures").glob("*.pdf"))) == 15
    assert any("da" + MARKUP in figure.itertext() for figure in figures)
    assert json.loads((tmp_path / "out" / "metrics.json").read_text()) == result.metrics


@pytest.mark.parametrize("name", ["roc.pdf", "paper_accuracy.svg"])
def test_figure_without_provenance_is_neither_replaced_nor_deleted(tmp_path, name):
    figure = tmp_path / "figures" / name
    figure.parent.mkdir()
    figure.write_text("user data")
    with pytest.raises(InputError, match=f"{name} already exists"):
        evaluate(write_study(tmp_path / "s.csv", simulate_samples("12", "a", seconds=3)), tmp_path)
    assert figure.read_text() == "user data"
