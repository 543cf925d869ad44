"""Extraction and execution of the examples in docs/."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from gazebio.cli.main import main

DOCS = Path(__file__).parents[1] / "docs"


def read_code_blocks(page: str, language: str) -> list[str]:
    """Return the content of each fenced code block of `language` in `docs/<page>`."""
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_guide_commands(page: str, training_overrides: Sequence[str] = ()) -> None:
    """Run each shell command of `docs/<page>` in the current directory, and assert that it succeeds.

    A `train` command also gets each of `training_overrides` whose key it does not set.
    """
    for line in "".join(read_code_blocks(page, "sh")).splitlines():
        program, command, *arguments = shlex.split(line)
        assert program == "gazebio"
        if command == "train":
            keys = {argument.partition("=")[0] for argument in arguments}
            arguments += [override for override in training_overrides if override.partition("=")[0] not in keys]
        assert main([command, *arguments]) == 0, line
