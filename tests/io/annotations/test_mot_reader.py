import numpy as np
import PIL.Image
import pytest

from mmocc.io.annotations.formats import read_labels, write_labels
from mmocc.io.video.labeled_frames import read_frames
from mmocc.utils.errors import InputError

VALID_ROWS = "1,1,-3.5,2,10,20,1,1,0.5\n3,1,4,2,10,20,1,1,-1\n"


@pytest.fixture
def write_sequence(tmp_path):
    def write_files(text, labels=None):
        (tmp_path / "séq/gt").mkdir(parents=True, exist_ok=True)
        (tmp_path / "séq/gt/gt.txt").write_bytes(text.encode())
        if labels:
            (tmp_path / "séq/gt/labels.txt").write_text(labels, "utf-8")
        return tmp_path / "séq"

    return write_files


@pytest.mark.parametrize(
    "text",
    [
        VALID_ROWS,
        "\ufeff" + VALID_ROWS.replace("\n", "\r\n\r\n"),
        VALID_ROWS.replace(",", " "),
        VALID_ROWS.replace(",", "\t"),
        VALID_ROWS.replace(",", ", "),
        VALID_ROWS.replace("\n", ",,\n") + ",,,,\n",
        VALID_ROWS.replace(",", ";").replace(".", ","),
        VALID_ROWS.replace(",1,1,0.5", ",,1,0.5"),
        "# frame, id\n" + VALID_ROWS,
    ],
)
def test_delimiters_line_endings_and_byte_order_mark_are_accepted(write_sequence, text):
    labels = read_labels(write_sequence(text))
    (video,) = labels.videos
    assert (labels.classes, video.name, video.frame_ids.tolist()) == (("person",), "séq", [0, 1, 2])
    assert video.objects.boxes.tolist() == [[-3.5, 2, 6.5, 22], [4, 2, 14, 22]]
    np.testing.assert_array_equal(video.objects.visibility, [0.5, np.nan])
    assert not video.objects.ignored.any()


@pytest.mark.parametrize(
    "optional_columns", ["", ",1", ",1,-1", ",1,-1,-1", ",1,-1,-1,-1", ",1,4.5,0.5,0"]
)
def test_rows_may_have_six_to_ten_columns(write_sequence, optional_columns):
    objects = read_labels(write_sequence(f"1,2,1,1,5,5{optional_columns}\n")).videos[0].objects
    assert (objects.track_ids.tolist(), objects.ignored.tolist()) == ([2], [False])
    assert np.isnan(objects.visibility).all()


def test_pedestrians_are_read_distractors_ignored_and_occluders_dropped(write_sequence):
    rows = [
        f"1,{class_id},1,1,5,5,{int(class_id == 1)},{class_id},1\n" for class_id in range(1, 14)
    ]
    objects = read_labels(write_sequence("".join(rows) + "1,20,1,1,5,5,0,1,1")).videos[0].objects
    assert objects.track_ids[~objects.ignored].tolist() == [1]
    assert objects.track_ids[objects.ignored].tolist() == [2, 7, 8, 12, 13, 20]


def test_cvat_dialect_uses_labels_txt_and_occluded_flags(write_sequence):
    labels = read_labels(write_sequence("1,1,1,1,5,5,1,3,0.0\n1,-1,1,1,5,5,1,2,1.0", "a\nb\nc\n"))
    objects = labels.videos[0].objects
    assert [labels.classes[label] for label in objects.labels] == ["c", "b"]
    assert objects.occluded.tolist() == [1, 0]
    assert np.isnan(objects.visibility).all() and not objects.ignored.any()


def test_frame_step_is_inferred_from_sparse_labels(write_sequence):
    video = read_labels(
        write_sequence("".join(f"{frame_number},1,1,1,5,5\n" for frame_number in range(1, 60, 10)))
    ).videos[0]
    assert video.frame_ids.tolist() == [0, 10, 20, 30, 40, 50]


def test_natural_frame_order_is_preserved_in_coco_vid(write_sequence, tmp_path):
    directory = write_sequence("2,1,1,1,5,5\n10,1,1,1,5,5\n")
    (directory / "img1").mkdir()
    (directory / "img1/.DS_Store").write_text("")
    for frame_number in range(1, 11):
        PIL.Image.new("L", (8, 6), frame_number).save(
            directory / "img1" / f"{frame_number}.{'PNG' if frame_number % 2 else 'png'}"
        )
    write_labels(read_labels(directory), tmp_path / "other/directory/labels.json")
    (video,) = read_labels(tmp_path / "other/directory/labels.json").videos
    assert (video.width, video.height) == (8, 6)
    assert [frame[0, 0, 0] for frame in read_frames(video, [1, 9])] == [2, 10]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0,1,1,1,5,5,1,1,1", "frame must be an integer from 1"),
        ("1e12,1,1,1,5,5,1,1,1", "frame must be"),
        ("2,1,1,1,-5,5,1,1,1", "negative"),
        ("2,1,1,nan,5,5,1,1,1", "NaN"),
        ("2,1,1,1,5,5,1,1,80", "percentage"),
        ("2,1,1,1,5,5,1,40,1", "labels.txt"),
        ("1,1,90,90,5,5,1,1,1", "two boxes"),
        ("2,1,1,1,5,5,1", "7 columns"),
        ("#N/A,1,1,1,5,5,1,1,1", "'#N/A' is not a number"),
        ("2,1,one,1,5,5,1,1,1", "'one' is not a number"),
        ("2,1,1_0,1,5,5,1,1,1", "'1_0' is not a number"),
        ("2,1,１,1,5,5,1,1,1", "'１' is not a number"),
    ],
)
def test_invalid_row_error_names_the_line(write_sequence, row, message):
    with pytest.raises(InputError, match=f"gt.txt: line 4: .*{message}"):
        read_labels(write_sequence(f"{VALID_ROWS}\n{row}\n"))


def test_empty_labels_txt_is_rejected(write_sequence):
    with pytest.raises(InputError, match="labels.txt: is empty"):
        read_labels(write_sequence(VALID_ROWS, "\n"))


def test_unrelated_labels_txt_is_neither_replaced_nor_applied(write_sequence, tmp_path):
    (tmp_path / "labels.txt").write_text("cat\n")
    write_labels(read_labels(write_sequence(VALID_ROWS)), tmp_path / "out.txt", "mot")
    assert read_labels(tmp_path / "out.txt").classes == ("person",)
    assert (tmp_path / "labels.txt").read_text() == "cat\n"
