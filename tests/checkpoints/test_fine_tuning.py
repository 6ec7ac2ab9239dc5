import numpy as np
import pytest
import torch
from torch.testing import assert_close

from mmocc import InputError
from mmocc.checkpoints.checkpoint_format import Checkpoint
from mmocc.checkpoints.config_loading import build_model, read_config
from mmocc.checkpoints.fine_tuning import load_fine_tuning_weights

OLD_CLASSES = ("nut", "bolt", "screw")


def build_fine_tuning_pair(old_settings, new_settings, classes):
    torch.manual_seed(0)
    old_model = build_model(old_settings, OLD_CLASSES, "old").eval()
    new_model = build_model(new_settings, classes, "new").eval()
    load_fine_tuning_weights(
        new_model, Checkpoint({}, OLD_CLASSES, old_model.state_dict()), "old.pth"
    )
    return old_model, new_model


def compute_class_outputs(model, name):
    """The head's raw outputs for one class, on fixed features."""
    torch.manual_seed(0)
    class_count, label = len(model.classes), model.classes.index(name)
    if hasattr(model.detector, "roi_head"):
        scores, boxes = model.detector.roi_head.bbox_head(torch.rand(5, 8, 7, 7))
        return scores[:, [label, -1]], boxes.unflatten(1, (class_count, 4))[:, label]
    (scores,), (boxes,), *_ = model.detector.bbox_head([torch.rand(1, 8, 3, 3)])
    return scores.permute(0, 2, 3, 1).reshape(-1, class_count)[:, label], boxes


@pytest.mark.parametrize(
    "classes",
    [
        OLD_CLASSES,
        ("bolt",),
        ("gear", "screw", "pin", "nut"),
        OLD_CLASSES[::-1],
        ("bolt", "gear", "nut"),
    ],
    ids=["same", "fewer", "more", "reordered", "same count"],
)
@pytest.mark.parametrize("detector", ["faster_rcnn", "retinanet", "fcos"])
def test_class_outputs_are_matched_by_name(toy, detector, classes):
    settings = read_config(toy.mmdet_configs[detector]).model
    old_model, new_model = build_fine_tuning_pair(settings, settings, classes)
    for name in set(classes) & set(OLD_CLASSES):
        assert_close(compute_class_outputs(new_model, name), compute_class_outputs(old_model, name))
    for name in set(classes) - set(OLD_CLASSES):
        scores = compute_class_outputs(new_model, name)[0].detach()
        assert not any(
            np.allclose(scores, compute_class_outputs(old_model, old_name)[0].detach())
            for old_name in OLD_CLASSES
        )


def test_temporal_neck_can_be_added_or_dropped_but_other_mismatches_fail(toy):
    video_config = read_config(toy.config).model
    frame_config = {**video_config, "temporal": None}
    for settings in (frame_config, video_config), (video_config, frame_config):
        old_model, new_model = build_fine_tuning_pair(*settings, OLD_CLASSES)
        assert_close(new_model.detector.state_dict(), old_model.detector.state_dict())
    with pytest.raises(InputError, match="old.pth: its weights do not fit"):
        build_fine_tuning_pair(read_config(toy.mmdet_configs["fcos"]).model, video_config, ("nut",))


def test_object_memory_weights_transfer_to_other_classes():
    settings = read_config("permanence_tiny").model
    old_model, new_model = build_fine_tuning_pair(settings, settings, ("gear", "nut"))
    assert_close(new_model.tracker.state_dict(), old_model.tracker.state_dict())
