"""MMTracking's side of mmtrack_parity.py and mmtrack_speed.py, run in MMTracking's environment.

It takes a job as JSON on the command line, and writes `result.json` into the job's directory.
"""

import json
import sys
import time
from pathlib import Path

import mmtrack
import torch
from addict import Dict
from mmcv import Config
from mmcv.parallel import MMDataParallel
from mmcv.runner import save_checkpoint
from mmtrack.datasets import build_dataloader, build_dataset
from mmtrack.models import build_model
from torch import nn

CONFIGS = {
    "dff": "dff/dff_faster_rcnn_r50_dc5_1x_imagenetvid.py",
    "fgfa": "fgfa/fgfa_faster_rcnn_r50_dc5_1x_imagenetvid.py",
    "selsa": "selsa/selsa_faster_rcnn_r50_dc5_1x_imagenetvid.py",
    "troialign": "temporal_roi_align/selsa_troialign_faster_rcnn_r50_dc5_7e_imagenetvid.py",
}
# The output standard deviation of these layers; 1 for others. The flow is then about one cell.
OUTPUT_STDS = {
    "predict_flow.conv": 0.4,
    "rpn_reg": 0.2,
    "fc_reg": 0.5,
    "fc_cls": 2.0,
    "fc_embed": 1.5,
}


def build_model_and_loader(job):
    """Build the model and the test loader of MMTracking's config, on the job's frames."""
    config = Config.fromfile(
        Path(mmtrack.__file__).parent / ".mim/configs/vid" / CONFIGS[job.method]
    )
    config.model.detector.test_cfg.rpn.max_per_img = job.proposals
    for transform in config.data.test.pipeline:
        if "img_scale" in transform:
            transform.img_scale = tuple(job.size)
    config.data.test.update(ann_file=f"{job.directory}/labels.json", img_prefix=job.directory)
    dataset = build_dataset(config.data.test)
    torch.manual_seed(0)
    model = build_model(config.model.copy()).eval()
    model.CLASSES = dataset.CLASSES
    return config, model, build_dataloader(dataset, 1, 0, dist=False, shuffle=False)


def randomize_weights(model, batches):
    """Scale each random layer on first use, so that every layer affects the result."""

    def register_scaling_hook(name, layer):
        def scale_output(layer, inputs, output):
            target_std = next(
                (std for suffix, std in OUTPUT_STDS.items() if name.endswith(suffix)), 1.0
            )
            factor = target_std / output.std()
            for parameter in layer.parameters():
                parameter *= factor
            handle.remove()
            return output * factor

        handle = layer.register_forward_hook(scale_output)

    for name, layer in model.named_modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight.uniform_(0.5, 1.0).mul_(0.3 if name.endswith("bn3") else 1)
            layer.bias.normal_(0, 0.1)
            layer.running_mean.normal_(0, 0.1)
            layer.running_var.uniform_(0.5, 1.5)
        elif isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            layer.reset_parameters()
            register_scaling_hook(name, layer)
    for batch in batches:
        detect_batch(model, batch)


def detect_batch(model, batch):
    by_class = MMDataParallel(model)(return_loss=False, rescale=True, **batch)["det_bboxes"]
    return [[*row, label] for label, rows in enumerate(by_class) for row in rows.tolist()]


def run_parity_job(job):
    config, model, loader = build_model_and_loader(job)
    batches = list(loader)
    randomize_weights(model, batches[: 2 if job.method == "dff" else 1])
    meta = {"config": config.pretty_text, "mmtrack_version": mmtrack.__version__}
    save_checkpoint(model, f"{job.directory}/mmtrack.pth", meta=meta)
    return [detect_batch(model, batch) for batch in batches]


def run_speed_job(job):
    """Time frames in the middle of a video, with a prefilled cache of reference frames."""
    config, model, loader = build_model_and_loader(job)
    save_checkpoint(model, f"{job.directory}/mmtrack.pth", meta={"config": config.pretty_text})
    batches = [
        loader.collate_fn([loader.dataset[index]]) for index in range(job.first - 1, job.last)
    ]
    _, (first_batch,) = MMDataParallel(model).scatter((), batches[0], [-1])
    image, metas = first_batch["img"][0], first_batch["img_metas"][0]
    (features,) = model.detector.extract_feat(image)
    count = {"dff": 1, "fgfa": 31}.get(job.method, 14)
    images, features = (tensor.repeat(count, 1, 1, 1) for tensor in (image, features))
    model.memo = Dict(img=images, feats=[features], img_metas=metas * count)
    detect_batch(model, batches[0])  # warm-up
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    for batch in batches[1:]:
        detect_batch(model, batch)
    return {"wall": time.perf_counter() - wall_start, "cpu": time.process_time() - cpu_start}


if __name__ == "__main__":
    job = Dict(json.loads(sys.argv[1]))
    with torch.no_grad():
        result = {"parity": run_parity_job, "speed": run_speed_job}[job.task](job)
    Path(job.directory, "result.json").write_text(json.dumps(result))
