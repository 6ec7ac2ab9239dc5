"""`mmocc partial` on a generated object, from training to detection scores."""

import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import PIL.Image
import pytest

import mmocc
from mmocc.cli import main
from mmocc.io.detections_file import read_detections
from mmocc.io.masks import OCCLUDED_VALUE, VISIBLE_VALUE
from mmocc.io.video.images import read_image
from mmocc.partial.training_images import read_object
from mmocc.structures.boxes import compute_iou
from mmocc.synth.textures import generate_background

BOX = np.array([150, 70, 261, 161.0])


def create_scene(seed, *, left=150, occluded=False):
    """Return an image of a 111x91 mug, its amodal mask and the occluder's mask."""
    image = generate_background(np.random.default_rng(seed), 240, 320, None)
    object_mask, occluder_mask = np.zeros((2, 240, 320), np.uint8)
    if left is not None:
        for plane, body_color, rim_color in (
            (image, (200, 40, 30), (250, 240, 210)),
            (object_mask, 255, 255),
        ):
            cv2.circle(plane, (left + 80, 115), 26, body_color, 8)
            cv2.rectangle(plane, (left, 82), (left + 72, 160), body_color, -1)
            cv2.ellipse(plane, (left + 36, 82), (36, 12), 0, 0, 360, rim_color, -1)
    if occluded:
        image[120:200, 130:215], occluder_mask[120:200, 130:215] = (40, 90, 200), 255
    return image, object_mask, occluder_mask


def save_images(directory, **images):
    directory.mkdir(exist_ok=True)
    for name, image in images.items():
        PIL.Image.fromarray(image).save(directory / f"{name}.png")


def run_partial(*arguments):
    return main(["partial", *map(str, arguments)])


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("partial")
    names = "b", "b_mask", "b.occ"
    save_images(data_directory / "tässe", a=create_scene(0)[0], a_mask=create_scene(0)[1])
    save_images(
        data_directory / "tässe", **dict(zip(names, create_scene(1, occluded=True), strict=True))
    )
    save_images(
        data_directory / "negatives",
        **{f"n{seed}": create_scene(seed, left=None)[0] for seed in (2, 3, 4)},
    )
    save_images(
        data_directory,
        occluded=create_scene(5, occluded=True)[0],
        empty=create_scene(6, left=None)[0],
    )
    arguments = (
        "--negatives",
        data_directory / "negatives",
        "--out",
        data_directory / "m.npz",
        "--examples",
        64,
    )
    assert run_partial("train", data_directory / "tässe", *arguments) == 0
    return data_directory


@pytest.fixture(scope="module")
def detector(data_directory):
    return mmocc.partial_load(data_directory / "m.npz")


@pytest.mark.parametrize("mode", ["full", "dpm", "rescore"])
def test_mode_detects_object_and_segments_occluded_part(data_directory, tmp_path, mode):
    out, masks, render_directory = tmp_path / "out.jsonl", tmp_path / "masks", tmp_path / "images"
    images = data_directory / "occluded.png", data_directory / "empty.png"
    arguments = "--out", out, "--mode", mode, "--masks", masks, "--render", render_directory
    assert run_partial("detect", data_directory / "m.npz", *images, *arguments) == 0
    results = read_detections(out)
    detections, background_detections = (video.detections for video in results.videos)
    assert results.classes == ("tässe",) and compute_iou(detections.boxes[:1], BOX[None]) > 0.7
    assert detections.scores[0] > max(*detections.scores[1:], *background_detections.scores)

    _, object_mask, occluder_mask = (plane > 0 for plane in create_scene(5, occluded=True))
    assert detections.visibility[0] == pytest.approx(
        1 - occluder_mask[object_mask].mean(), abs=0.12
    )
    mask = read_image(masks / "occluded.0.png")[..., 0]
    assert (mask[object_mask & ~occluder_mask] == VISIBLE_VALUE).mean() > 0.7
    assert (mask[object_mask & occluder_mask] == OCCLUDED_VALUE).mean() > 0.7
    assert len(list(masks.iterdir())) == len(detections) + len(background_detections)
    assert read_image(render_directory / "empty.jpg").shape == (480, 1280, 3)


def test_truncated_and_rescaled_objects_are_detected(detector):
    truncated = detector.detect(create_scene(7)[0][:135]).detections
    assert compute_iou(truncated.boxes[:1], BOX[None]) > 0.7
    assert truncated.boxes[0, 3] > 150 and 0.4 < truncated.visibility[0] < 0.85
    upscaled_result = detector.detect(
        cv2.resize(create_scene(8)[0][40:190, 120:300], None, fx=5, fy=5)
    )
    assert (
        compute_iou(upscaled_result.detections.boxes[:1], (BOX[None] - (120, 40, 120, 40)) * 5)
        > 0.8
    )
    downscaled_image = cv2.resize(
        create_scene(9)[0], None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA
    )
    padded = np.pad(downscaled_image, ((0, 170), (0, 230), (0, 0)), mode="edge")
    assert (
        compute_iou(detector.detect(padded, smallest=30).detections.boxes[:1], BOX[None] * 0.3)
        > 0.7
    )


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 200, 3)])
def test_degenerate_image_size_gives_finite_detections(detector, shape):
    result = detector.detect(np.zeros(shape, np.uint8), mode="rescore", top=2)
    assert np.isfinite(result.detections.boxes).all() and result.detections.scores.max() < 0.3
    assert next(result.masks()).shape == shape[:2]


def test_external_candidates_are_rescored_and_refined(data_directory, tmp_path, capsys):
    boxes = [10, 10, 110, 100], [5, 5, 5, 50], [900, 900, 990, 990], [160, 66, 262, 135]
    records = [
        {"bbox": box, "score": 0.9 - index / 9, "label": "cup"} for index, box in enumerate(boxes)
    ]
    candidates_path, out = tmp_path / "candidates.jsonl", tmp_path / "out.jsonl"
    lines = {"occluded": records, "empty": []}
    candidates_path.write_text(
        "\n".join(
            json.dumps({"video": name, "frame": 0, "detections": rows})
            for name, rows in lines.items()
        )
    )
    arguments = (
        "detect",
        data_directory / "m.npz",
        data_directory / "occluded.png",
        data_directory / "empty.png",
        "--out",
        out,
    )
    assert run_partial(*arguments, "--candidates", candidates_path) == 0
    assert "every class" in capsys.readouterr().err
    detections, background_detections = (video.detections for video in read_detections(out).videos)
    assert (len(detections), len(background_detections)) == (3, 0) and compute_iou(
        detections.boxes[:1], BOX[None]
    ) > 0.8

    candidates_path.write_text(candidates_path.read_text().replace("cup", "tässe", 1), "utf-8")
    assert run_partial(*arguments, "--candidates", candidates_path) == 0
    assert len(read_detections(out).videos[0].detections) == 1
    candidates_path.write_text(
        candidates_path.read_text("utf-8").replace("empty", "other"), "utf-8"
    )
    assert run_partial(*arguments, "--candidates", candidates_path) == 1
    assert "has no line for input 'empty'" in capsys.readouterr().err


def test_glob_after_out_overwrites_no_image(data_directory, tmp_path, capsys):
    save_images(tmp_path / "photos", a=create_scene(0)[0], b=create_scene(0)[0])
    first, second = sorted((tmp_path / "photos").iterdir())
    assert run_partial("detect", data_directory / "m.npz", "--out", first, second) == 1
    assert "must end in .jsonl" in capsys.readouterr().err
    assert first.read_bytes() == second.read_bytes()


def test_image_with_occluder_mask_is_loaded_as_example_not_sprite(data_directory):
    (sprite,), (example,) = read_object(data_directory / "tässe")
    x1, y1, x2, y2 = example.box.astype(int)
    assert (y2 - y1, x2 - x1) == sprite.alpha.shape == (91, 111)
    assert (
        example.occluder_mask[y1:y2, x1:x2] == create_scene(1, occluded=True)[2][70:161, 150:261]
    ).all()


def test_corrupt_image_ends_only_its_directory(data_directory, tmp_path, capsys):
    save_images(tmp_path / "frames", a=create_scene(0)[0], z=create_scene(0)[0])
    (tmp_path / "frames" / "truncated.png").write_bytes(
        (data_directory / "empty.png").read_bytes()[:2000]
    )
    images = tmp_path / "frames", data_directory / "occluded.png"
    assert (
        run_partial("detect", data_directory / "m.npz", *images, "--out", tmp_path / "out.jsonl")
        == 1
    )
    assert "truncated.png" in capsys.readouterr().err
    videos = read_detections(tmp_path / "out.jsonl").videos
    assert {video.name: len(video.frame_ids) for video in videos} == {"frames": 1, "occluded": 1}


def test_repeated_detect_leaves_no_stale_images(data_directory, tmp_path):
    options = "--out", tmp_path / "o.jsonl", "--render", tmp_path / "images"
    for name in "occluded.png", "empty.png":
        assert run_partial("detect", data_directory / "m.npz", data_directory / name, *options) == 0
    (image_path,) = (tmp_path / "images").iterdir()
    assert image_path.name.startswith("empty")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--mode dpm --candidates x", "Remove --mode dpm"),
        ("--top 0", "--top must be from 1"),
        ("--smallest nan", "--smallest must be a length"),
        ("--smallest 8", "or more for an image this large"),
        ("--masks .", "is inside the output"),
        ("--masks a --render a/b", "is inside the output"),
        ("missing.png", "missing.png"),
    ],
)
def test_invalid_detect_options_write_nothing(
    data_directory, tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    assert (
        run_partial(
            "detect",
            data_directory / "m.npz",
            data_directory / "empty.png",
            *arguments.split(),
            "--out",
            "o",
        )
        == 1
    )
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("removed_files", "message"),
    [
        (["a_mask.png"], "put a_mask.png"),
        (["b_mask.png"], "b.occ.png: needs its image"),
        (["a.png", "a_mask.png"], "no image of the unoccluded object"),
    ],
)
def test_invalid_object_directory_is_rejected_before_training(
    data_directory, tmp_path, removed_files, message
):
    directory = shutil.copytree(
        data_directory / "tässe", tmp_path / "mug", ignore=lambda *_: removed_files
    )
    with pytest.raises(mmocc.InputError, match=message):
        mmocc.partial_train(
            directory, negatives=data_directory / "negatives", out=tmp_path / "m.npz"
        )


def test_partial_commands_import_no_torch(data_directory, tmp_path):
    script = "import sys, mmocc.partial.training; from mmocc.cli import main; "
    script += "sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    arguments = (
        "partial",
        "detect",
        data_directory / "m.npz",
        data_directory / "empty.png",
        "--out",
        tmp_path / "o.jsonl",
    )
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == 0
