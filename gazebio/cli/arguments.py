"""A parser of paths, options and Hydra overrides, in any order.

A command's module has this form:

    def main(argv: Sequence[str]) -> int:
        parser = CommandParser("infer", __doc__, paths="PATH...", settings=TrackingSettings)
        parser.add_argument("-o", "--output", type=Path, required=True)
        args = parser.parse_command_line(argv)  # args.paths, args.overrides, args.output
        settings = load_settings(TrackingSettings, args.overrides)  # for `-m`, see jobs.py
        ...
        return 0

It imports its function with `lazy from`, so that --help is fast. `cli.main` prints an `InputError` as one line, and
exits with status 1.
"""

import argparse
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gazebio.config.settings import get_defaults

# `~key`, or `key=` after an optional `+`, `++` or `~`.
_OVERRIDE_PATTERN = re.compile(r"~[a-z_][\w./@]*$|(\+{0,2}|~)[a-z_][\w./@]*=", re.ASCII)


class CommandParser(argparse.ArgumentParser):
    """An argument parser that splits the positional arguments into `paths` and `overrides`.

    Args:
        paths: The usage of the paths: "MANIFEST" accepts one, "PATH..." one or more, "GALLERY [NAME...]" one followed
            by any number, and "" none.
        overrides: Whether the command accepts `key=value` overrides.
        settings: A dataclass whose keys and defaults `--help` lists.
        sweeps: Whether to add the options that `jobs.run_jobs` reads.
    """

    def __init__(
        self,
        command: str,
        description: str | None,
        *,
        paths: str = "",
        overrides: bool = True,
        settings: type | None = None,
        sweeps: bool = False,
    ) -> None:
        self._path_names = paths.split()
        self._accepts_overrides = overrides
        usage = ["%(prog)s", *self._path_names, "[options]"]
        if overrides:
            usage.append("[key=value ...]")
        super().__init__(
            prog=f"gazebio {command}",
            usage=" ".join(usage),
            description=description,
            epilog=_format_defaults(settings) if settings else None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        self.add_argument("positionals", nargs="*", help=argparse.SUPPRESS)
        if sweeps:
            self.add_argument("-m", "--multirun", action="store_true", help="sweep over settings such as key=1,2,3")
            self.add_config_dir_option()
            self.add_argument("--show-config", action="store_true", help="print the composed config and exit")

    def add_config_dir_option(self) -> None:
        self.add_argument("--config-dir", type=Path, metavar="DIR", help="a directory of additional config groups")

    def parse_command_line(self, argv: Sequence[str]) -> argparse.Namespace:
        """Return the options, with the string lists `paths` and `overrides`. An existing path is never an override."""
        args = self.parse_intermixed_args(argv)
        args.paths = []
        args.overrides = []
        for argument in args.positionals:
            if self._accepts_overrides and _OVERRIDE_PATTERN.match(argument) and not os.path.lexists(argument):
                args.overrides.append(argument)
            else:
                args.paths.append(argument)
        self._check_path_count(args.paths)
        return args

    def _check_path_count(self, paths: Sequence[str]) -> None:
        required_names = [name for name in self._path_names if not name.startswith("[")]
        if len(paths) < len(required_names):
            self.error(f"{required_names[len(paths)].rstrip('.')} is required")
        is_variadic = any("..." in name for name in self._path_names)
        if len(paths) > len(self._path_names) and not is_variadic:
            hint = "; write settings as key=value" if self._accepts_overrides else ""
            self.error(f'unexpected argument "{paths[len(self._path_names)]}"{hint}')


def _format_defaults(settings_type: type) -> str:
    """Return the section of `--help` that lists the keys and defaults of the dataclass `settings_type`."""
    lines = ["settings and their defaults:", *_flatten_config(get_defaults(settings_type))]
    return "\n  ".join(lines).replace("%", "%%")


def _flatten_config(config: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield each leaf of `config` as `dotted.key=value`."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _flatten_config(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={value if isinstance(value, str) else json.dumps(value)}"
