from pathlib import Path

import pytest

from gazebio.training.redaction import redact_personal_data


@pytest.mark.parametrize(
    "section",
    [
        {"root": ["/studies/zoe.csv", "/studies/bob.csv"]},
        {"root": "zoe"},
        {"root": Path("zoe")},
        {"sources": {"faces": {"folder": "zoe"}}},
        {"sources": {"faces": {"person": "(zoe|bob)"}}},
        {"sources": {"faces": {"validate": ["zoe"]}}},
        {"sources": {"mine": {"_args_": [{"labels": ["zoe.json"]}]}}},
        {"weights": {"eye": "zoe"}},
        {"image_dir": "zoe"},
        {"extra": r"D:\zoe"},
        {"extra": "zoe_*"},
    ],
)
def test_names_and_paths_are_redacted_at_any_depth(section):
    assert "zoe" not in str(redact_personal_data({"data": section}))


def test_other_settings_are_kept():
    config = {
        "metric": "val/error",
        "model": {"_target_": "my.Net", "start": "shipped", "lr": 0.001, "loss_weights": {"points": 2}},
        "backbone": {"name": "resnet18", "widths": [8, 16]},
        "data": {"sources": {"faces": {"format": "coco", "validate": 0.1, "person": "folder", "folder": "."}}},
        "trainer": {"precision": "32-true"},
    }
    assert redact_personal_data(config) == config
