"""The input settings of the analysis commands."""

from dataclasses import dataclass

from gazebio.io.table_format import TableFormat
from gazebio.tracking.settings import TrackingSettings


@dataclass(frozen=True)
class SourceSettings(TrackingSettings):
    """The tracking settings for videos, and the `table` format of third-party tracks."""

    table: TableFormat = TableFormat()
