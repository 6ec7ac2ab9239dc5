import io
import json
import signal
import socket
import threading
import weakref
from collections import deque
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

import mmocc
from mmocc.apis.detect import detect
from mmocc.cli import main
from mmocc.inference.detector_protocol import Detector
from mmocc.inference.pipeline import VideoPipeline
from mmocc.io.video import live
from mmocc.io.video.video_reader import probe_video, read_source_frames, read_video
from mmocc.io.video.video_writer import VideoWriter
from mmocc.structures import Detections
from mmocc.utils.errors import InputError


def create_frame(frame_index, size=(48, 64)):
    return np.full((*size, 3), 8 * (frame_index % 30), np.uint8)


def write_video(path, length=10, *, first_index=0, size=(48, 64), timestamps=None):
    with VideoWriter(path, fps=10) as writer:
        for frame_index in range(length):
            writer.write(
                create_frame(first_index + frame_index, size),
                timestamps[frame_index] if timestamps else None,
            )
    return path


class BrightnessDetector(Detector):
    """Outputs the index that a frame's brightness encodes as the x1 of its first box."""

    classes, size, resizes_frames, has_memory_map = ("cup", "écrou"), (48, 64), True, True

    def __init__(self, latency, causal, on_frame):
        self.latency, self.causal, self.on_frame = latency, causal, on_frame
        self.batch_pixel_count, self.batch_sizes = 0, set()

    def detect_batches(self, batches, *, memory, memory_maps):
        self.memory = memory
        for step, index in enumerate(self._decode_indices(batches)):
            boxes = np.array([[index, 8, 40, 20], [5, 5, 9, 9]], float)
            detections = Detections(boxes, np.array([0.9, 0.01]), np.array([0, 1]))
            yield detections, np.full((3, 4), 0.5**step) if memory_maps else None

    def _decode_indices(self, batches):
        """Yield each index `latency` frames late, or after the last frame if not causal."""
        indices = deque()
        for batch in batches:
            self.batch_sizes.add(len(batch))
            for image in batch:
                self.on_frame(image)
                indices.append(round(image.mean() / 8))
                if self.causal and len(indices) > self.latency:
                    yield indices.popleft()
        yield from indices


def create_model(latency=0, causal=True, on_frame=lambda image: None):
    return VideoPipeline(BrightnessDetector(latency, causal, on_frame), None)


def read_output_rows(path="out.jsonl"):
    rows = map(json.loads, Path(path).read_text(encoding="utf-8").splitlines())
    return [(row["video"], row["frame"], row["detections"][0]["bbox"][0]) for row in rows]


def read_rendered_indices(path="v.mp4"):
    return [round(image[-20:-4, :16].mean() / 8) for image in read_video(path)]


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "model", [create_model(), create_model(latency=3), create_model(causal=False)]
)
def test_every_frame_is_written_and_rendered_at_its_timestamp(model):
    timestamps = [0, 0.03, 0.5, 0.55, 2, 2.1]
    write_video("clip.mp4", 6, size=(47, 601), timestamps=timestamps)
    assert detect(model, "clip.mp4", out="out.jsonl", render="v.mp4") == {"clip": 6}
    assert read_output_rows() == [("clip", frame_index, frame_index) for frame_index in range(6)]
    assert read_rendered_indices() == list(range(6))
    assert [frame.timestamp for frame in read_source_frames(Path("v.mp4"))] == pytest.approx(
        timestamps
    )
    with av.open("v.mp4") as container:
        context = container.streams.video[0].codec_context
        assert (context.name, context.pix_fmt, context.width) == ("h264", "yuv420p", 602)


@pytest.mark.parametrize("causal", [True, False])
def test_buffered_frame_count_is_bounded(causal):
    live_images, live_counts = weakref.WeakValueDictionary(), []

    def record_live_images(image):
        live_images[len(live_counts)] = image
        live_counts.append(len(live_images))

    model = create_model(latency=2, causal=causal, on_frame=record_live_images)
    detect(model, write_video("clip.mp4", 80, size=(8, 512)), out="out.jsonl", render="v.mp4")
    assert len(live_counts) == 80 and max(live_counts) < 16


def test_memory_map_is_rendered_next_to_frame_and_decays():
    detect(
        create_model(), write_video("a.mp4", 4), out="out.jsonl", render="v.mp4", show_memory=True
    )
    images = list(read_video("v.mp4"))
    assert images[0].shape == (384, 1024, 3)
    assert (np.diff([image[:, 512:].mean() for image in images]) < -5).all()


def test_command_forwards_options(monkeypatch):
    model, calls = create_model(), []
    model.detector.batch_pixel_count = 2 * 48 * 64
    monkeypatch.setattr(
        "mmocc.apis.detect.load", lambda *positional, **_: calls.append(positional) or model
    )
    write_video("clip.mp4", 2)
    arguments = "m.pth clip.mp4 --out out.jsonl --classes écrou --no-memory --device cpu"
    assert main(["detect", *arguments.split(), "--render", "v.mp4", "--threshold", "0"]) == 0
    assert calls == [("m.pth", "cpu")]
    assert (model.detector.memory, model.detector.batch_sizes) == (False, {2})
    assert read_output_rows() == [("clip", 0, 5), ("clip", 1, 5)]
    assert next(read_video("v.mp4")).max() > 200  # The low-score box is drawn.
    assert main(["detect", *arguments.replace("écrou", "nut").split()]) == 1


def test_inputs_with_equal_stems_get_unique_names():
    paths = ["a/clip.mp4", "b/clip.mp4", "b/clip.mkv", "a_clip.mp4.mp4"]
    for first_index, path in enumerate(paths):
        write_video(path, 1, first_index=first_index)
    detect(create_model(), paths, out="out.jsonl", render="v.mp4")
    names = ["a/clip.mp4", "b/clip.mp4", "clip.mkv", "a_clip.mp4"]
    assert read_output_rows() == [(name, 0, first_index) for first_index, name in enumerate(names)]
    assert [read_rendered_indices(path) for path in sorted(Path().glob("v-*.mp4"))] == [
        [0],
        [1],
        [2],
        [3],
    ]


def test_image_directory_ends_at_first_size_change():
    Path("0001").mkdir()
    for frame_index, size in enumerate([(48, 64), (48, 64), (20, 31)]):
        cv2.imwrite(f"0001/{frame_index}.png", create_frame(frame_index, size))
    with pytest.raises(InputError, match=r"0001: Frame 2 has shape \(20, 31, 3\)"):
        detect(create_model(), ["0001", "0001/2.png"], out="out.jsonl", render="v.mp4")
    assert read_output_rows() == [("0001", 0, 0), ("0001", 1, 1), ("2", 0, 2)]
    assert probe_video("v-0001.mp4").frame_count == 2


def test_labels_input_spans_first_to_last_labeled_frame():
    write_video("data/file.mp4")
    labels = {
        "categories": [{"id": 1, "name": "cup"}],
        "videos": [{"id": 1, "name": "bench", "file_name": "file.mp4"}],
        "images": [{"id": frame, "video_id": 1, "frame_id": frame} for frame in (3, 6)],
        "annotations": [],
    }
    Path("data/val.json").write_text(json.dumps(labels))
    detect(create_model(), "data/val.json", out="out.jsonl")
    assert read_output_rows() == [
        ("bench", frame_index, frame_index) for frame_index in (3, 4, 5, 6)
    ]
    with pytest.raises(InputError, match="file.mp4: is an input"):
        detect(create_model(), "data/val.json", out="out.jsonl", render="data/file.mp4")
    with pytest.raises(InputError, match="'bench' twice"):
        detect(create_model(), ["data/val.json"] * 2, out="out.jsonl")


@pytest.mark.parametrize("model", [create_model(latency=3), create_model(causal=False)])
def test_truncated_video_keeps_intact_frames_and_other_inputs(model):
    truncated_path = Path(write_video("truncated.mp4", 20))
    truncated_path.write_bytes(truncated_path.read_bytes()[:-3])
    with pytest.raises(InputError, match="truncated.mp4: frame 19: the file is truncated"):
        detect(
            model, [truncated_path, write_video("complete.mp4", 1)], out="out.jsonl", render="v.mp4"
        )
    assert read_output_rows() == [
        ("truncated", frame_index, frame_index) for frame_index in range(19)
    ] + [("complete", 0, 0)]
    assert read_rendered_indices("v-truncated.mp4") == list(range(19))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_run_leaves_valid_output(monkeypatch, signal_number):
    model = create_model(
        on_frame=lambda image: image.mean() > 52 and signal.raise_signal(signal_number)
    )
    monkeypatch.setattr("mmocc.apis.detect.load", lambda *_, **__: model)
    inputs = [write_video("a.mp4", 20), write_video("b.mp4", 1)]
    assert main(["detect", "m.pth", *inputs, "--out", "out.jsonl", "--render", "v.mp4"]) == 130
    assert read_output_rows() == [("a", frame_index, frame_index) for frame_index in range(7)]
    assert read_rendered_indices("v-a.mp4") == list(range(7))


def test_rejected_frame_ends_only_its_video():
    def reject_frame(image):
        if image.mean() > 12:
            raise InputError("Frame 2 has another size.")

    with pytest.raises(InputError, match="a: Frame 2"):
        detect(
            create_model(on_frame=reject_frame),
            [write_video("a.mp4"), write_video("b.mp4", 1)],
            out="out.jsonl",
        )
    assert read_output_rows() == [("a", 0, 0), ("a", 1, 1), ("b", 0, 0)]


def test_model_error_leaves_existing_output_unchanged():
    Path("out.jsonl").write_text("older")
    model = create_model(on_frame=lambda image: image.mean() > 52 and 1 / 0)
    with pytest.raises(ZeroDivisionError):
        detect(model, write_video("a.mp4"), out="out.jsonl", render="v.mp4", overwrite=True)
    assert sorted(path.name for path in Path().iterdir()) == ["a.mp4", "out.jsonl"]
    assert Path("out.jsonl").read_text() == "older"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.mp4 b.mp4 --out o", "b.mp4: no such file"),
        ("a.mp4 ./a.mp4 --out o", "is given twice"),
        ("a.mp4 --out o --render ./a.mp4", "a.mp4: is an input"),
        ("a.mp4 --out m.pth", "m.pth: is an input"),
        ("a.mp4 --out v.mp4", "must end in .jsonl"),
        ("a.mp4 --out .", "is a directory"),
        ("a.mp4 --out a.mp4/o", "not a writable directory"),
        ("a.mp4 --out o --render v.gif", "must end in .mp4"),
        ("a.mp4 --out o --show-memory", "Add --render"),
        ("a.mp4 --out o --threshold 30", "from 0 to 1"),
        ("0 a.mp4 --out o", "only input"),
    ],
)
def test_invalid_arguments_are_reported_before_model_loads(arguments, message, capsys, monkeypatch):
    monkeypatch.delattr("mmocc.apis.detect.load")
    write_video("a.mp4", 1)
    Path("m.pth").touch()
    assert main(["detect", "m.pth", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["a.mp4", "m.pth"]


@pytest.fixture
def advance_camera(monkeypatch):
    """Install a fake camera, and yield a function that makes it capture five more frames."""
    capture_requested, capture_finished = threading.Semaphore(0), threading.Semaphore(0)

    class FakeCamera:
        def __init__(self, index):
            self.frame_indices, self.isOpened, self.get = (
                count(),
                lambda: index == 0,
                lambda _: 30.0,
            )

        def read(self):
            frame_index = next(self.frame_indices)
            if frame_index % 5 == 1:
                if frame_index > 1:
                    capture_finished.release()
                capture_requested.acquire()
            return True, create_frame(frame_index)

        def release(self):
            pass

    def capture_frames():
        capture_requested.release()
        assert capture_finished.acquire(timeout=10)

    monkeypatch.setattr(cv2, "VideoCapture", FakeCamera)
    yield capture_frames
    capture_requested.release(10)


def test_camera_drops_frames_and_ends_on_interrupt(advance_camera):
    model = create_model(
        on_frame=lambda image: (
            signal.raise_signal(signal.SIGINT) if image.mean() > 150 else advance_camera()
        )
    )
    model.detector.batch_pixel_count = 2 * 48 * 64
    assert detect(model, 0, out="out.jsonl", render="v.mp4") == {"camera0": 4}
    assert read_output_rows() == [
        ("camera0", frame_index, frame_index) for frame_index in (0, 5, 10, 15)
    ]
    assert read_rendered_indices() == [0, 5, 10, 15]
    assert (model.detector.memory, model.detector.batch_sizes) == (True, {1})


def test_non_causal_model_and_missing_camera_are_rejected(advance_camera):
    with pytest.raises(InputError, match="is not causal"):
        detect(create_model(causal=False), 0, out="out.jsonl")
    with pytest.raises(InputError, match="camera 1: cannot be opened"):
        detect(create_model(), 1, out="out.jsonl")


def test_camera_result_is_yielded_before_next_frame_is_read(advance_camera, toy_model, monkeypatch):
    model = mmocc.load(toy_model)
    frames = read_video(0, stop=11)
    results = model.stream(frames)
    assert next(results).track_ids is not None
    advance_camera()
    assert next(frames).mean() == create_frame(5).mean()
    monkeypatch.setattr(model.detector, "causal", False)
    with pytest.raises(InputError, match="is not causal"):
        next(model.stream(read_video(0)))


@pytest.fixture
def server_address(monkeypatch):
    """Serves the working directory. A .ts file has no Content-Length, like a live stream."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = Path(self.path[1:])
            if not path.exists():
                return self.send_error(404)
            self.send_response(200)
            if path.suffix != ".ts":
                self.send_header("Content-Length", str(path.stat().st_size))
            self.end_headers()
            self.wfile.write(path.read_bytes())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{http.server_port}"
        http.shutdown()


def test_stream_drops_frames_and_keeps_source_indices(server_address, monkeypatch):
    data = io.BytesIO()
    with (
        av.open(write_video("a.mp4", 25)) as input_container,
        av.open(data, "w", format="mpegts") as output_container,
    ):
        stream = output_container.add_stream_from_template(input_container.streams.video[0])
        for packet in filter(lambda packet: packet.size, input_container.demux()):
            packet.stream = stream
            output_container.mux(packet)
    Path("feed.ts").write_bytes(data.getvalue())
    has_ended, signal_end = threading.Event(), live.LiveSource._signal_end
    monkeypatch.setattr(
        live.LiveSource, "_signal_end", lambda self: (signal_end(self), has_ended.set())
    )
    detect(
        create_model(on_frame=lambda _: has_ended.wait(10)),
        f"http://{server_address}/feed.ts",
        out="out.jsonl",
    )
    assert len(read_output_rows()) <= 2 and read_output_rows()[-1] == ("feed", 24, 24)


def test_stalled_stream_times_out(monkeypatch):
    monkeypatch.setattr(live, "TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as stalled_server:
        url = f"tcp://127.0.0.1:{stalled_server.getsockname()[1]}"
        with pytest.raises(InputError, match="no data for 0.2 seconds"):
            detect(create_model(), url, out="out.jsonl")
    assert not list(Path().iterdir())


def test_recording_at_url_drops_no_frames_and_error_redacts_credentials(server_address):
    write_video("a.mp4", 25)
    detect(create_model(), f"http://{server_address}/a.mp4", out="out.jsonl")
    assert read_output_rows() == [("a", frame_index, frame_index) for frame_index in range(25)]
    assert len(list(read_video(f"http://{server_address}/a.mp4", 5, 15))) == 10
    with pytest.raises(InputError, match="b.mp4: cannot be opened") as raised:
        detect(
            create_model(), f"http://me:secret@{server_address}/b.mp4?token=secret", out="out.jsonl"
        )
    assert "secret" not in str(raised.value)
