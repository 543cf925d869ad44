"""Vectorized fixed-point formatting of float matrices as CSV.

Text is assembled from uint32 words that hold up to four ASCII characters each, padded with NULs that are deleted at
the end. It takes a fifth of the time of `%` formatting, and half that of `pyarrow.csv.CSVWriter` on decimal columns
(on float columns Arrow has no fixed precision).
"""

from collections.abc import Iterable, Sequence

import numpy as np

_MAX_INT64_DIGITS = 18


def _encode_words(texts: Iterable[str]) -> np.ndarray:
    """Return one word per text, right-aligned."""
    return np.frombuffer("".join(text.rjust(4, "\0") for text in texts).encode(), np.uint32)


#: Lookup tables from 0..999 to a word.
_ZERO_PADDED_DIGITS = _encode_words(f"{number:03}" for number in range(1000))
_UNPADDED_DIGITS = _encode_words(str(number) for number in range(1000))
# The point can be OR-ed with three digits, and the comma with the minus sign: they occupy different bytes.
_POINT, _COMMA, _MINUS, _NEWLINE = _encode_words([".\0\0\0", ",\0", "-", "\n"])


def format_csv_rows(value_groups: Sequence[tuple[np.ndarray, int]]) -> bytes:
    """Return N CSV lines from (values, decimals) pairs, whose matrices (N, K) are placed side by side.

    `decimals` is a multiple of three. NaN, and magnitudes from 10 ** (18 - decimals), become empty cells.
    """
    words = [_encode_cells(values, decimals) for values, decimals in value_groups]
    words[0][:, 0] &= ~_COMMA  # the first cell of a line has no leading comma
    newlines = np.full((len(words[0]), 1), _NEWLINE)
    return np.hstack([*words, newlines]).tobytes().translate(None, b"\0")


def _encode_cells(values: np.ndarray, decimals: int) -> np.ndarray:
    """Return the words (N, K * words per cell) of `values` (N, K), with a comma before each cell."""
    magnitudes = np.abs(values, order="C")
    valid_mask = magnitudes < 10.0 ** (_MAX_INT64_DIGITS - decimals)
    remaining = np.rint(np.where(valid_mask, magnitudes, 0) * 10**decimals).astype(np.int64)
    signs = _MINUS * ((values < 0) & (remaining > 0))

    # Emit groups of three digits, least significant first. `exponent` is the group's power of 1000.
    digit_words = []
    exponent = -(decimals // 3)
    while exponent <= 0 or remaining.any():
        quotient = remaining // 1000
        digits = remaining - 1000 * quotient
        if exponent < 0:
            word = _ZERO_PADDED_DIGITS[digits] | (_POINT if exponent == -1 else 0)
        else:
            leading_word = _UNPADDED_DIGITS[digits]
            if exponent > 0:
                leading_word *= digits > 0  # only the units group may be a lone "0"
            word = np.where(quotient > 0, _ZERO_PADDED_DIGITS[digits], leading_word)
        digit_words.append(word * valid_mask)
        remaining = quotient
        exponent += 1

    cells = np.stack([_COMMA | signs, *reversed(digit_words)], axis=-1)
    return cells.reshape(len(values), -1)
