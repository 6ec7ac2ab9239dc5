import numpy as np
import pytest
import torch
import transformers

import mmocc
from mmocc.tracking.kalman_tracker import KalmanTracker
from mmocc.utils.hub import is_transformers_model

FRAMES = np.random.default_rng(0).integers(0, 256, (2, 48, 80, 3), np.uint8)


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    """A tiny YOLOS with random weights and an unused class id."""
    torch.manual_seed(0)
    config = transformers.YolosConfig(
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        num_detection_tokens=12,
        image_size=[64, 96],
        initializer_range=0.5,
        id2label={0: "N/A", 1: "nut", 2: "bolt"},
    )
    directory = tmp_path_factory.mktemp("yolos")
    transformers.YolosForObjectDetection(config).save_pretrained(directory)
    processor = transformers.YolosImageProcessor(size={"shortest_edge": 64, "longest_edge": 128})
    processor.save_pretrained(directory)
    return directory


def test_detections_equal_those_of_the_transformers_pipeline(model_directory):
    from PIL import Image

    pipeline = mmocc.load(model_directory, "cpu")
    assert pipeline.classes == ("nut", "bolt") and isinstance(pipeline.tracker, mmocc.Tracker)
    pipeline.tracker = None
    (confident,) = pipeline.stream(FRAMES[:1])
    pipeline.detector.for_tracking = False
    (actual,) = pipeline.stream(FRAMES[:1])
    assert confident.scores.tolist() == actual.scores[actual.scores > 0.9].tolist()
    assert len(confident) < len(actual)
    reference = transformers.pipeline("object-detection", str(model_directory), device="cpu")
    rows = reference(Image.fromarray(FRAMES[0]), threshold=0.001)
    rows = sorted((row for row in rows if row["label"] != "N/A"), key=lambda row: -row["score"])
    assert rows and [pipeline.classes[i] for i in actual.labels] == [row["label"] for row in rows]
    np.testing.assert_allclose(actual.scores, [row["score"] for row in rows], atol=1e-4)
    np.testing.assert_allclose(actual.boxes, [[*row["box"].values()] for row in rows], atol=1)


@pytest.mark.parametrize("file_name", ["", "model.safetensors"])
def test_config_takes_a_local_model_and_keeps_its_tracker(model_directory, file_name):
    pipeline = mmocc.load("kalman_detr_r50_coco", "cpu", weights=model_directory / file_name)
    assert isinstance(pipeline.tracker, KalmanTracker) and pipeline.tracker.start_score == 0.9
    assert list(pipeline.detector.size) == [360, 640]
    assert len(list(pipeline.stream(FRAMES))) == 2


def test_model_without_a_detection_head_is_rejected(model_directory, tmp_path):
    config = transformers.AutoConfig.from_pretrained(model_directory)
    transformers.YolosModel(config).save_pretrained(tmp_path)
    transformers.YolosImageProcessor().save_pretrained(tmp_path)
    with pytest.raises(mmocc.InputError, match="is not a trained detector"):
        mmocc.load(tmp_path, "cpu")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("facebook/detr-resnet-50", True),
        ("hf://org/model@v1.0", True),
        ("work_dirs/model.pth", False),
        ("configs/missing.py", False),
        ("permanence_r18", False),
        ("./org/model", False),
    ],
)
def test_hub_names_differ_from_paths(name, expected):
    assert is_transformers_model(name) == expected
