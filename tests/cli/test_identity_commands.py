import csv
import json
import re
import shutil
from pathlib import Path

import pytest

from gazebio.cli.main import main
from tests.identity.simulated import simulate_samples, write_study


@pytest.fixture(autouse=True)
def study_directory(tmp_path, monkeypatch):
    """A working directory with study.csv, whose tracks study0.csv to study5.csv are two sessions of three subjects."""
    monkeypatch.chdir(tmp_path)
    write_study(Path("study.csv"), simulate_samples("12", "a", ["darter", "dweller", "climber"], seconds=8))


@pytest.fixture
def skip_html_report(monkeypatch):
    monkeypatch.setattr("gazebio.commands.evaluation.write_report", lambda *args: None)


def run_command(command_line):
    return main(command_line.split())


def read_csv_rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_enroll_identify_verify_forget_and_add(capsys):
    assert run_command("enroll study.csv -o g false_accept_rate=1") == 0

    shutil.copy("study2.csv", "Zoë, take=2.csv")
    assert main(["identify", "./Zoë, take=2.csv", "absent.mp4", "--gallery", "g", "-o", "m.csv"]) == 1
    matched_row, failed_row = read_csv_rows("m.csv")
    assert matched_row["path"] == "./Zoë, take=2.csv"
    assert (matched_row["match"], matched_row["accepted"]) == ("dweller", "True")
    assert float(matched_row["score"]) > float(matched_row["score_2"]) > float(matched_row["score_3"])
    assert "enrolled" in matched_row["reason"]
    assert failed_row["match"] == ""
    assert "absent.mp4" in capsys.readouterr().err

    assert run_command("verify study0.csv --gallery g --subject climber -o v.csv false_accept_rate=0.05") == 0
    assert read_csv_rows("v.csv")[0]["accepted"] == "False"

    assert run_command("identify study0.csv --gallery g -o study.csv") == 1
    assert len(read_csv_rows("study.csv")) == 6

    assert run_command("gallery forget g darter") == 0
    capsys.readouterr()
    assert run_command("gallery list g") == 0
    assert "darter" not in capsys.readouterr().out

    assert run_command("gallery add g study.csv") == 0
    assert "3 subjects, 6 recordings" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("recipe.alpha=0.1", "not a setting of recipe=default"),
        ("recipe=papr", 'mean "paper"'),
        ("recipe=paper recipe.alpha=2", "recipe.alpha=2"),
        ("protocol.fit=all", "requires recipe=paper"),
        ("protocol.enroll=1", "protocol=split"),
        ("weights.identity=absent", "no such identity file"),
        ("pattern='(a'", "regular expression"),
    ],
)
def test_invalid_override_fails_with_one_line(capsys, overrides, message):
    assert run_command(f"evaluate study.csv -o out {overrides}") == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_evaluation_sweep_is_ranked_by_rank1(skip_html_report):
    assert run_command("evaluate study.csv -o out -m recipe=paper,default experiments=false logger=csv") == 0
    best, worst = read_csv_rows("out/sweep.csv")
    assert best["recipe"] == "default"
    assert float(best["rank1"]) > float(worst["rank1"])
    assert float(read_csv_rows("out/1/metrics.csv")[0]["rank1"]) == float(best["rank1"])


def test_tabletgaze_preset_selects_the_papers_subjects_and_posture(skip_html_report):
    for index, name in enumerate(["1/1_1_1", "1/1_2_1", "1/1_1_2", "2/2_1_1", "2/2_4_1", "7/7_1_1"]):
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"study{index}.csv", f"set/{name}.csv")
    assert run_command("evaluate set -o out study=tabletgaze experiments=false") == 0
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert (metrics["subjects"], metrics["probes"], metrics["optimistic"]) == (["1", "2"], 4, True)
    assert (metrics["recipe"]["name"], metrics["protocol"]["name"]) == ("paper", "leave_one_out")


def test_inputs_and_outputs_of_another_study_are_not_replaced(skip_html_report):
    shutil.copy("study.csv", "probes.csv")
    assert run_command("evaluate probes.csv -o . recipe=paper experiments=false") == 1
    assert len(read_csv_rows("probes.csv")) == 6

    assert run_command("enroll study.csv -o g recipe=paper") == 0
    for template in ("evaluate {} -o out recipe=paper experiments=false", "identify {} --gallery g -o m.csv"):
        statuses = [run_command(template.format(manifest)) for manifest in ("study.csv", "study.csv", "probes.csv")]
        assert statuses == [0, 0, 1]


def test_enroll_prints_the_expected_error_rates(capsys):
    assert run_command("enroll study.csv -o g") == 0
    output = capsys.readouterr().out
    assert "false accept rate: up to about 5 %" in output
    assert re.search(r"\d of 3 held-out recordings", output)

    assert run_command("enroll study.csv -o single_session pattern=[024].csv") == 0
    assert "true accept rate: unknown" in capsys.readouterr().out
