import signal
import subprocess
import sys
from itertools import chain, permutations
from pathlib import Path

import numpy as np
import pytest

from mmocc.apis.detect import detect
from mmocc.inference.detector_protocol import Detector
from mmocc.inference.pipeline import VideoPipeline
from mmocc.inference.sharding import assign_ranks
from mmocc.io.video.video_writer import VideoWriter
from mmocc.structures import Detections
from mmocc.utils.errors import InputError

LENGTHS = {"a": 2, "b": 9, "c": 3, "d": 4}
VIDEOS = [f"{name}.mp4" for name in LENGTHS]


class BrightnessDetector(Detector):
    """Outputs one box, whose x2 is the frame's mean, and calls `on_frame` for each frame."""

    classes, size, resizes_frames = ("cup",), (32, 32), True

    def __init__(self, on_frame):
        self.on_frame = on_frame

    def detect_batches(self, batches, *, memory, memory_maps):
        for image in chain.from_iterable(batches):
            self.on_frame()
            boxes = np.array([[0, 0, image.mean(), 1]])
            yield Detections(boxes, np.ones(1), np.zeros(1, int)), None


def create_model(on_frame=lambda: None):
    return VideoPipeline(BrightnessDetector(on_frame), None)


@pytest.fixture(autouse=True)
def _create_videos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, length in LENGTHS.items():
        with VideoWriter(f"{name}.mp4") as writer:
            for frame_index in range(length):
                writer.write(np.full((32, 32, 3), 16 * length + 8 * frame_index, np.uint8))


@pytest.fixture
def run_rank(monkeypatch):
    def run_detect(rank_index, world_size, model=None, **options):
        monkeypatch.setenv("RANK", str(rank_index))
        monkeypatch.setenv("WORLD_SIZE", str(world_size))
        return detect(
            model or create_model(), VIDEOS, out="out.jsonl", launcher="pytorch", **options
        )

    return run_detect


def list_outputs():
    return sorted({path.name for path in Path().iterdir()} - set(VIDEOS))


@pytest.mark.parametrize("order", [(0,), (1, 0), *permutations(range(3)), (5, 4, 3, 2, 1, 0)])
def test_sharded_output_equals_single_process_output_in_any_order(run_rank, order):
    detect(create_model(), VIDEOS, out="one.jsonl")
    frames = []
    for rank_index in order:
        assert not Path("out.jsonl").exists()
        counts = run_rank(rank_index, len(order), create_model(lambda: frames.append(1)))
    assert list(counts.items()) == list(LENGTHS.items()) and len(frames) == sum(LENGTHS.values())
    assert Path("out.jsonl").read_bytes() == Path("one.jsonl").read_bytes()
    assert list_outputs() == ["one.jsonl", "out.jsonl"]


def test_rank_loads_differ_by_at_most_longest_video():
    rng = np.random.default_rng(0)
    for _ in range(100):
        lengths, rank_count = rng.integers(1, 1000, rng.integers(1, 20)), int(rng.integers(1, 8))
        loads = np.bincount(assign_ranks(lengths.tolist(), rank_count), lengths, rank_count)
        assert np.ptp(loads) <= lengths.max()
        assert np.count_nonzero(loads) == min(rank_count, len(lengths))
    assert assign_ranks([None, 5, None], 3) == assign_ranks([None] * 3, 3) == [0, 1, 2]


def test_only_last_rank_raises_for_truncated_video(run_rank):
    Path("b.mp4").write_bytes(Path("b.mp4").read_bytes()[:-3])
    with pytest.raises(InputError) as single_process_error:
        detect(create_model(), VIDEOS, out="one.jsonl")
    assert run_rank(0, 2) == {"b": 8}
    with pytest.raises(InputError) as last_rank_error:
        run_rank(1, 2)
    assert str(last_rank_error.value) == str(single_process_error.value)
    assert Path("out.jsonl").read_bytes() == Path("one.jsonl").read_bytes()


def test_interrupt_of_one_rank_is_raised_by_last_rank(run_rank):
    run_rank(0, 2, create_model(lambda: signal.raise_signal(signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt):
        run_rank(1, 2)
    assert len(Path("out.jsonl").read_text().splitlines()) == 9


def test_interrupted_ranks_keep_complete_detections_and_renders(run_rank):
    for index in 0, 1:
        run_rank(index, 2, render="v.mp4")
    expected = {name: Path(name).read_bytes() for name in list_outputs()}
    run_rank(0, 2, create_model(lambda: signal.raise_signal(signal.SIGINT)), render="v.mp4")
    with pytest.raises(KeyboardInterrupt):
        run_rank(1, 2, render="v.mp4")
    assert list_outputs() == sorted([*expected, "out.partial.jsonl"])
    assert Path("out.jsonl").read_bytes() == expected["out.jsonl"]
    assert Path("v-b.mp4").read_bytes() == expected["v-b.mp4"]


def test_failed_rank_can_be_rerun_separately(run_rank):
    Path("out.jsonl").write_text("older")
    run_rank(0, 2, overwrite=True)
    with pytest.raises(ZeroDivisionError):
        run_rank(1, 2, create_model(lambda: 1 / 0), overwrite=True)
    assert Path("out.jsonl").read_text() == "older"
    assert run_rank(1, 2, overwrite=True) == LENGTHS and list_outputs() == ["out.jsonl"]


def test_parts_of_different_models_are_not_merged(run_rank, monkeypatch):
    monkeypatch.setattr("mmocc.apis.detect.load", lambda *_, **__: create_model())
    Path("m.pth").write_text("old")
    run_rank(0, 2, "m.pth")
    Path("m.pth").write_text("new")
    with pytest.raises(InputError, match="rank 0 had another model"):
        run_rank(1, 2, "m.pth")
    assert not Path("out.jsonl").exists()
    assert run_rank(0, 2, "m.pth") == LENGTHS


@pytest.mark.parametrize("rank_info", [("", ""), (2, 2), (-1, 2)])
def test_invalid_rank_environment_is_rejected(run_rank, rank_info):
    with pytest.raises(InputError, match="needs torchrun, which sets RANK"):
        run_rank(*rank_info)


def test_concurrent_ranks_import_no_torch():
    script = (
        f"import runpy, sys; test = runpy.run_path({__file__!r}); "
        "model, videos = test['create_model'](), test['VIDEOS']; "
        "test['detect'](model, videos, out='out.jsonl', launcher='slurm'); "
        "assert 'torch' not in sys.modules"
    )
    processes = [
        subprocess.Popen(
            ["env", f"SLURM_PROCID={index}", "SLURM_NTASKS=2", sys.executable, "-c", script]
        )
        for index in range(2)
    ]
    assert [process.wait(120) for process in processes] == [0, 0]
    detect(create_model(), VIDEOS, out="one.jsonl")
    assert Path("out.jsonl").read_bytes() == Path("one.jsonl").read_bytes()
