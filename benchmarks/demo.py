"""The demo's gaze accuracy against its rendered gaze, and its identification accuracy.

python benchmarks/demo.py [--seeds 0 1 2]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from gazebio.commands.demo import read_true_and_tracked_gaze_deg, run_demo


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    for seed in parser.parse_args().seeds:
        with tempfile.TemporaryDirectory() as directory:
            start_s = time.perf_counter()
            result = run_demo(directory, seed=seed)
            duration_s = time.perf_counter() - start_s
            true_deg, tracked_deg = read_true_and_tracked_gaze_deg(Path(directory))
        print(f"seed {seed}: {result.identified} of {len(result.matches)} probes identified, in {duration_s:.0f} s")
        for axis, name in enumerate(("yaw", "pitch")):
            gain, offset_deg = np.polyfit(true_deg[:, axis], tracked_deg[:, axis], 1)
            print(f"  {name}: correlation {result.correlation[axis]:.3f}, gain {gain:.2f}, offset {offset_deg:.1f} deg")


if __name__ == "__main__":
    main()
