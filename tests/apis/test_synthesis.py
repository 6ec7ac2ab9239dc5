import numpy as np
import PIL.Image
import pytest

from mmocc.apis.synthesis import synth_stills, synth_videos
from mmocc.cli import main
from mmocc.io.annotations.formats import read_labels
from mmocc.io.video.labeled_frames import read_frames
from mmocc.synth.videos import make_video


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.*")}


def test_written_videos_equal_those_in_memory(tmp_path):
    out = tmp_path / "set"
    assert (
        main(f"synth videos --out {out} --count 5 --size 65x96 --frames 20 --seed 3".split()) == 0
    )
    train, val = read_labels(out / "train.json"), read_labels(out / "val.json")
    assert (len(train.videos), len(val.videos)) == (4, 1)
    assert train.classes == ("cross", "ring", "triangle")
    video = val.videos[0]
    images, objects = make_video(np.random.default_rng([1, 0, 3]), size=(65, 96), frames=20)
    decoded = np.array(list(read_frames(video, range(20))), int)
    # H.264 removes the noise, but the frames match without a temporal offset.
    assert np.abs(decoded - images).mean() < min(8, np.abs(decoded[1:] - images[:-1]).mean())
    np.testing.assert_array_equal(video.objects.boxes, objects.boxes)
    np.testing.assert_array_equal(video.objects.track_ids, objects.track_ids)
    np.testing.assert_allclose(video.objects.visibility, objects.visibility, atol=1e-6)


def test_stills_from_cutouts_repeat_each_scene_within_one_split(tmp_path):
    for name, mode in (("cutouts/tasse é/a.png", "RGBA"), ("photos/a.jpg", "RGB")):
        (tmp_path / name).parent.mkdir(parents=True)
        PIL.Image.new(mode, (30, 20), (200, 30, 30, 250)).save(tmp_path / name)
    assets = dict(cutouts=tmp_path / "cutouts", backgrounds=tmp_path / "photos")
    out = synth_stills(tmp_path / "set", count=10, size=(48, 64), **assets)
    train, val = read_labels(out / "train.json"), read_labels(out / "val.json")
    assert train.classes == ("tasse é",)
    assert (len(train.videos), len(val.videos)) == (8, 2)
    scenes = [[video.objects.boxes.tobytes() for video in split.videos] for split in (train, val)]
    assert len(set(scenes[0])) == 3 and not set(scenes[0]) & set(scenes[1])
    assert next(read_frames(val.videos[0], [0])).shape == (48, 64, 3)


@pytest.mark.parametrize("generate_dataset", [synth_stills, synth_videos])
def test_output_depends_on_seed_and_not_on_worker_count(tmp_path, generate_dataset):
    one_worker, three_workers, other_seed = (
        read_files(
            generate_dataset(
                tmp_path / f"{seed}-{worker_count}",
                count=6,
                size=(48, 48),
                seed=seed,
                workers=worker_count,
            )
        )
        for seed, worker_count in ((0, 1), (0, 3), (1, 1))
    )
    assert one_worker == three_workers
    assert not set(one_worker.values()) & set(other_seed.values())


@pytest.mark.parametrize(
    "arguments",
    [
        "videos --count 0",
        "videos --size 8x8",
        "videos --leave nan",
        "videos --seed -1",
        "videos --objects 3:1",
        "stills --scale 0:2",
        "stills --blends smudge",
        "stills --cutouts missing",
    ],
)
def test_invalid_option_prints_one_line_and_writes_nothing(tmp_path, capsys, arguments):
    assert main(["synth", *arguments.split(), "--out", str(tmp_path / "set")]) == 1
    assert capsys.readouterr().err.count("\n") == 1
    assert not any(tmp_path.iterdir())


def test_corrupt_background_and_nonempty_output_directory_write_nothing(tmp_path, capsys):
    (tmp_path / "a.jpg").write_bytes(b"junk")
    assert main(f"synth stills --out {tmp_path}/set --backgrounds {tmp_path}".split()) == 1
    assert "a.jpg: is not an image" in capsys.readouterr().err
    assert main(f"synth videos --out {tmp_path}".split()) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.jpg"]
