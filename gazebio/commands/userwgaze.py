"""Exporting a study in the format of UserWGaze, the paper's data set."""

from pathlib import Path

from gazebio.identity.method import IdentityMethod
from gazebio.identity.paper.matcher import stack_trajectories
from gazebio.identity.settings import PaperRecipe, Policy
from gazebio.io.exporters.userwgaze import write_userwgaze
from gazebio.io.importers.userwgaze import MIN_FRAME_COUNT, USERWGAZE_RATE_HZ
from gazebio.io.outputs import OutputGuard
from gazebio.io.paths import Paths, list_paths
from gazebio.io.results import RecordingResult
from gazebio.study.reader import Reader
from gazebio.study.samples import load_labelled_samples


def export_userwgaze(manifest: Paths, output: str | Path, *, reader: Reader = Reader()) -> list[RecordingResult[None]]:
    """Write the recordings in `manifest` to the UserWGaze table `output`, and return those that were left out."""
    sources = list_paths(manifest)
    output = Path(output)
    with OutputGuard(sources).lock_outputs([output], sources):
        samples, left_out = load_labelled_samples(reader, sources, IdentityMethod(PaperRecipe()), Policy())
        max_time_s = max(sample.time_s[-1] for sample in samples)
        frame_count = max(MIN_FRAME_COUNT, round(max_time_s * USERWGAZE_RATE_HZ) + 1)
        trajectories = stack_trajectories(samples, USERWGAZE_RATE_HZ, frame_count)
        write_userwgaze(output, [sample.recording for sample in samples], trajectories.numpy())
    return left_out
