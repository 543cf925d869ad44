"""Import of the classes and functions that a user names in a setting such as `_target_`."""

import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gazebio.errors import InputError


def import_target(name: object, key: str) -> Any:
    """Return the callable with the dotted `name`, which is the value of the setting `key`.

    Its module is installed, on PYTHONPATH or in the current directory. Never pass a name read from a stored file.
    """
    module_name = str(name).partition(".")[0]
    directory = Path.cwd()
    # Unlike `python -m gazebio`, the console script does not search the current directory.
    is_local = (directory / f"{module_name}.py").is_file() or (directory / module_name).is_dir()
    if is_local and module_name not in sys.modules and str(directory) not in sys.path:
        sys.path.append(str(directory))
    try:
        target = pkgutil.resolve_name(str(name))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{key}={name}: cannot import it ({error}); "
            "give MODULE.CLASS, for a module that is installed, on PYTHONPATH or in the current directory."
        ) from error
    if not callable(target):
        raise InputError(f"{key}={name} is a {type(target).__name__}; give a class, as MODULE.CLASS.")
    return target


def select_named_target(stored_target: str, user_targets: Sequence[str]) -> str | None:
    """Return the one of `user_targets` that stands for the class that a file names, or None.

    A class of the same name in another module matches, so that it can be moved after the file was written.
    """
    if stored_target in user_targets:
        return stored_target
    class_name = stored_target.rpartition(".")[2]
    return next((target for target in user_targets if target.rpartition(".")[2] == class_name), None)
