"""Detection of repeated frames in real videos that are padded or frozen, and then compressed.

python benchmarks/repeats.py VIDEOS
"""

import argparse
import tempfile
from itertools import islice, product
from pathlib import Path

import av
import numpy as np

from gazebio import track_video
from gazebio.io.video import read_frames

RATE_HZ = 30
FRAME_COUNT = 180
VIDEOS = {"moving": "glasses_blinks.mp4", "still": "pursuit_horizontal.mp4"}
ENCODINGS = ({"crf": "18", "preset": "ultrafast"}, {"crf": "23", "preset": "veryfast"})
_FRAMES = np.arange(FRAME_COUNT)
#: The source frame of each output frame.
SOURCE_INDICES = {
    "unchanged": _FRAMES,
    "10 Hz": _FRAMES // 3 * 3,
    "15 Hz": _FRAMES // 2 * 2,
    "frozen": np.where((_FRAMES > 45) & (_FRAMES <= 135), 45, _FRAMES),
}


def encode_video(path: Path, images: list[np.ndarray], options: dict[str, str]) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", RATE_HZ, options=options)
        stream.codec_context.height, stream.codec_context.width = images[0].shape
        stream.codec_context.thread_count = 1
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="gray")))
        container.mux(stream.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", type=Path)
    args = parser.parse_args()
    for viewer, file_name in VIDEOS.items():
        images = [frame.luma.copy() for frame in islice(read_frames(args.videos / file_name), FRAME_COUNT)]
        for options, (name, indices) in product(ENCODINGS, SOURCE_INDICES.items()):
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, "video.mp4")
                encode_video(path, [images[index] for index in indices], options)
                detected_mask = track_video(path).columns["repeated"] > 0
            expected_mask = np.diff(indices, prepend=-1) == 0
            print(
                f"{viewer:6} CRF {options['crf']} {name:9}: {detected_mask[expected_mask].sum()} of "
                f"{expected_mask.sum()} repeated frames found, {detected_mask[~expected_mask].sum()} new frames marked"
            )


if __name__ == "__main__":
    main()
