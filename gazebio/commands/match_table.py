"""The CSV table that `identify` and `verify` write with `-o`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gazebio.commands.matching import Match
from gazebio.io.outputs import OutputGuard
from gazebio.io.tables import write_table

MATCH_COLUMNS = ("path", "match", "score", "accepted", "threshold", "reason")


def write_match_table(
    path: Path, find_matches: Callable[[], list[Match]], sources: Sequence[str | Path], candidate_count: int
) -> list[Match]:
    """Write the result of `find_matches()` to `path`, with `candidate_count` candidates per probe, and return it.

    `sources` are the probes and the gallery. `path` is locked first, so that a conflict is raised before any tracking.
    """
    with OutputGuard(sources).lock_outputs([path], sources):
        matches = find_matches()
        write_table(path, [_build_row(match, candidate_count) for match in matches], MATCH_COLUMNS)
    return matches


def _build_row(match: Match, candidate_count: int) -> dict[str, Any]:
    """Return the `MATCH_COLUMNS` of `match`, its runners-up, and the non-empty cells of its manifest row."""
    row = {column: getattr(match, column) for column in MATCH_COLUMNS}
    runners_up = [(subject, score) for subject, score in match.candidates if subject != match.match]
    for rank, (subject, score) in zip(range(2, candidate_count + 1), runners_up, strict=False):
        row[f"match_{rank}"] = subject
        row[f"score_{rank}"] = score
    for column, cell in match.recording.manifest_row.items():
        if cell not in (None, ""):
            row.setdefault(column, cell)
    return row
