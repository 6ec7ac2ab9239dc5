"""Round trips and error handling across formats."""

from dataclasses import replace

import numpy as np
import pytest

from mmocc.cli.convert_command import LABEL_FORMATS
from mmocc.io.annotations.formats import FORMATS, read_labels, write_labels
from mmocc.structures import Labels, Objects, Video
from mmocc.utils.errors import InputError

# The fields that each format stores besides boxes, their frames and their classes.
STORED_FIELDS = {
    "coco-vid": {"track_ids", "visibility", "occluded", "ignored", "frame_ids", "width"},
    "tao": {"track_ids", "visibility", "occluded", "ignored", "frame_ids", "width"},
    "cvat": {"track_ids", "visibility", "occluded", "ignored", "frame_ids", "width"},
    "mot": {"track_ids", "visibility", "ignored", "frame_ids", "width"},
    "vid": {"track_ids", "occluded", "ignored", "frame_ids", "width"},
    "kitti": {"track_ids", "occluded"},
}


def create_random_labels(seed, *, ignored=True):
    rng = np.random.default_rng(seed)
    videos = []
    for index in range(rng.integers(1, 4)):
        frames = rng.integers(5) + rng.integers(1, 4) * np.sort(rng.choice(12, 8, replace=False))
        frame_indices, track_indices = np.nonzero(rng.random((8, 4)) < 0.6)
        corners = rng.uniform(-20, 50, (len(frame_indices), 2))
        objects = Objects.from_columns(
            np.hstack([corners, corners + rng.uniform(1, 30, corners.shape)]).round(2),
            frames=frames[frame_indices],
            labels=track_indices % 2,
            track_ids=10 * index + track_indices + 1,
            visibility=rng.choice([0, 0.25, 1, np.nan], len(frame_indices)),
            occluded=rng.integers(2, size=len(frame_indices)),
            ignored=(track_indices == 3) & ignored,
        )
        videos.append(Video(f"vidéo {index}", 64 + index, 48, frames, objects))
    return Labels(("écrou", "a&b<c>"), tuple(videos))


def extract_fields(labels, field_names):
    fields_by_video = {}
    for video in labels.videos:
        objects = video.objects[np.lexsort((*video.objects.boxes.round(4).T, video.objects.frames))]
        fields_by_video[video.name] = {
            "boxes": objects.boxes.round(4),
            "frames": objects.frames,
            "classes": [labels.classes[label] for label in objects.labels],
            **{
                key: getattr(objects if hasattr(objects, key) else video, key)
                for key in field_names
            },
        }
    return fields_by_video


def test_cli_lists_every_format():
    assert set(LABEL_FORMATS) == set(FORMATS)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("format", STORED_FIELDS)
def test_round_trip_preserves_stored_fields(tmp_path, format, seed):
    labels = create_random_labels(seed, ignored="ignored" in STORED_FIELDS[format])
    output_path = tmp_path / (
        "out.zip" if seed % 2 and format not in ("coco-vid", "tao") else "out"
    )
    write_labels(labels, output_path, format)
    np.testing.assert_equal(
        extract_fields(read_labels(output_path), STORED_FIELDS[format]),
        extract_fields(labels, STORED_FIELDS[format]),
    )


@pytest.mark.parametrize("format", ["coco-vid", "coco", "cvat", "vid", "kitchen"])
def test_round_trip_preserves_stills(tmp_path, format):
    stills = tuple(
        Video(
            str(index),
            9,
            9,
            np.array([0]),
            Objects.from_columns([index, 1, 8, 8]),
            files=[f"{tmp_path}/{index}.jpg"],
        )
        for index in (1, 2)
    )
    labels = Labels(("cup",), stills)
    write_labels(labels, tmp_path / "out", format)
    field_names = {"frame_ids", "track_ids"}
    np.testing.assert_equal(
        extract_fields(read_labels(tmp_path / "out"), field_names),
        extract_fields(labels, field_names),
    )


@pytest.mark.parametrize("format", ["mot", "vid", "kitti", "kitchen"])
def test_names_cannot_escape_output_directory(tmp_path, format):
    video = create_random_labels(0).videos[0]
    videos = tuple(replace(video, name=name) for name in ("../up", ".._up", ".."))
    write_labels(Labels(("../a", ".."), videos), tmp_path / "deep/out", format)
    assert [path.name for path in (*tmp_path.iterdir(), *tmp_path.glob("*/*"))] == ["deep", "out"]


@pytest.mark.parametrize("format", ["coco-vid", "cvat", "mot", "kitti"])
def test_corrupted_file_is_read_or_raises_single_line_error(tmp_path, format):
    labels = create_random_labels(1)
    path = tmp_path / ("a.txt" if format in ("mot", "kitti") else "a")
    write_labels(Labels(labels.classes, labels.videos[:1]), path, format)
    valid_content, rng, error_count = path.read_bytes(), np.random.default_rng(0), 0
    replacements = [b"", b"-", b"9" * 30, b"nan", b"e99", b"\xff", b"\n", b'"', b".5", b"0"]
    for offset in rng.integers(len(valid_content), size=150):
        path.write_bytes(
            valid_content[:offset]
            + replacements[rng.integers(len(replacements))]
            + valid_content[offset + 1 :]
        )
        try:
            write_labels(read_labels(path), tmp_path / "out.json")
        except InputError as error:
            assert "\n" not in str(error)
            error_count += 1
    assert error_count
