from pathlib import Path

import pytest

from gazebio.cli.arguments import CommandParser


def test_paths_options_and_overrides_parse_in_any_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("take=1.mp4").touch()
    parser = CommandParser("infer", "", paths="PATH...")
    parser.add_argument("-o")
    args = parser.parse_command_line(["seed=1", "Zoë, take (2).mp4", "-o", "out", "take=1.mp4", "+a.b=2", "~c"])
    assert args.paths == ["Zoë, take (2).mp4", "take=1.mp4"]
    assert args.overrides == ["seed=1", "+a.b=2", "~c"]
    assert args.o == "out"


@pytest.mark.parametrize(
    ("argv", "message"), [(["a=1"], "MANIFEST is required"), (["a", "b"], 'unexpected argument "b"')]
)
def test_wrong_path_count_is_rejected(capsys, argv, message):
    with pytest.raises(SystemExit):
        CommandParser("enroll", "", paths="MANIFEST").parse_command_line(argv)
    assert message in capsys.readouterr().err
