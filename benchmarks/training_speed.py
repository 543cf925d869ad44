"""Training throughput beside a bare forward and backward loop, and the fraction of a step spent on data.

    python benchmarks/training_speed.py DATA [--only face] [--steps 200] [key=value ...]

DATA contains the unpacked wider/, 300w/ and syntheseyes/. Overrides such as `trainer.accelerator=cpu` or
`data.workers=4` apply to each run. The images are cached before timing starts, as they are for most of a real run.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import pytorch_lightning as pl
import torch

from gazebio.config.settings import compose_training_config
from gazebio.training.data.image_augmentation import augment_crops
from gazebio.training.instantiation import instantiate_config
from gazebio.training.modules.initialization import build_module
from gazebio.training.trainer import build_trainer

DATASET_BY_EXPERIMENT = {"detector": "wider", "face": "300w", "eye": "syntheseyes"}
WARMUP_STEPS = 10
LOSS_WINDOW_STEPS = 5


class StepTimer(pl.Callback):
    """Times the training steps and then, with the model still on its device, the stages of a step."""

    def __init__(self, clock: Callable[[], float], step_count: int) -> None:
        self.clock = clock
        self.step_count = step_count
        self.durations_s: dict[str, float] = {}  # per step
        self.losses: list[torch.Tensor] = []

    def on_train_batch_end(self, trainer: pl.Trainer, _: object, outputs: dict, *__: object) -> None:
        self.losses.append(outputs["loss"])
        if trainer.global_step == WARMUP_STEPS:
            dataset = trainer.train_dataloader.dataset
            for sample in dataset.samples:
                dataset.image_cache[sample.image_path]  # fills the cache
            self.start_s = self.read_clock()

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.durations_s["step"] = (self.read_clock() - self.start_s) / self.step_count
        dataset = trainer.train_dataloader.dataset
        batch = trainer.strategy.batch_to_device(dataset[0])

        def run_forward_backward() -> None:
            module.zero_grad()
            with trainer.precision_plugin.forward_context():
                loss = sum(module.compute_losses(batch["crops"].float(), batch).values())
            loss.backward()

        self.durations_s["load"] = self.time_calls(lambda: dataset[0])
        self.durations_s["augment"] = self.time_calls(lambda: augment_crops(batch["crops"], module.augmentation))
        self.durations_s["bare"] = self.time_calls(run_forward_backward)

    def time_calls(self, function: Callable[[], object]) -> float:
        """Return the mean duration of `step_count` calls of `function`, in seconds."""
        start_s = self.read_clock()
        for _ in range(self.step_count):
            function()
        return (self.read_clock() - start_s) / self.step_count

    def read_clock(self) -> float:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return self.clock()


def measure_training(
    experiment: str, overrides: list[str], step_count: int, clock: Callable[[], float]
) -> tuple[float, float]:
    """Print the throughput of `experiment`, and return the mean loss of its first and of its last steps."""
    config = compose_training_config(
        [
            f"experiment={experiment}",
            "trainer.enable_checkpointing=false",
            f"trainer.max_steps={WARMUP_STEPS + step_count}",
            "trainer.limit_val_batches=0",
            *overrides,
        ]
    )
    timer = StepTimer(clock, step_count)
    trainer = build_trainer(config, Path())
    trainer.callbacks.append(timer)
    datamodule = instantiate_config(config["data"], "data")
    datamodule.prepare_data()
    trainer.fit(build_module(config, datamodule), datamodule=datamodule)

    durations_s = timer.durations_s
    step_s = durations_s["step"]
    batch_size = config["data"]["batch_size"]
    print(
        f"{experiment} on {trainer.strategy.root_device}, {trainer.precision}: {batch_size / step_s:.0f} images/s, "
        f"bare {batch_size / durations_s['bare']:.0f}; loading takes {durations_s['load'] / step_s:.0%} of a step "
        f"and augmentation {durations_s['augment'] / step_s:.0%}"
    )
    losses = torch.stack(timer.losses)
    return float(losses[:LOSS_WINDOW_STEPS].mean()), float(losses[-LOSS_WINDOW_STEPS:].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--only", choices=DATASET_BY_EXPERIMENT, action="append")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with OMP_NUM_THREADS=1")
    args = parser.parse_intermixed_args()
    clock = time.process_time if args.cpu_time else time.perf_counter
    for experiment in args.only or DATASET_BY_EXPERIMENT:
        root = args.data / DATASET_BY_EXPERIMENT[experiment]
        measure_training(experiment, [f"data.root={root}", *args.overrides], args.steps, clock)


if __name__ == "__main__":
    main()
