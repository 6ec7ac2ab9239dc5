"""Detect truncated video files.

FFmpeg reports truncation as a normal end of file, and a header's frame count is often wrong even
in complete files. The length in bytes that a container declares is exact.
"""

import struct
from pathlib import Path
from typing import BinaryIO

_MATROSKA_MAGIC = b"\x1a\x45\xdf\xa3"
_MP4_BOXES = (b"ftyp", b"moov", b"moof", b"mdat", b"free", b"wide")
_TS_PACKET_SIZE = 188


def is_truncated(path: Path) -> bool:
    """Whether an MP4, MOV, Matroska, WebM, AVI or MPEG-TS file is shorter than it declares."""
    size = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(8)
        if header[4:] in _MP4_BOXES:
            return _read_mp4_size(file) > size
        if header[:4] == _MATROSKA_MAGIC:
            return _read_matroska_size(file) > size
        sync_bytes = _read_padded(file, 0, 4 * _TS_PACKET_SIZE)[::_TS_PACKET_SIZE]
        if sync_bytes == b"\x47" * 4:
            return size % _TS_PACKET_SIZE > 0
        return header[:4] == b"RIFF" and _read_avi_size(file) > size


def _read_padded(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count).ljust(count, b"\0")


def _read_mp4_size(file: BinaryIO) -> int:
    offset, size = 0, file.seek(0, 2)
    while offset < size:
        length, chunk_type, extended_length = struct.unpack(">I4sQ", _read_padded(file, offset, 16))
        length = extended_length if length == 1 else length
        # Some cameras append data that is not an MP4 box.
        if length < 8 or (offset + length > size and chunk_type not in _MP4_BOXES):
            break
        offset += length
    return offset


def _read_matroska_size(file: BinaryIO) -> int:
    offset = 0
    for _element in ("header", "segment"):
        field = _read_padded(file, offset + 4, 8)  # After the element's 4-byte id.
        width = min(9 - field[0].bit_length(), 8)
        unknown_length = (1 << 7 * width) - 1  # Written by a muxer that cannot seek.
        length = int.from_bytes(field[:width], "big") & unknown_length
        if length == unknown_length:
            return 0
        offset += 4 + width + length
    return offset


def _read_avi_size(file: BinaryIO) -> int:
    offset = 0
    while True:
        chunk_type, length = struct.unpack("<4sI", _read_padded(file, offset, 8))
        if chunk_type != b"RIFF" or length == 0xFFFFFFFF:
            return offset
        offset += 8 + length
