"""Detect the annotation format from a file's content or a directory's layout."""

import re
from pathlib import Path

from mmocc.io.annotations.mot_reader import find_mot_files
from mmocc.io.text_parsers import (
    create_encoding_error,
    is_number,
    split_lines,
    strip_byte_order_mark,
)
from mmocc.utils.errors import InputError

HEADER_BYTES = 1 << 16  # The length of the file prefix that is inspected


def detect_format(source: Path) -> tuple[str, Path]:
    """Detect the format of labels or detections, or raise InputError.

    Args:
        source: A file other than a zip, or a directory.

    Returns:
        The format's name, and the file or directory to read. COCO and TAO give "coco-vid".
    """
    return (
        _detect_directory_format(source)
        if source.is_dir()
        else (_detect_file_format(source), source)
    )


def find_single_file(directory: Path, suffix: str) -> Path:
    """Find the only label file of a directory, or raise InputError.

    Args:
        directory: Searched before its subdirectory "annotations".
        suffix: The extension, with its dot.

    Returns:
        The file. One named annotations.xml takes precedence over others.
    """
    files = _list_files(directory, f"*{suffix}") or _list_files(directory, f"annotations/*{suffix}")
    files = [file for file in files if file.name == "annotations.xml"] or files
    if len(files) != 1:
        file_names = ", ".join(file.name for file in files[:4]) or f"no {suffix} file"
        raise InputError(f"{directory}: contains {file_names}. Specify one label file.")
    return files[0]


def _detect_file_format(path: Path) -> str:
    with path.open("rb") as file:
        header = strip_byte_order_mark(file.read(HEADER_BYTES)).decode(errors="replace").lstrip()
    if not header:
        raise InputError(f"{path}: is empty.")
    if path.suffix.lower() == ".bbox":
        return "kitchen"
    if "\0" in header:
        if path.suffix.lower() in (".txt", ".csv", ".json", ".jsonl", ".xml"):
            raise create_encoding_error(path)
    elif header.startswith("<"):
        return "vid" if re.search(r"<annotation[\s/>]", header) else "cvat"
    elif header.startswith("["):
        return "coco-results"
    elif header.startswith("{"):
        return "jsonl" if re.search(r'"detections"\s*:\s*\[', header) else "coco-vid"
    else:
        for fields in map(str.split, split_lines(header)):
            if len(fields) >= 4 and is_number(fields[0]) and is_number(fields[1]):
                if len(fields) > 10 and not is_number(fields[2]):
                    return "kitti"
                return "otb" if len(fields) == 4 else "mot"
    raise InputError(f"{path}: cannot detect its label format. Specify it with `from_format`.")


def _detect_directory_format(directory: Path) -> tuple[str, Path]:
    def has_match(*patterns: str) -> bool:
        return any(next(directory.glob(pattern), None) for pattern in patterns)

    if find_mot_files(directory):
        return "mot", directory
    if has_match("groundtruth_rect*.txt", "*/groundtruth_rect*.txt"):
        return "otb", directory
    if has_match("*.bbox", "*/*.bbox", "test/*/*.bbox", "single/test/*/*.bbox") or (
        has_match("heights.txt") and has_match("*/*_mask.png")
    ):
        return "kitchen", directory
    if has_match("label_02/*.txt"):
        return "kitti", directory
    if xml_files := _list_files(directory, "*.xml"):
        format = _detect_file_format(xml_files[0])
        return format, directory if format == "vid" else find_single_file(directory, ".xml")
    for suffix in (".json", ".jsonl"):
        if has_match(f"*{suffix}", f"annotations/*{suffix}"):
            return detect_format(find_single_file(directory, suffix))
    for file in _list_files(directory, "*.txt"):
        if re.match(rb"\W*\d", file.read_bytes()[:16]):
            format = _detect_file_format(file)
            return format, find_single_file(directory, ".txt") if format == "otb" else directory
    nested_xml_file = next(directory.rglob("[!.]*.xml"), None)
    if nested_xml_file and _detect_file_format(nested_xml_file) == "vid":
        return "vid", directory
    raise InputError(
        f"{directory}: contains no labels in a supported format. Specify a file or `from_format`."
    )


def _list_files(directory: Path, pattern: str) -> list[Path]:
    return sorted(file for file in directory.glob(pattern) if not file.name.startswith("."))
