"""Detecting a truncated video file from the sizes that its container declares.

FFmpeg treats a truncation as a normal end of file. Each parser below reads the header of one top-level element, and
returns the offset from it to the next element, or None if the header declares no size.
"""

from collections.abc import Callable
from pathlib import Path

_HEADER_BYTES = 24
_MPEGTS_PACKET_SIZES = (188, 192, 204)
_MP4_BOX_TYPES = b"ftyp styp moov moof mdat sidx free skip wide uuid meta".split()
_ASF_GUID_BYTES = b"\x26\xb2\x75"  # bytes 1 to 3 of the GUIDs of both the header object and the data object


def is_truncated(path: Path, demuxer_name: str) -> bool:
    """Return whether an element of the file extends past its end. `demuxer_name` is FFmpeg's name for its format."""
    file_size = path.stat().st_size
    if demuxer_name == "mpegts":
        return all(file_size % packet_size for packet_size in _MPEGTS_PACKET_SIZES)
    parse_header = _HEADER_PARSERS.get(demuxer_name.split(",")[0])
    if parse_header is None:
        return False
    position = 0
    with path.open("rb") as file:
        while position < file_size:
            file.seek(position)
            offset = parse_header(file.read(_HEADER_BYTES).ljust(_HEADER_BYTES, b"\0"))
            if not offset:
                return False
            position += offset
    return position > file_size


def _parse_mp4_box(header: bytes) -> int | None:
    # Phones append proprietary trailers, which are not boxes.
    if header[4:8] not in _MP4_BOX_TYPES:
        return None
    size = int.from_bytes(header[:4])
    has_64_bit_size = size == 1
    return int.from_bytes(header[8:16]) if has_64_bit_size else size


def _parse_riff_chunk(header: bytes) -> int | None:
    size = int.from_bytes(header[4:8], "little")
    return 8 + size if header.startswith(b"RIFF") and 0 < size < 2**32 - 1 else None


def _parse_asf_object(header: bytes) -> int | None:
    return int.from_bytes(header[16:24], "little") if header[1:4] == _ASF_GUID_BYTES else None


def _parse_ebml_element(header: bytes) -> int | None:
    # The ID and the size are variable-length integers, whose leading zero bits give their length.
    id_length = 9 - header[0].bit_length()
    # Chrome ends an intact recording with a block ID that has no size.
    if id_length > 4 or not header[id_length]:
        return None
    size_length = 9 - header[id_length].bit_length()
    header_length = id_length + size_length
    size_mask = 2 ** (7 * size_length) - 1
    size = int.from_bytes(header[id_length:header_length]) & size_mask
    # A live recorder writes all ones for "unknown size"; parsing then continues with the element's children.
    return header_length if size == size_mask else header_length + size


_HEADER_PARSERS: dict[str, Callable[[bytes], int | None]] = {
    "mov": _parse_mp4_box,
    "avi": _parse_riff_chunk,
    "asf": _parse_asf_object,
    "matroska": _parse_ebml_element,
}
