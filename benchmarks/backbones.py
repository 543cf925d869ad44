"""Held-out accuracy and training speed of a face model on WFLW's 98 points, by backbone and optimizer.

    python benchmarks/backbones.py DATA RUNS [--only resnet18 adamw muon] [--steps 150]

DATA contains the unpacked wflw/, of which a quarter is held out. Each run is written to RUNS/NAME, and its final
weights are scored, so the held-out faces select nothing. "resnet18" downloads timm's ImageNet weights.
"""

import argparse
import time
from pathlib import Path

from pytorch_lightning import Callback

import gazebio

ADAMW = ["optimizer=adamw", "scheduler=cosine"]
RUN_OVERRIDES = {
    "resnet18": ["backbone=timm", "backbone.name=resnet18.a1_in1k", "backbone.pretrained=true", *ADAMW],
    "adamw": ADAMW,
    "muon": [],
}


class CpuThroughput(Callback):
    """Prints the training images per CPU second, including their loading and augmentation."""

    def on_train_start(self, trainer, module):
        self.start_s = time.process_time()
        self.image_count = 0

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_index):
        self.image_count += len(batch["crops"])

    def on_train_end(self, trainer, module):
        cpu_s = time.process_time() - self.start_s
        print(f"  {self.image_count / cpu_s:.0f} images per CPU second, {cpu_s:.0f} CPU seconds", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--only", nargs="+", choices=RUN_OVERRIDES, default=list(RUN_OVERRIDES))
    parser.add_argument("--steps", type=int, default=150)
    args = parser.parse_args()

    data_overrides = [
        "experiment=face",
        f"data.root={args.data / 'wflw'}",
        "data.scheme=wflw98",
        "data.sources.faces.format=coco",
        "data.sources.faces.validate=0.25",
    ]
    training_overrides = [
        "data.batch_size=16",
        "trainer.enable_checkpointing=false",
        "logger=csv",
        f"trainer.max_steps={args.steps}",
        "trainer.val_check_interval=100000",
        "callbacks.throughput._target_=__main__.CpuThroughput",
    ]
    for name in args.only:
        print(name, flush=True)
        result = gazebio.train(*data_overrides, *training_overrides, *RUN_OVERRIDES[name], folder=args.runs / name)
        scores = gazebio.test_model(*data_overrides, "split=validation", f"weights.face={result.weights}")
        print(f"  {len(scores.samples)} held-out faces, {result.weights.stat().st_size / 2**20:.1f} MiB of weights")
        for metric, value in scores.metrics.items():
            print(f"  {metric}: {value:.4g}", flush=True)


if __name__ == "__main__":
    main()
