import zipfile

import numpy as np
import PIL.Image
import pytest

from mmocc.io.annotations.formats import read_labels
from mmocc.utils.errors import InputError

LABELS_XML = "<labels><label><name>vis</name></label><label><name>écrou</name></label></labels>"


def format_box(frame, x=0, outside=0, occluded=0, children="", extra_xml=""):
    corners = f'xtl="{x}" ytl="0" xbr="{x + 10}" ybr="20"'
    flags = f'outside="{outside}" occluded="{occluded}"'
    return f'<box frame="{frame}" {corners} {flags} {extra_xml}>{children}</box>'


def format_track(id, *boxes, extra_xml=""):
    return f'<track id="{id}" label="écrou" {extra_xml}>{"".join(boxes)}</track>'


def format_image(id, name, children="", width=64, extra_xml=""):
    return (
        f'<image id="{id}" name="{name}" width="{width}" height="48" {extra_xml}>{children}</image>'
    )


def format_task(size, start=0, step=1, id=1, mode="interpolation", extra_xml="", tag="task"):
    return (
        f"<{tag}><id>{id}</id><name>task{id}</name><size>{size}</size><mode>{mode}</mode>"
        f"<start_frame>{start}</start_frame><frame_filter>step={step}</frame_filter>"
        f"<original_size><width>64</width><height>48</height></original_size>{extra_xml}{LABELS_XML}</{tag}>"
    )


@pytest.fixture
def write_export(tmp_path):
    def write_file(meta, *body):
        path = tmp_path / "annotations.xml"
        path.write_text(f"<annotations><meta>{meta}</meta>{''.join(body)}</annotations>", "utf-8")
        return path

    return write_file


def read_single_video(path, **options):
    (video,) = read_labels(path, **options).videos
    return video


def test_outside_rows_are_dropped_and_gaps_are_reported_or_filled(write_export, caplog):
    boxes = format_box(0), format_box(1, 99, outside=1), format_box(4, 40), format_box(5, outside=1)
    path = write_export(format_task(7), format_track(0, *boxes))
    with caplog.at_level("INFO", "mmocc"):
        unfilled = read_single_video(path)
    assert unfilled.objects.frames.tolist() == [0, 4]
    assert unfilled.frame_ids.tolist() == list(range(7))
    assert "1 gap where a track goes outside and returns" in caplog.text
    filled = read_single_video(path, fill_gaps=True).objects
    assert filled.boxes[:, 0].tolist() == [0, 10, 20, 30, 40]
    np.testing.assert_array_equal(filled.visibility, [np.nan, 0, 0, 0, np.nan])
    assert filled.occluded.tolist() == [0, 1, 1, 1, 0]


def test_occluded_is_a_flag_and_visibility_comes_only_from_its_attribute(write_export):
    attributes = [f'<attribute name="Visibility">{text}</attribute>' for text in ("0.25", "low")]
    boxes = (
        format_box(0, occluded=1),
        format_box(1, children=attributes[0]),
        format_box(2, children=attributes[1]),
    )
    objects = read_single_video(write_export(format_task(3), format_track(0, *boxes))).objects
    assert objects.occluded.tolist() == [1, 0, 0]
    np.testing.assert_array_equal(objects.visibility, [np.nan, 0.25, np.nan])


def test_percentage_visibility_is_converted_to_fraction(write_export):
    attribute_xml = "<attribute><name>visibility</name><values>0\n100\n5</values></attribute>"
    meta = format_task(1).replace(
        "</name></label>", f"</name><attributes>{attribute_xml}</attributes></label>"
    )
    path = write_export(
        meta, format_track(0, format_box(0, children='<attribute name="visibility">1</attribute>'))
    )
    assert read_single_video(path).objects.visibility.tolist() == [0.01]


def test_visibility_range_is_declared_per_label(write_export):
    attribute_xml = "<attribute><name>visibility</name><values>0\n100\n5</values></attribute>"
    meta = format_task(1).replace(
        "vis</name>", f"vis</name><attributes>{attribute_xml}</attributes>"
    )
    visible_box = format_box(0, children='<attribute name="visibility">1</attribute>')
    path = write_export(
        meta, format_track(0, visible_box).replace("écrou", "vis"), format_track(1, visible_box)
    )
    assert read_single_video(path).objects.visibility.tolist() == [0.01, 1]


@pytest.mark.parametrize("tag", ["task", "job"])
def test_start_frame_and_step_select_source_frames(write_export, tag):
    video = read_single_video(
        write_export(
            format_task(4, 10, 3, tag=tag),
            format_track(0, format_box(13), format_box(16, outside=1)),
        )
    )
    assert video.frame_ids.tolist() == [10, 13, 16, 19]
    assert video.objects.frames.tolist() == [13]


def test_project_offsets_accumulate_by_task_id_within_subset(write_export):
    tasks = [
        format_task(2, 5, 2, id=10, extra_xml="<subset>a</subset><source>late.mp4</source>"),
        format_task(3, 4, 2, id=9, extra_xml="<subset>a</subset>"),
        format_task(2, id=11, extra_xml="<subset>b</subset>"),
    ]
    path = write_export(
        f"<project><tasks>{''.join(tasks)}</tasks>{LABELS_XML}</project>",
        format_track(0, format_box(8), extra_xml='task_id="9"'),
        format_track(1, format_box(17), extra_xml='task_id="10"'),
        format_track(2, format_box(1), extra_xml='task_id="11"'),
    )
    frames_by_video = {
        video.name: (video.frame_ids.tolist(), video.objects.frames.tolist())
        for video in read_labels(path).videos
    }
    assert frames_by_video == {
        "task9": ([4, 6, 8], [8]),
        "late": ([5, 7], [7]),
        "task11": ([0, 1], [1]),
    }


def test_deleted_frames_are_unlabeled(write_export):
    track_with_gap = format_track(
        0, format_box(0), format_box(3), format_box(4), extra_xml='source="manual"'
    )
    assert read_single_video(write_export(format_task(7), track_with_gap)).frame_ids.tolist() == [
        0,
        3,
        4,
    ]
    images = [format_image(frame, f"frame_{frame:06d}") for frame in (0, 1, 3)]
    assert read_single_video(write_export(format_task(4), *images)).frame_ids.tolist() == [0, 1, 3]


def test_unterminated_shape_does_not_imply_deleted_frames(write_export):
    shape = format_track(1, format_box(2), extra_xml='source="manual"')
    path = write_export(
        format_task(4),
        format_track(0, format_box(0), format_box(1, outside=1), extra_xml='source="manual"'),
        shape,
    )
    assert read_single_video(path).frame_ids.tolist() == [0, 1, 2, 3]


def test_gap_on_frame_labeled_by_another_track_is_interpolated(write_export):
    video = read_single_video(
        write_export(
            format_task(3),
            format_track(0, format_box(0), format_box(2, 20)),
            format_track(1, format_box(1), format_box(2)),
        )
    )
    assert video.get_objects(1).boxes[:, 0].tolist() == [0, 10]


def test_zipped_export_is_read_and_duplicate_box_is_removed(write_export, tmp_path):
    path = write_export(
        format_task(2, extra_xml="<source>clip.mov</source>"),
        format_track(3, format_box(0), format_box(0, 30), format_box(1)),
    )
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.write(path, "annotations.xml")
        archive.writestr("__MACOSX/._annotations.xml", b"\0\5")
    video = read_single_video(tmp_path / "export.zip")
    assert (video.name, video.path) == ("clip", tmp_path / "clip.mov")
    assert video.objects.frames.tolist() == [0, 1]


def test_image_task_is_video_only_with_uniform_names_and_sizes(write_export, tmp_path):
    shape = format_box(0).replace('frame="0"', 'label="vis"')
    meta = format_task(2, mode="annotation")
    video = read_single_video(
        write_export(meta, format_image(0, "f9.png", shape), format_image(1, "f10.png"))
    )
    assert video.files == [str(tmp_path / "f9.png"), str(tmp_path / "f10.png")]
    stills = read_labels(
        write_export(meta, format_image(0, "a.png"), format_image(1, "b.png", shape, 30))
    ).videos
    assert [(still.name, still.width, len(still.objects)) for still in stills] == [
        ("a", 64, 0),
        ("b", 30, 1),
    ]


def test_exported_frame_paths_are_resolved(write_export, tmp_path):
    (tmp_path / "images").mkdir()
    for frame in (2, 4):
        PIL.Image.new("RGB", (64, 48)).save(tmp_path / f"images/frame_{frame:06d}.PNG")
    write_export(format_task(2, 2, 2), format_track(0, format_box(2), format_box(4)))
    assert read_single_video(tmp_path).files[1] == str(tmp_path / "images/frame_000004.PNG")


def test_rotated_box_becomes_its_axis_aligned_bounds(write_export):
    video = read_single_video(
        write_export(format_task(1), format_track(0, format_box(0, extra_xml='rotation="90"')))
    )
    np.testing.assert_allclose(video.objects.boxes, [[-5, 5, 15, 15]])


@pytest.mark.parametrize(
    ("invalid_box", "message"),
    [
        (format_box(9), "track 12, frame 9 .*not in the task"),
        (format_box(1).replace('ybr="20"', 'ybr="-1"'), "track 12, frame 1 .*negative"),
        (format_box(1).replace('ybr="20"', 'ybr="NaN"'), "track 12, frame 1 .*NaN"),
        (format_box(1).replace('ybr="20"', ""), "track 12, frame 1 .*corners"),
    ],
)
def test_invalid_box_error_names_track_and_frame(write_export, invalid_box, message):
    with pytest.raises(InputError, match=message):
        read_labels(write_export(format_task(3), format_track(12, format_box(0), invalid_box)))
