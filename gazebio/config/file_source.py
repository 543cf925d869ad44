"""Hydra's reader of config files, with the package of gazebio's global config groups as a default."""

from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigResult

#: The groups whose files set keys at the root of the config.
_GLOBAL_GROUPS = ("experiment", "finetune", "sweep")


class FileConfigSource(file_config_source.FileConfigSource):
    """Applies `# @package _global_` to every file of a global group that declares no package.

    Hydra misses that header after `---`, a comment or a byte-order mark, and then nests the file's keys where nothing
    reads them. The class has the name of its base, because Hydra rejects a second name for the scheme "file".
    """

    def load_config(self, config_path: str) -> ConfigResult:
        result = super().load_config(config_path)
        if config_path.partition("/")[0] in _GLOBAL_GROUPS and not result.header["package"]:
            result.header["package"] = "_global_"
        return result


def register_file_source() -> None:
    """Make Hydra read config files with `FileConfigSource`."""
    SourcesRegistry.instance().types[FileConfigSource.scheme()] = FileConfigSource
