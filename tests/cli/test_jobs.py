import csv
import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from PIL import Image

from gazebio.cli.arguments import CommandParser
from gazebio.cli.jobs import run_jobs
from gazebio.errors import InputError


@dataclass(frozen=True)
class ParabolaSettings:
    x: float = 0.0
    unused: int = 0


def evaluate_parabola(config, job_directory):
    """A job whose error has its minimum at x=2, and which fails for a negative x."""
    with (job_directory / "pid").open("a") as file:
        print(os.getpid(), file=file)
    if config["x"] < 0:
        raise InputError("x is negative.")
    return {"error": (config["x"] - 2) ** 2, "size": config["x"], "before/size": 1}


def count_attempts(directory):
    """Return how often each job of the sweep has started, by its index."""
    return {int(path.parent.name): len(path.read_text().split()) for path in directory.glob("[0-9]*/pid")}


def interrupt_at(job_index):
    """Return a job function that is interrupted in the job `job_index`."""

    def evaluate(config, job_directory):
        metrics = evaluate_parabola(config, job_directory)
        if job_directory.name == str(job_index):
            raise KeyboardInterrupt
        return metrics

    return evaluate


@pytest.fixture
def skip_plot(monkeypatch):
    monkeypatch.setattr("gazebio.config.sweep.ranking._plot_jobs", lambda *_: None)


def run_sweep(directory, *overrides, maximize=False, job=evaluate_parabola):
    """Return the sweep's exit status and the rows of its sweep.csv."""
    args = CommandParser("test", "", sweeps=True).parse_command_line([*overrides, "-m"])
    exit_status = run_jobs(
        job, args, None, ParabolaSettings, output_directory=directory, metric="error", maximize=maximize
    )
    return exit_status, read_rows(directory)


def read_rows(directory):
    return list(csv.DictReader((directory / "sweep.csv").read_text().splitlines()))


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_grid_is_ranked_and_continues_after_a_failed_job(tmp_path, monkeypatch, capsys, launcher):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    directory = tmp_path / "Zoë"
    exit_status, rows = run_sweep(directory, "x=5,-1,2", f"hydra/launcher={launcher}")
    assert exit_status == 1
    assert list(rows[0]) == ["rank", "error", "x", "size", "before/size", "folder", "failure"]
    assert [list(row.values()) for row in rows] == [
        ["1", "0.0", "2", "2.0", "1.0", str(directory / "2"), ""],
        ["2", "9.0", "5", "5.0", "1.0", str(directory / "0"), ""],
        ["3", "", "-1", "", "", str(directory / "1"), "x is negative."],
    ]
    assert (directory / "best").readlink() == Path("2")
    assert Image.open(directory / "sweep.png").format == "PNG"
    output = capsys.readouterr().out
    assert re.search(r"3 +failed .* x=-1", output)
    assert "size: 2 (before: 1)" in output
    ran_in_this_process = (directory / "0/pid").read_text().strip() == str(os.getpid())
    assert ran_in_this_process == (launcher == "basic")
    with pytest.raises(InputError, match=r'the search space is \["x=5,-1,2"\], not \["x=1,2"\]'):
        run_sweep(directory, "x=1,2")


@pytest.mark.parametrize(("maximize", "expected_x"), [(False, 2), (True, 8)])
@pytest.mark.usefixtures("skip_plot")
def test_optuna_finds_the_optimum_despite_failed_trials(tmp_path, maximize, expected_x):
    sweeper_overrides = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=14", "hydra.sweeper.sampler.seed=1"
    _, rows = run_sweep(tmp_path, "x=interval(-2,8)", *sweeper_overrides, maximize=maximize)
    assert len(rows) == 14
    assert rows[-1]["failure"]
    assert float(rows[0]["x"]) == pytest.approx(expected_x, abs=1.5)
    optuna_summary = (tmp_path / "optimization_results.yaml").read_text()
    assert float(re.search(r"x: (.+)", optuna_summary)[1]) == float(rows[0]["x"])


@pytest.mark.usefixtures("skip_plot")
def test_grid_resumes_only_its_failed_and_unfinished_jobs(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run_sweep(tmp_path, "x=5,-1,4,3,2", job=interrupt_at(3))
    assert (tmp_path / "best").readlink() == Path("2")
    with pytest.raises(InputError, match="unused is 0, not 1"):
        run_sweep(tmp_path, "x=5,-1,4,3,2", "unused=1")

    _, rows = run_sweep(tmp_path, "x=5,-1,4,3,2")

    assert count_attempts(tmp_path) == {0: 1, 1: 2, 2: 1, 3: 2, 4: 1}
    assert [row["x"] for row in rows] == ["2", "3", "4", "5", "-1"]
    assert (tmp_path / "best").readlink() == Path("4")


@pytest.mark.usefixtures("skip_plot")
def test_optuna_study_resumes_and_extends_without_repeating_a_trial(tmp_path):
    overrides = "x=interval(0.0,8.0)", "hydra/sweeper=optuna", "hydra.sweeper.sampler.seed=1"
    with pytest.raises(KeyboardInterrupt):
        run_sweep(tmp_path, *overrides, "hydra.sweeper.n_trials=5", job=interrupt_at(2))
    interrupted_values = {row["x"] for row in read_rows(tmp_path)}

    exit_status, rows = run_sweep(tmp_path, *overrides, "hydra.sweeper.n_trials=5")
    assert exit_status == 0
    assert count_attempts(tmp_path) == {0: 1, 1: 1, 2: 2, 3: 1, 4: 1}
    assert interrupted_values < {row["x"] for row in rows}

    for _ in range(2):
        _, rows = run_sweep(tmp_path, *overrides, "hydra.sweeper.n_trials=7", "hydra.sweeper.n_jobs=1")
        assert len({row["x"] for row in rows}) == 7
        assert sum(count_attempts(tmp_path).values()) == 8
        # Optuna finds the best trial only if it was given the earlier ones.
        assert f"x: {rows[0]['x']}" in (tmp_path / "optimization_results.yaml").read_text()
        assert int(Path(rows[0]["folder"]).name) < 5


@pytest.mark.usefixtures("skip_plot")
def test_extended_grid_sampler_visits_each_point_once(tmp_path):
    overrides = "x=1,2,3,4,5", "hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "hydra.sweeper.n_jobs=1"
    run_sweep(tmp_path, *overrides, "hydra.sweeper.n_trials=3")
    _, rows = run_sweep(tmp_path, *overrides, "hydra.sweeper.n_trials=5")
    assert sorted(row["x"] for row in rows) == list("12345")


@pytest.mark.parametrize("name", ["sweep.csv", "sweep.png", "sweep.json", "best"])
def test_sweep_does_not_replace_a_users_file(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=f"{name} already exists"):
        run_sweep(tmp_path, "x=1,2")
    assert (tmp_path / name).read_text() == "{}"


@pytest.mark.usefixtures("skip_plot")
def test_sweep_leaves_the_root_logger_unchanged(tmp_path):
    root_logger = logging.getLogger()
    expected = list(root_logger.handlers), root_logger.level
    run_sweep(tmp_path, "x=1,2")
    assert (root_logger.handlers, root_logger.level) == expected
