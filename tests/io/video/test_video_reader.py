import struct
from fractions import Fraction
from itertools import islice

import av
import numpy as np
import PIL.Image
import pytest

from mmocc.io.video import seeking
from mmocc.io.video.labeled_frames import get_readable_frame_indices, read_frames
from mmocc.io.video.video_reader import probe_video, read_source_frames, read_video
from mmocc.io.video.video_writer import VideoWriter
from mmocc.structures import Objects, Video
from mmocc.utils.errors import InputError

FRAME_COUNT = 120
VARIABLE_TIMESTAMPS = np.cumsum(
    np.random.default_rng(0).choice([10, 33, 34, 200], FRAME_COUNT)
).tolist()
H264 = {"g": "24", "bf": "3", "b_strategy": "0", "sc_threshold": "0", "preset": "veryfast"}
OPEN_GOP = {**H264, "x264-params": "open-gop=1"}


def create_frame(frame_index, height=48, width=64):
    """A moving texture with the frame's index in binary along the top."""
    texture = np.random.default_rng(0).integers(60, 200, (height // 8 + 1, 9, 3), np.uint8)
    image = np.roll(texture.repeat(8, 0).repeat(width // 8, 1), frame_index, 1)[
        :height, :width
    ].copy()
    image[:8, :64] = (255 * (frame_index >> np.arange(8) & 1)).repeat(8)[:, None]
    return image


def decode_frame_index(image):
    return int((image[4, 4:64:8, 1] > 127) @ (1 << np.arange(8)))


def encode_video(
    path, codec="libx264", options=H264, *, timestamps=None, count=FRAME_COUNT, **settings
):
    size, container_options = settings.get("size", (48, 64)), settings.get("container_options", {})
    with av.open(str(path), "w", container_options=container_options) as container:
        stream = container.add_stream(codec, 25, options)
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = size, settings.get("pix_fmt", "yuv420p")
        context.time_base = Fraction(1, 1000 if timestamps else 25)
        for frame_index in range(count):
            frame = av.VideoFrame.from_ndarray(create_frame(frame_index, *size), format="rgb24")
            frame.pts, frame.time_base = (
                timestamps[frame_index] if timestamps else frame_index,
                context.time_base,
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def remux_video(source, target, *, skip=0, shift=0):
    with av.open(str(source)) as input_container, av.open(str(target), "w") as output_container:
        stream = output_container.add_stream_from_template(input_container.streams.video[0])
        for packet in islice(input_container.demux(video=0), skip, FRAME_COUNT):
            ticks = int(Fraction(shift, 25) / Fraction(str(packet.time_base)))
            packet.pts, packet.dts, packet.stream = packet.pts - ticks, packet.dts - ticks, stream
            output_container.mux(packet)
    return target


def patch_bytes(path, marker, offset, replacement):
    data = bytearray(path.read_bytes())
    start = data.rindex(marker) + offset
    data[start : start + len(replacement)] = replacement
    path.write_bytes(data)
    return path


def encode_concatenated_video(path):
    path.write_bytes(2 * encode_video(path, count=FRAME_COUNT // 2).read_bytes())
    return path


def create_labeled_video(frame_ids=(0,), **media):
    return Video("clip", None, None, np.array(frame_ids), Objects.from_columns(), **media)


VIDEO_FACTORIES = {
    "b-frames.mp4": encode_video,
    "variable-rate.mp4": lambda path: encode_video(path, timestamps=VARIABLE_TIMESTAMPS),
    "variable-rate.mkv": lambda path: encode_video(path, timestamps=VARIABLE_TIMESTAMPS),
    "open-gop.mp4": lambda path: encode_video(path, options=OPEN_GOP),
    "intra-refresh.mp4": lambda path: encode_video(path, options={**H264, "intra-refresh": "1"}),
    "fragments.mp4": lambda path: encode_video(
        path, container_options={"movflags": "frag_keyframe+empty_moov"}
    ),
    "edit-list.mp4": lambda path: remux_video(
        encode_video(path.with_stem("complete")), path, shift=7
    ),
    "cut-mid-gop.mkv": lambda path: remux_video(
        encode_video(path.with_suffix(".mp4")), path, skip=5
    ),
    "hevc.mov": lambda path: encode_video(
        path, "libx265", {"g": "24", "preset": "ultrafast", "x265-params": "log-level=none"}
    ),
    "vp9.webm": lambda path: encode_video(path, "libvpx-vp9", {"g": "24", "deadline": "realtime"}),
    "h264.avi": encode_video,
    "mpeg4.avi": lambda path: encode_video(path, "mpeg4", {"bf": "2"}),
    "wrong-count.avi": lambda path: patch_bytes(
        encode_video(path), b"strh", 40, struct.pack("<I", 500)
    ),
    "transport.ts": lambda path: encode_video(path, options=OPEN_GOP),
    "concatenated.ts": encode_concatenated_video,
    "mpeg2.mpg": lambda path: encode_video(path, "mpeg2video", {"bf": "2"}),
    "raw.h264": encode_video,
}


@pytest.mark.parametrize("file_name", VIDEO_FACTORIES)
def test_seeking_equals_sequential_decoding(tmp_path, file_name):
    path = VIDEO_FACTORIES[file_name](tmp_path / file_name)
    with av.open(str(path)) as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert probe_video(path).frame_count == len(expected) > 90
    np.testing.assert_array_equal(list(read_video(path)), expected)
    rng = np.random.default_rng(1)
    for start in (*rng.integers(0, len(expected), 8), 47, 48, 49, len(expected) - 1, 500):
        clip = list(read_video(path, start, start + 3))
        np.testing.assert_array_equal(clip, expected[start : start + 3])
    for size in (1, 2, 2, 3, 5, 20):
        indices = np.sort(rng.integers(0, len(expected), size))
        clip = list(read_frames(create_labeled_video(path=path), indices))
        np.testing.assert_array_equal(clip, [expected[index] for index in indices])


@pytest.mark.parametrize(
    "file_name", ["b-frames.mp4", "variable-rate.mkv", "h264.avi", "transport.ts"]
)
def test_seeking_skips_earlier_packets(tmp_path, file_name, monkeypatch):
    path = VIDEO_FACTORIES[file_name](tmp_path / file_name)
    probe_video(path)
    original_read_packets, packet_log = seeking.Decoder.read_packets, []
    monkeypatch.setattr(
        seeking.Decoder,
        "read_packets",
        lambda self: (packet_log.append(1) or packet for packet in original_read_packets(self)),
    )
    assert decode_frame_index(next(read_video(path, 110))) == 110
    assert len(packet_log) < 70


@pytest.mark.parametrize("clockwise", range(4))
def test_rotation_metadata_is_applied(tmp_path, clockwise):
    path = encode_video(tmp_path / "phone.mp4", count=50)
    unrotated = list(read_video(path))
    cos, sin = [(1, 0), (0, 1), (-1, 0), (0, -1)][clockwise]
    patch_bytes(
        path, b"tkhd", 44, struct.pack(">5i", *(value << 16 for value in (cos, sin, 0, -sin, cos)))
    )
    rotated = np.rot90(unrotated, -clockwise, (1, 2))
    np.testing.assert_array_equal(list(read_video(path)), rotated)
    np.testing.assert_array_equal(next(read_video(path, 49)), rotated[49])
    assert (probe_video(path).height, probe_video(path).width) == rotated.shape[1:3]


@pytest.mark.parametrize(
    ("pix_fmt", "size"),
    [
        ("yuv444p", (47, 65)),
        ("gray", (48, 64)),
        ("yuv420p10le", (48, 64)),
        ("yuv420p", (2160, 3840)),
    ],
)
def test_odd_size_grayscale_10_bit_and_4k_frames_decode_to_rgb(tmp_path, pix_fmt, size):
    options = {"preset": "ultrafast"}
    path = encode_video(tmp_path / "a.mp4", options=options, count=2, pix_fmt=pix_fmt, size=size)
    images = list(read_video(path))
    assert [decode_frame_index(image) for image in images] == [0, 1]
    assert all(image.shape == (*size, 3) and image.dtype == np.uint8 for image in images)
    assert images[0].flags.c_contiguous and images[0].flags.writeable


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts"])
def test_truncated_file_yields_intact_frames_and_reports_next_index(tmp_path, suffix):
    container_options = {"movflags": "faststart"} if suffix == ".mp4" else {}
    path = encode_video(tmp_path / f"a{suffix}", container_options=container_options, count=30)
    all_frames, data = list(read_video(path)), path.read_bytes()
    with av.open(str(path)) as container:
        packet_offsets = [packet.pos for packet in container.demux(video=0)]
    for packet_count, extra_bytes in ((14, 0), (15, 9), (16, 0), (17, 9), (29, 9)):
        path.write_bytes(
            data[: packet_offsets[packet_count] + extra_bytes + 100 * (suffix == ".ts")]
        )
        images = []
        with pytest.raises(InputError, match="truncated") as raised:
            images.extend(read_video(path))
        assert packet_count - 4 <= len(images) == probe_video(path).frame_count
        assert f"a{suffix}: frame {len(images)}:" in str(raised.value)
        assert all(
            np.array_equal(actual, expected)
            for actual, expected in zip(images, all_frames, strict=False)
        )


@pytest.mark.parametrize("size", [(48, 64), (360, 640)], ids=["one-thread", "threads"])
def test_decoding_stops_at_corrupt_packet(tmp_path, size):
    path = encode_video(tmp_path / "a.mp4", size=size, count=40)
    with av.open(str(path)) as container:
        packet_offset = [packet.pos for packet in container.demux(video=0)][21]
    data = path.read_bytes()
    path.write_bytes(data[:packet_offset] + b"\xff" * 12 + data[packet_offset + 12 :])
    frame_indices = []
    with pytest.raises(InputError, match="damaged") as raised:
        frame_indices.extend(map(decode_frame_index, read_video(path)))
    assert frame_indices == list(range(len(frame_indices))) and 18 <= len(frame_indices) <= 24
    assert f"frame {len(frame_indices)}:" in str(raised.value)


def test_modifying_frame_does_not_affect_next_frame(tmp_path):
    path = encode_video(tmp_path / "screen.mov", "qtrle", {}, count=4, pix_fmt="rgb24")
    for frame_index, image in enumerate(read_video(path)):
        np.testing.assert_array_equal(image, create_frame(frame_index))
        image[:] = 0


def test_non_utf8_metadata_is_ignored(tmp_path):
    path = patch_bytes(encode_video(tmp_path / "a.avi", count=3), b"Lavf", 1, b"\xe9")
    assert [decode_frame_index(image) for image in read_video(path)] == [0, 1, 2]


def test_unsupported_color_space_error_names_file(tmp_path):
    path = encode_video(tmp_path / "a.mp4", options={"x264-params": "colormatrix=YCgCo"}, count=2)
    with pytest.raises(InputError, match="a.mp4: frame 0: .*color space"):
        list(read_video(path))


def test_trailing_data_after_last_mp4_box_is_ignored(tmp_path):
    path = encode_video(tmp_path / "a.mp4", count=5)
    path.write_bytes(path.read_bytes() + b"vendor-specific trailer")
    assert len(list(read_video(path))) == 5


def test_invalid_source_error_names_path(tmp_path):
    data = encode_video(tmp_path / "complete.mp4").read_bytes()
    (tmp_path / "directory").mkdir()
    for name, content, cause in (
        ("missing.mp4", None, "no such file"),
        ("directory", None, "contains no images"),
        ("empty.mp4", b"", "is not a video"),
        ("notes.txt", b"1,2,3\n" * 500, "video"),
        ("unfinished.mp4", data[: len(data) // 2], "frame 0: the file is truncated"),
        ("still.jpg", b"text", "is not an image"),
    ):
        if content is not None:
            (tmp_path / name).write_bytes(content)
        for read in (probe_video, lambda path: list(read_video(path))):
            with pytest.raises(InputError, match=f"{name}: .*{cause}"):
                read(tmp_path / name)


def test_file_name_is_not_parsed_as_protocol_or_pattern(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with VideoWriter("data:caméra 100%d.mp4") as writer:
        writer.write(create_frame(5))
    assert [decode_frame_index(image) for image in read_video("data:caméra 100%d.mp4")] == [5]


def test_directory_is_read_in_natural_order(tmp_path):
    for frame_index in range(12):
        suffix = ("jpg", "JPG", "png")[frame_index % 3]
        PIL.Image.fromarray(create_frame(frame_index)).save(
            tmp_path / f"{frame_index + 1}.{suffix}"
        )
    for other_name in (".DS_Store", "._1.jpg", "Thumbs.db"):
        (tmp_path / other_name).write_text("unrelated")
    assert [decode_frame_index(image) for image in read_video(tmp_path)] == list(range(12))
    assert [decode_frame_index(image) for image in read_video(tmp_path, 9, 99)] == [9, 10, 11]
    assert probe_video(tmp_path).frame_count == 12


def test_images_are_rgb_with_exif_orientation_applied(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6  # Orientation: rotate 90 degrees clockwise.
    PIL.Image.fromarray(np.rot90(create_frame(37))).save(tmp_path / "rotated.jpg", exif=exif)
    assert [decode_frame_index(image) for image in read_video(tmp_path / "rotated.jpg")] == [37]
    assert probe_video(tmp_path / "rotated.jpg").width == 64
    PIL.Image.fromarray(np.full((4, 5), 0x8000, np.uint16)).save(tmp_path / "16-bit.png")
    assert next(read_video(tmp_path / "16-bit.png")).tolist() == [[[128] * 3] * 5] * 4


def test_labeled_frames_are_read_by_index(tmp_path):
    video = create_labeled_video((2, 5), path=encode_video(tmp_path / "a.mp4", count=8))
    assert get_readable_frame_indices(video).tolist() == [2, 3, 4, 5]
    first, second = read_frames(video, [7, 7])
    assert decode_frame_index(first) == decode_frame_index(second) == 7 and not np.shares_memory(
        first, second
    )
    with pytest.raises(InputError, match="frame 90: it has only 8 frames"):
        list(read_frames(video, [1, 90]))

    files = [str(tmp_path / f"{frame_index}.png") for frame_index in (2, 5)]
    for frame_index, file in zip((2, 5), files, strict=True):
        PIL.Image.fromarray(create_frame(frame_index)).save(file)
    image_video = create_labeled_video((2, 5), files=files)
    assert [
        decode_frame_index(image)
        for image in read_frames(image_video, get_readable_frame_indices(image_video))
    ] == [2, 5]
    with pytest.raises(InputError, match="frame 3: the labels name no image"):
        list(read_frames(image_video, [3]))
    with pytest.raises(InputError, match=r"`convert\(video=VIDEO\)`"):
        list(read_frames(create_labeled_video(), [0]))


@pytest.mark.parametrize(
    "file_name", ["variable-rate.mp4", "h264.avi", "concatenated.ts", "raw.h264"]
)
def test_reencoding_preserves_timestamps(tmp_path, file_name):
    path = VIDEO_FACTORIES[file_name](tmp_path / file_name)
    with VideoWriter(tmp_path / "copy.mp4", probe_video(path).fps) as writer:
        for frame in read_source_frames(path):
            writer.write(frame.image, frame.timestamp)
    timestamps = (
        np.array(VARIABLE_TIMESTAMPS) / 1000
        if "variable" in file_name
        else np.arange(FRAME_COUNT) / 25
    )
    copied = [frame.timestamp for frame in read_source_frames(tmp_path / "copy.mp4")]
    np.testing.assert_allclose(copied, timestamps - timestamps[0], atol=1e-4)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("size", [(48, 64), (47, 65)])
def test_writer_preserves_size_frame_rate_and_color(tmp_path, size, name):
    image = np.full((*size, 3), (200, 40, 90), np.uint8)
    with VideoWriter(tmp_path / name, fps=30000 / 1001) as writer:
        for _ in range(3):
            writer.write(image)
    info = probe_video(tmp_path / name)
    assert (info.height, info.width, info.frame_count) == (*size, 3)
    assert info.fps == pytest.approx(29.97, abs=0.01)
    np.testing.assert_allclose(next(read_video(tmp_path / name)), image, atol=3)


def test_lower_crf_reduces_error(tmp_path):
    errors = []
    for crf in (5, 40):
        with VideoWriter(tmp_path / "a.mp4", crf=crf) as writer:
            writer.write(create_frame(0))
        errors.append(
            np.abs(next(read_video(tmp_path / "a.mp4")) - create_frame(0).astype(int)).mean()
        )
    assert errors[0] < errors[1]


def test_failed_write_leaves_no_file(tmp_path):
    with pytest.raises(InputError, match="cannot follow"), VideoWriter(tmp_path / "a.mp4") as video:
        video.write(create_frame(0))
        video.write(create_frame(0, height=64))
    assert not list(tmp_path.iterdir())
