"""Check that Datumaro, CVAT's data set library, reads mmocc's CVAT and MOT output correctly.

    python -m venv datumaro-env && datumaro-env/bin/pip install datumaro
    python tools/compare_datumaro.py --python datumaro-env/bin/python LABELS...

Each video is written in both formats. The exit status is 1 if anything differs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from mmocc.io.annotations.formats import read_labels, write_labels
from mmocc.io.annotations.serialization import get_occluded_flags
from mmocc.structures import UNKNOWN, Labels, Objects

# Runs in Datumaro's environment: prints frame, class, track, flag and corners of each box.
DUMP_SCRIPT = """
import json, sys, datumaro
path, format = sys.argv[1:]
data = datumaro.Dataset.import_from(path, {"cvat": "cvat", "mot": "mot_seq"}[format])
names = data.categories()[datumaro.AnnotationType.label]
rows = [
    [item.attributes["frame"] if format == "cvat" else int(item.id) - 1, names[box.label].name,
     box.attributes.get("track_id", -1), box.attributes["occluded"], list(map(float, box.points))]
    for item in data for box in item.annotations if not box.attributes.get("outside")
]
print(json.dumps(rows))
"""


def read_with_datumaro(python: str, path: Path, format: str, classes: tuple[str, ...]) -> Objects:
    """Read an export with Datumaro in a subprocess.

    Args:
        python: An interpreter that has Datumaro.
        path: The export directory.
        format: "cvat" or "mot".
        classes: The class names that the returned labels index.

    Returns:
        The boxes that Datumaro read.
    """
    process = subprocess.run(
        [python, "-c", DUMP_SCRIPT, path, format], check=True, stdout=subprocess.PIPE
    )
    frames, names, track_ids, flags, boxes = zip(*json.loads(process.stdout), strict=True)
    labels = [classes.index(name) for name in names]
    return Objects.from_columns(
        boxes, frames=frames, labels=labels, track_ids=track_ids, occluded=flags
    )


def find_differences(expected: Objects, actual: Objects, format: str) -> list[str]:
    """Compare two tables of boxes.

    Args:
        expected: The boxes that mmocc wrote.
        actual: The boxes that Datumaro read.
        format: "cvat" or "mot".

    Returns:
        The names of the columns that differ, or the actual box count if that differs.
    """
    if len(expected) != len(actual):
        return [f"{len(actual):,} boxes"]
    # Datumaro rounds to hundredths of a pixel, so boxes are paired by their centers and classes.
    expected, actual = (
        objects[
            np.lexsort(
                (objects.track_ids, objects.boxes.sum(1).round(), objects.labels, objects.frames)
            )
        ]
        for objects in (expected, actual)
    )
    is_tracked = expected.track_ids != UNKNOWN
    id_pairs = set(zip(expected.track_ids[is_tracked], actual.track_ids[is_tracked], strict=True))
    has_flag = (expected.occluded != UNKNOWN) | (format == "cvat")
    comparisons = {
        "frames": np.array_equal(expected.frames, actual.frames),
        "classes": np.array_equal(expected.labels, actual.labels),
        "boxes": np.allclose(expected.boxes, actual.boxes, rtol=0, atol=0.011),
        "tracks": len(id_pairs)
        == len(dict(id_pairs))
        == len({track_id for _, track_id in id_pairs} - {UNKNOWN}),
        "occluded flags": np.array_equal(
            get_occluded_flags(expected)[has_flag], actual.occluded[has_flag]
        ),
    }
    return [column for column, is_equal in comparisons.items() if not is_equal]


def main() -> int:
    """Compare every video in both formats, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("labels", nargs="+", type=Path)
    parser.add_argument("--python", required=True, help="an interpreter that has Datumaro")
    args = parser.parse_args()
    has_failed = False
    for source in args.labels:
        labels = read_labels(source)
        for video in labels.videos:
            for format, name in (("cvat", "annotations.xml"), ("mot", "")):
                with tempfile.TemporaryDirectory() as temporary_directory:
                    directory = Path(temporary_directory, "export")
                    write_labels(Labels(labels.classes, (video,)), directory / name, format)
                    actual = read_with_datumaro(args.python, directory, format, labels.classes)
                differences = find_differences(video.objects, actual, format)
                has_failed |= bool(differences)
                status = f"differs in {', '.join(differences)}" if differences else "same"
                print(f"{video.name}, {format}: {len(video.objects):,} boxes, {status}")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
