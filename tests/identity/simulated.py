"""Small studies of simulated viewers, who differ only in their eye-movement statistics."""

from itertools import product
from pathlib import Path

import numpy as np

from gazebio.demo.viewers import FRAME_RATE_HZ, VIEWERS, simulate_gaze
from gazebio.geometry.angles import compute_gaze_vectors
from gazebio.identity.samples import BiometricSample
from gazebio.io.manifest import Recording
from gazebio.io.tables import write_table


def make_sample(gaze_deg, subject="", session="", stimulus="", rate_hz=FRAME_RATE_HZ):
    """Return a sample of the uniformly sampled `gaze_deg` (frames, 2)."""
    name = f"{subject}_{session}_{stimulus}.csv"
    recording = Recording(Path(name), name, subject, session, stimulus)
    time_s = np.arange(len(gaze_deg)) / rate_hz
    gaze_deg = gaze_deg.astype(np.float32)
    return BiometricSample(recording, time_s, gaze_deg, compute_gaze_vectors(gaze_deg).astype(np.float32))


def simulate_samples(sessions="12", stimuli="ab", viewers=tuple(VIEWERS), seconds=12, noise_deg=0.5, seed=0):
    """Return a sample for each viewer, session and stimulus, with blinks as NaN and white noise added."""
    rng = np.random.default_rng(seed)
    samples = []
    for viewer, session, stimulus in product(viewers, sessions, stimuli):
        gaze_deg, lid_closure = simulate_gaze(VIEWERS[viewer], seconds, rng)
        gaze_deg[lid_closure > 0.6] = np.nan
        noisy_gaze_deg = gaze_deg + rng.normal(0, noise_deg, gaze_deg.shape)
        samples.append(make_sample(noisy_gaze_deg, viewer, session, stimulus))
    return samples


def write_study(manifest_path, samples):
    """Write `samples` as `<manifest stem><index>.csv` next to a manifest that lists them, and return its path."""
    manifest_path.parent.mkdir(parents=True, exist_ok=True)
    rows = []
    for index, sample in enumerate(samples):
        name = f"{manifest_path.stem}{index}.csv"
        table = np.column_stack([sample.time_s, sample.gaze_deg])
        np.savetxt(manifest_path.with_name(name), table, "%.4f", ",", header="timestamp,x_deg,y_deg", comments="")
        rows.append({"path": name, "subject": sample.subject, "session": sample.session, "stimulus": sample.stimulus})
    write_table(manifest_path, rows)
    return manifest_path
