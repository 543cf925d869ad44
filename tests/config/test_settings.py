from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from gazebio.config.settings import load_settings
from gazebio.errors import InputError


@dataclass(frozen=True)
class WeightFiles:
    face: Path | None = None


@dataclass(frozen=True)
class ExampleSettings:
    weights: WeightFiles = WeightFiles()
    gaze: Literal["learned", "paper"] = "learned"
    seed: int = 0


@pytest.mark.parametrize("name", ["Zoë, take (2)", "2024_01", "007", "a,b", "a=b & c#d", "it's", "${x}", "[1]"])
def test_existing_path_in_an_override_is_parsed_verbatim(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(name).touch()
    Path("3").mkdir()  # must not turn `seed=3` into a string
    settings = load_settings(ExampleSettings, [f"weights.face={name}", "seed=3"])
    assert settings == ExampleSettings(WeightFiles(Path(name)), seed=3)


@pytest.mark.parametrize(
    ("override", "message"),
    [("weights.fase=a", 'Did you mean "weights.face"'), ("gaze=x", "'learned' or 'paper'"), ("seed=1.5", "seed=1.5: ")],
)
def test_invalid_override_raises(override, message):
    with pytest.raises(InputError, match=message):
        load_settings(ExampleSettings, [override])
