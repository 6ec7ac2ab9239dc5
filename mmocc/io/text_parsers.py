"""Parse text, JSON, XML and numeric tables, with limits on their size."""

import codecs
import json
import os
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
from lxml import etree

from mmocc.structures import FloatArray, IntArray
from mmocc.utils.errors import InputError

RowLocator = Callable[[int], str]  # Row index -> location, such as "line 12" or "frame 40"

MAX_BYTES = 2 << 30  # Applies to a file that is read into memory, and to an extracted zip.
MAX_FRAMES = 10_000_000  # Exclusive bound on frame numbers: 92 hours at 30 frames a second.
MAX_COORDINATE = 1e9  # Exclusive bound in pixels, which keeps box areas finite.

_XML_PARSER = etree.XMLParser(resolve_entities=False, remove_blank_text=True, collect_ids=False)
_MAX_OPEN_FILES = 64  # The default limit on macOS is 256 for each process.


class NameIndex(dict[str, int]):
    """Assigns consecutive indices to names in order of first lookup."""

    def __missing__(self, name: str) -> int:
        return self.setdefault(name, len(self))


def strip_byte_order_mark(data: bytes) -> bytes:
    """Return `data` without a leading UTF-8 byte-order mark, which msgspec would reject."""
    return data.removeprefix(codecs.BOM_UTF8)


def read_bytes(path: str | Path) -> bytes:
    """Return the content of a file of at most MAX_BYTES, without its byte-order mark."""
    with open(path, "rb", buffering=0) as file:
        return _read_open_file(file)


def _read_open_file(file: BinaryIO) -> bytes:
    if os.fstat(file.fileno()).st_size > MAX_BYTES:
        raise InputError(f"{file.name}: exceeds the limit of {MAX_BYTES >> 30} GiB. Split it.")
    return strip_byte_order_mark(file.read())


def read_text(path: Path) -> str:
    """Return the result of `read_bytes` decoded as UTF-8, or raise InputError."""
    try:
        return read_bytes(path).decode()
    except UnicodeDecodeError:
        raise create_encoding_error(path) from None


def create_encoding_error(location: str | Path) -> InputError:
    """Return the error for text at `location` that is not UTF-8."""
    return InputError(f"{location}: is not UTF-8 text. Save it as UTF-8.")


def decode_json[T](data: bytes, decoder: msgspec.json.Decoder[T], location: str | Path) -> T:
    """Parse and validate JSON, or raise InputError.

    Args:
        data: UTF-8 JSON, which may contain NaN and Infinity.
        decoder: Defines the schema.
        location: The file or line that error messages name.

    Returns:
        An instance of the decoder's type.
    """
    try:
        try:
            return decoder.decode(data)
        except msgspec.DecodeError:
            if b"NaN" not in data and b"Infinity" not in data:
                raise
            # Python's json writes these literals. Parse them, so that validation names the record.
            return msgspec.convert(json.loads(data), decoder.type, strict=False)
    except RecursionError:
        raise InputError(f"{location}: is nested too deeply to be labels or detections.") from None
    except UnicodeDecodeError:
        raise create_encoding_error(location) from None
    except msgspec.ValidationError as error:
        raise InputError(f"{location}: {error}.") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(f"{location}: is not valid JSON: {error}.") from None


def extract_column(records: Sequence[object], name: str, dtype: type = np.float64) -> np.ndarray:
    """Collect one attribute of each record.

    Args:
        records: N objects.
        name: The attribute.
        dtype: The result's type. None values become NaN or False.

    Returns:
        An array of shape (N,).
    """
    return np.fromiter(map(attrgetter(name), records), dtype, len(records))


def parse_xml_files(paths: Sequence[str]) -> Iterator[etree._Element]:
    """Parse many small XML files, prefetching them in batches to hide disk latency.

    Args:
        paths: The files, none of which may have a DOCTYPE.

    Yields:
        The root element of each file, in order.
    """
    for start in range(0, len(paths), _MAX_OPEN_FILES):
        with ExitStack() as stack:
            batch = paths[start : start + _MAX_OPEN_FILES]
            files = [stack.enter_context(open(path, "rb", buffering=0)) for path in batch]
            for file in files if hasattr(os, "posix_fadvise") else ():
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)
            yield from map(_parse_xml_file, files)


def _parse_xml_file(file: BinaryIO) -> etree._Element:
    try:
        return _reject_doctype(etree.fromstring(_read_open_file(file), _XML_PARSER), file.name)
    except etree.XMLSyntaxError as error:
        raise _create_xml_error(file.name, error) from None


def iterate_xml_elements(path: Path, tags: Sequence[str]) -> Iterator[etree._Element]:
    """Parse a large XML file incrementally.

    Args:
        path: The file, which may not have a DOCTYPE.
        tags: The tags to select among the children of the root.

    Yields:
        Each selected element. It is cleared when the next one is requested.
    """
    try:
        with path.open("rb") as file:
            for _, element in etree.iterparse(file, tag=tags, resolve_entities=False):
                parent = element.getparent()
                if parent is not None and parent.getparent() is None:
                    yield _reject_doctype(element, path)
                    element.clear()
    except etree.XMLSyntaxError as error:
        raise _create_xml_error(path, error) from None


def _reject_doctype(element: etree._Element, path: str | Path) -> etree._Element:
    """Return `element`, or raise InputError if its document has a DOCTYPE."""
    if element.getroottree().docinfo.doctype:
        raise InputError(f"{path}: has a DOCTYPE, which label files never need. Remove it.")
    return element


def _create_xml_error(path: str | Path, error: etree.XMLSyntaxError) -> InputError:
    return InputError(f"{path}: is not valid XML: {' '.join(error.msg.split())}.")


def split_lines(text: str) -> list[str]:
    """Normalize the delimiters of a table.

    Args:
        text: Rows delimited by commas, semicolons, tabs or spaces, and # comments.

    Returns:
        Every line, delimited by whitespace. Comments become empty lines, and empty fields "nan".
    """
    # A spreadsheet's #N/A or #DIV/0! is not a comment: skipping it would drop or shift rows.
    text = re.sub(r"(?m)^[ \t]*#(?!N/A|[A-Z/0]+[!?]).*", "", text).replace('"', "")
    # If the delimiter is a semicolon or a tab, a comma between digits is a decimal separator.
    if len(re.findall("[;\t]", text.lstrip().partition("\n")[0].strip())) >= 3:
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    text = text.replace(";", ",")
    if "" in re.findall(r",([ ]*)(?=,)", text) or "\t\t" in text:
        # An empty field must not shift the following columns.
        text = re.sub(r"(?m)[,\t ]+\r?$", "", text)
        text = re.sub(r",(?=,)|\t(?=\t)", ",nan", text)
    return text.replace(",", " ").splitlines()


def read_table(
    path: Path,
    column_counts: range,
    converters: Mapping[int | str, Callable[[str], float]] | None = None,
) -> tuple[FloatArray, RowLocator]:
    """Read a numeric table, or raise InputError for its first invalid line.

    Args:
        path: A text file in a dialect that `split_lines` accepts.
        column_counts: The allowed numbers of columns. All rows must have the same number.
        converters: Parsers for the non-numeric columns, by column index.

    Returns:
        The table of shape (N, C), and a function that maps a row index to "line L".
    """
    lines = split_lines(read_text(path))
    line_numbers = np.flatnonzero([bool(line.strip()) for line in lines]) + 1
    with suppress(ValueError):
        table = (
            np.loadtxt(lines, ndmin=2, comments=None, converters=converters, encoding=None)
            if len(line_numbers)
            else np.empty((0, column_counts[0]))
        )
        if table.shape[1] in column_counts:
            return table, lambda row: f"line {line_numbers[row]}"
    reason = _describe_invalid_line(lines, line_numbers, column_counts, converters or ())
    raise InputError(f"{path}: {reason}")


def _describe_invalid_line(
    lines: list[str], line_numbers: IntArray, column_counts: range, text_columns: Container[object]
) -> str:
    expected_count = len(lines[line_numbers[0] - 1].split())
    for line_number in line_numbers.tolist():
        fields = lines[line_number - 1].split()
        for index, field in enumerate(fields):
            if index not in text_columns and not is_number(field):
                is_header = line_number == line_numbers[0] and not any(map(is_number, fields[:4]))
                hint = " Remove any header, or start it with #." if is_header else ""
                return f"line {line_number}: {field[:40]!r} is not a number.{hint}"
        if len(fields) not in column_counts:
            allowed_counts = " to ".join(map(str, sorted({column_counts[0], column_counts[-1]})))
            return f"line {line_number}: has {len(fields)} columns, not {allowed_counts}."
        if len(fields) != expected_count:
            return (
                f"line {line_number}: has {len(fields)} columns, "
                f"but earlier lines have {expected_count}."
            )
    return "is not a numeric table."


def is_number(text: str) -> bool:
    """Return whether `np.loadtxt` parses `text` as a float."""
    try:
        float(text)
    except ValueError:
        return False
    return text.isascii() and "_" not in text
