import json
import re
import shutil
import socket
import struct
import sys

import pytest
from wandb.proto.wandb_internal_pb2 import Record

import gazebio
from gazebio.cli.main import main
from gazebio.training import LandmarkModule

WANDB_FILE_PATTERN = "wandb/offline-run-*/*.wandb"
FILE_HEADER_BYTES = 7
CHUNK_HEADER = struct.Struct("<IHB")  # checksum, length, type
BLOCK_BYTES = 32768
FINAL_CHUNK_TYPES = (1, 4)  # FULL, LAST


def read_wandb_records(path):
    """Yield the records of an offline wandb run, whose file `path` is in LevelDB's log format."""
    content = path.read_bytes()
    offset = FILE_HEADER_BYTES
    payload = b""
    while offset + CHUNK_HEADER.size <= len(content):
        block_remainder = -offset % BLOCK_BYTES
        if 0 < block_remainder < CHUNK_HEADER.size:
            offset += block_remainder
            continue
        _, length, chunk_type = CHUNK_HEADER.unpack_from(content, offset)
        offset += CHUNK_HEADER.size
        payload += content[offset : offset + length]
        offset += length
        if chunk_type in FINAL_CHUNK_TYPES:
            yield Record.FromString(payload)
            payload = b""


def read_run_record(path):
    return next(record.run for record in read_wandb_records(path) if record.HasField("run"))


@pytest.mark.parametrize("opted_in", [False, True])
def test_wandb_runs_offline_and_logs_personal_data_only_on_opt_in(eye_overrides, tmp_path, opted_in, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "zoes-laptop")
    options = [f"log_{name}={opted_in}" for name in ("faces", "names", "predictions", "weights")]
    length = "trainer.max_steps=2", "trainer.log_every_n_steps=1"
    options.append("data.sources.eyes.validate=[f05]")
    result = gazebio.train(*eye_overrides, "logger=wandb", *options, *length, folder=tmp_path)

    [path] = tmp_path.glob(WANDB_FILE_PATTERN)
    records = list(read_wandb_records(path))
    config = {item.key: json.loads(item.value_json) for record in records for item in record.config.update if item.key}
    metric_names = {item.key or item.nested_key[0] for record in records for item in record.history.item}
    assert config["weights_sha256"] == result.sha256
    assert config["trainer"]["max_steps"] == 2
    assert {"train/points", "train/loss", "train/lr", "val/error"} <= metric_names
    assert ("val/predictions" in metric_names) == opted_in
    assert any(record.HasField("exit") for record in records)

    artifact_files = [entry.path for record in records for entry in record.artifact.manifest.contents]
    assert artifact_files == (["eye.safetensors"] if opted_in else [])
    run = read_run_record(path)
    assert (run.display_name, run.job_type) == (tmp_path.name if opted_in else f"eye-{run.run_id}", "train")

    logged_text = " ".join(map(str, records))
    # The subject is matched as a whole word, because a hash can contain the same three characters.
    assert bool(re.search(r"\bf05\b", logged_text)) == opted_in
    assert any(tmp_path.rglob("*.png")) == opted_in
    assert (str(tmp_path.parent) in logged_text) == opted_in
    for private_text in ("zoes-laptop", sys.executable, "pytest "):
        assert private_text not in logged_text
    assert not [path for path in tmp_path.rglob("*") if not path.is_symlink() and path.stat().st_mode & 0o007]


def test_sweep_has_one_group_and_a_resumed_job_keeps_its_id(eye_overrides, tmp_path, monkeypatch):
    sweep_directory = tmp_path / "zoe"
    overrides = *eye_overrides, "logger=wandb", "trainer.max_steps=1", "seed=0,1"
    command = ["train", *overrides, "-m", "-o", str(sweep_directory)]
    with monkeypatch.context() as patch:
        patch.setattr(LandmarkModule, "training_step", lambda *_: sys.exit(143))
        with pytest.raises(SystemExit):
            main(command)
    [interrupted_path] = sweep_directory.glob(f"0/{WANDB_FILE_PATTERN}")
    interrupted = read_run_record(interrupted_path)
    shutil.rmtree(interrupted_path.parent)
    assert main(command) == 0

    resumed, second = map(read_run_record, sorted(sweep_directory.glob(f"[01]/{WANDB_FILE_PATTERN}")))
    assert interrupted.run_id == resumed.run_id != second.run_id
    assert interrupted.run_group == resumed.run_group == second.run_group
    assert re.fullmatch(r"eye-[0-9a-f]{8}", second.run_group)
    assert second.display_name == f"{second.run_group}-1"
