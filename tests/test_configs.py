"""Every trainable shipped config trains, at a small size and without downloads."""

import copy
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import yaml
from mmdet.registry import PARAM_SCHEDULERS
from mmengine import DefaultScope
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner, set_random_seed

import mmocc
from mmocc.checkpoints.config_loading import (
    build_model,
    iterate_nested_dicts,
    list_shipped_configs,
    read_config,
)
from mmocc.engine.logger_hook import silence_mmengine
from mmocc.engine.stages import build_dataloader_config, build_stage_configs
from mmocc.engine.train_loop import run_training_step
from mmocc.io.annotations.formats import read_labels
from mmocc.models import create_pipeline

ROOT = Path(__file__).parents[1]
CONFIGS = {name: read_config(name) for name in list_shipped_configs()}
TRAINABLE_CONFIG_NAMES = [name for name, config in CONFIGS.items() if "stages" in config]
SIZE = (48, 64)
STEP_COUNT = 2
CHANNEL_KEYS = {"channels", "in_channels", "out_channels", "feat_channels", "fc_out_channels"}


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    directory = tmp_path_factory.mktemp("configs") / "data"
    mmocc.synth_videos(directory, count=4, frames=24, size=SIZE, val=0, scale=(0.4, 0.5), leave=0)
    return read_labels(directory / "train.json")


def reduce_model_width(model):
    """Divide every channel count by 8, which preserves any mismatch between components."""
    model = copy.deepcopy(model)
    detector, is_vgg = model.detector, model.detector.backbone.type == "VGG16"
    if model.backbone_weights:
        for component in iterate_nested_dicts(model):
            for key in CHANNEL_KEYS & component.keys():
                if not (is_vgg and component is detector.neck and key == "in_channels"):
                    component[key] = (np.array(component[key]) // 8).tolist()
        if not is_vgg:
            detector.backbone.update(stem_channels=8, base_channels=8)
        if "flow" in model:
            model.flow.width = 8
        detector.rpn_head.anchor_generator.scales = [1.25]  # The defaults exceed the image.
    return {**model, "size": SIZE, "backbone_weights": None}


def run_stage_steps(model, stage, labels):
    model.train_memory = stage.get("memory", True)
    stage.train_dataloader.update(batch_size=1, num_workers=0, persistent_workers=False)
    loader = Runner.build_dataloader(build_dataloader_config(model, stage, labels, step=0), seed=0)
    optimizer = build_optim_wrapper(model, stage.optim_wrapper)
    for scheduler in stage.param_scheduler:
        PARAM_SCHEDULERS.build(scheduler, default_args={"optimizer": optimizer})
    model.train()
    for clips in islice(loader, STEP_COUNT):
        assert run_training_step(model, clips, optimizer, stage.get("window"))["loss"].isfinite()


@pytest.mark.parametrize("name", TRAINABLE_CONFIG_NAMES)
def test_config_trains_every_parameter_and_predicts(name, labels):
    config = CONFIGS[name]
    set_random_seed(0)
    model = build_model(reduce_model_width(config.model), labels.classes, name)
    silence_mmengine()
    model.init_weights()
    parameters_without_gradient = {
        key for key, weights in model.named_parameters() if weights.requires_grad
    }
    for key in parameters_without_gradient:
        model.get_parameter(key).register_hook(
            lambda grad, key=key: (
                parameters_without_gradient.discard(key)
                if key in parameters_without_gradient and grad.any()
                else None
            )
        )
    with DefaultScope.overwrite_default_scope("mmdet"):
        for stage in build_stage_configs(config, {}, steps=STEP_COUNT, amp=False).values():
            run_stage_steps(model, stage, labels)
    assert not parameters_without_gradient

    frames = list(mmocc.read_video(labels.videos[0].path, stop=2))
    results = list(create_pipeline(model.eval()).stream(frames))
    assert len(results) == len(frames)
    for detections in results:
        assert (
            np.isfinite(detections.boxes).all()
            and ((detections.scores >= 0) & (detections.scores <= 1)).all()
        )
        assert set(detections.labels.tolist()) <= {0, 1, 2}


@pytest.mark.parametrize("neck", ["frame", "convgru", "stmm", "matchtrans", "learned_align"])
def test_thesis_configs_match_the_published_settings(neck):
    def get_settings(family):
        config = CONFIGS[f"{neck}_{family}"]
        model = config.model
        frame_stage, video_stage = build_stage_configs(config, {}, steps=None, amp=False).values()
        assert frame_stage.stills and not frame_stage.memory
        assert video_stage.optim_wrapper.optimizer.type == "SGD"
        assert video_stage.optim_wrapper.optimizer.lr == 1e-3
        assert [
            (scheduler["type"], scheduler["factor"]) for scheduler in video_stage.param_scheduler
        ] == [("PlateauLR", 0.1)]
        return (
            model.backbone_weights,
            video_stage.train_dataloader.sampler.clip_length,
            model.get("temporal", {}).get("type") == "BidirectionalNeck",
            model.detector.train_cfg.rcnn.sampler.type,
            "seq" if "seq_nms" in model else model.detector.test_cfg.rcnn.nms.iou_threshold,
        )

    is_bidirectional = neck != "frame"
    assert get_settings("vgg16_staged") == ("timm/vgg16.tv_in1k", 5, False, "RandomSampler", 0.3)
    assert get_settings("r50_assembly") == ("timm/resnet50.tv_in1k", 5, False, "RandomSampler", 0.3)
    assert get_settings("rfcn_r101_vid") == (
        "timm/resnet101.tv_in1k",
        4,
        is_bidirectional,
        "OHEMSampler",
        "seq",
    )


def test_model_index_lists_every_config_once():
    config_counts = Counter()
    for metafile in yaml.safe_load((ROOT / "model-index.yml").read_text())["Import"]:
        for model in yaml.safe_load((ROOT / metafile).read_text())["Models"]:
            assert (ROOT / model["Config"]).is_file()
            config_counts[Path(model["Config"]).stem] += 1
    assert config_counts == Counter(list(CONFIGS))
