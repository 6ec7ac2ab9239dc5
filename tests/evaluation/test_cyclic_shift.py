import numpy as np
import PIL.Image
import pytest

from mmocc.evaluation.cyclic_shift import sample_shift, write_shifted_dataset
from mmocc.io.video.labeled_frames import read_frames
from mmocc.structures import Labels, Objects, Video
from mmocc.utils.errors import InputError


def create_still(name, box, **fields):
    return Video(name, 40, 30, np.arange(1), Objects.from_columns([box]), **fields)


def test_shifts_span_range_that_keeps_box_inside_image():
    shifts = np.array(
        [sample_shift(create_still(f"{index}", [15, 10, 25, 20]), 40, 30) for index in range(400)]
    )
    assert shifts.min(axis=0).tolist() == [-15, -10]
    assert shifts.max(axis=0).tolist() == [15, 10]


def test_shift_is_zero_along_axis_where_box_exceeds_image():
    shifts = np.array(
        [sample_shift(create_still("a", [-3, 10, 25, 20]), 40, 30, index) for index in range(20)]
    )
    assert not shifts[:, 0].any() and shifts[:, 1].any()


def test_boxes_shift_with_their_pixels(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    PIL.Image.fromarray(image).save(tmp_path / "a.png")
    fields = {"files": [str(tmp_path / "a.png")], "complete_classes": frozenset(["cup"])}
    stills = tuple(create_still(name, [15, 10, 25, 20], **fields) for name in "abc")
    shifted = write_shifted_dataset(Labels(("cup", "pan"), stills), tmp_path / "shifted")
    assert len({tuple(still.objects.boxes[0]) for still in shifted.videos}) == 3
    for still in shifted.videos:
        x1, y1, x2, y2 = still.objects.boxes[0].astype(int)
        assert (next(read_frames(still, [0]))[y1:y2, x1:x2] == image[10:20, 15:25]).all()
        assert still.complete_classes == {"cup"}


def test_multi_frame_video_is_rejected(tmp_path):
    video = Video("clip", 40, 30, np.arange(2), Objects.from_columns())
    with pytest.raises(InputError, match="only still images"):
        write_shifted_dataset(Labels(("cup",), (video,)), tmp_path / "shifted")
    assert not list(tmp_path.iterdir())
