"""Write the training set of the shipped identity encoder, as tracks and one manifest per dataset.

    python -m benchmarks.identity_data DATA OUTPUT_DIRECTORY

DATA contains tracks/{paired,webgazer,gazecom_natural}.parquet. Test subjects are excluded.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from gazebio.identity.samples import MIN_RATE_HZ
from gazebio.io.tables import write_table

type ManifestRows = list[dict[str, Any]]

#: The sampling rate of the tables that have no timestamp column.
DEFAULT_RATE_HZ = 30
#: This subject code also occurs in GazeCom's repeated viewings, which are a test set.
EXCLUDED_SUBJECTS = {"K1B"}


def write_tracks(table_path: Path, output_directory: Path, noise_deg: float = 0) -> ManifestRows:
    """Write a track with added white noise for each recording and device of a long table; return the manifest rows.

    Recordings below `MIN_RATE_HZ` are skipped.
    """
    table = parquet.read_table(table_path)
    label_names = [name for name in ("subject", "session", "stimulus", "split") if name in table.column_names]
    columns = {name: table[name].to_numpy() for name in table.column_names if name not in (*label_names, "recording")}
    time_s = columns["timestamp"] if "timestamp" in columns else columns["frame"] / DEFAULT_RATE_HZ
    device_prefixes = [name.removesuffix("x_deg") for name in columns if name.endswith("x_deg")]
    indexed_labels = table.select(label_names).append_column("index", [np.arange(len(table))])
    recordings = indexed_labels.group_by(label_names, use_threads=False).aggregate([("index", "list")]).to_pylist()

    (output_directory / table_path.stem).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    rows = []
    for labels in recordings:
        indices = np.array(labels.pop("index_list"))
        if np.median(np.diff(time_s[indices])) > 1 / MIN_RATE_HZ:
            continue
        for prefix in device_prefixes:
            track = {"timestamp": time_s[indices]}
            for name in ("x_deg", "y_deg"):
                track[name] = columns[prefix + name][indices] + rng.normal(0, noise_deg, len(indices))
            path = f"{table_path.stem}/{len(rows)}.parquet"
            parquet.write_table(pa.table(track), output_directory / path)
            rows.append({"path": path, **labels, "device": prefix.rstrip("_")})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output_directory", type=Path)
    args = parser.parse_args()
    for dataset in ("paired", "webgazer", "gazecom_natural"):
        training_rows = []
        for row in write_tracks(args.data / "tracks" / f"{dataset}.parquet", args.output_directory):
            if row.get("split") == "test" or row["subject"] in EXCLUDED_SUBJECTS:
                (args.output_directory / row["path"]).unlink()
            else:
                training_rows.append(row)
        write_table(args.output_directory / f"{dataset}.csv", training_rows)


if __name__ == "__main__":
    main()
