"""Evaluate a checkpoint with MMEngine's test loop."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmengine import Config

from mmocc.apis.training_data import load_test_labels
from mmocc.checkpoints.config_loading import read_config
from mmocc.checkpoints.model_loading import load_mmocc_model
from mmocc.datasets import VideoDataset
from mmocc.engine.config_validation import validate_model, validate_test_config
from mmocc.engine.evaluation_loop import VideoTestLoop
from mmocc.engine.output_hook import OutputHook
from mmocc.engine.runner import VideoRunner, init_distributed
from mmocc.io.output_guard import Outputs
from mmocc.models import VideoDetector
from mmocc.structures import Labels


def test(
    config: str | Path,
    checkpoint: str | Path,
    data: str | Path | None = None,
    *,
    out: str | Path | None = None,
    show_dir: str | Path | None = None,
    work_dir: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    launcher: str = "none",
    overwrite: bool = False,
) -> dict[str, float]:
    """Evaluate a checkpoint on the validation videos, and log the occlusion table.

    Args:
        config: A config file, or the name of a shipped config.
        checkpoint: The weights and classes.
        data: The directory of val.json. The default is the config's `data_root`.
        out: The file to write the detections to.
        show_dir: The directory to write a rendering of each video to.
        work_dir: The directory for the log. By default the log file is discarded.
        cfg_options: Config overrides by dotted key.
        launcher: "none", "pytorch", "slurm" or "mpi".
        overwrite: Whether to replace existing output files.

    Returns:
        The metrics by name, such as "AP50/hidden".
    """
    run_config = read_config(config, cfg_options)
    model = load_mmocc_model(run_config, checkpoint, config)
    init_distributed(launcher, run_config)
    validate_model(model, config)
    validate_test_config(run_config, config)
    labels = load_test_labels(run_config, data, model.classes)
    data_directory = Path(data or run_config.get("data_root") or ".")
    inputs = [config, checkpoint, data_directory / "train.json", data_directory / "val.json"]
    hook = OutputHook(
        model.classes, Outputs("test", inputs, overwrite=overwrite), out=out, show_dir=show_dir
    )
    hook.check_outputs(labels.videos)
    with TemporaryDirectory() as temporary_directory:
        return run_test_loop(
            model,
            run_config,
            labels,
            work_dir=Path(work_dir or temporary_directory),
            launcher=launcher,
            hook=hook,
        )


def run_test_loop(
    model: VideoDetector,
    config: Config,
    labels: Labels,
    *,
    work_dir: Path,
    launcher: str,
    hook: OutputHook | None = None,
) -> dict[str, float]:
    """Evaluate a model with the config's `test_evaluator`.

    Args:
        model: It is optimized for inference in place, and cannot train afterward.
        config: The whole config.
        labels: The videos, with labels that index the model's classes.
        work_dir: The directory for the log.
        launcher: As in `test`.
        hook: Writes the output files.

    Returns:
        The metrics by name.
    """
    model.eval().optimize_for_inference()  # As for `detect`, so that both give the same boxes.
    runner = VideoRunner(
        model,
        config,
        work_dir,
        launcher,
        test_dataloader={
            "dataset": VideoDataset(labels=labels),
            "sampler": {"type": "DefaultSampler", "shuffle": False, "round_up": False},
            "collate_fn": list,
        },
        test_cfg={"type": VideoTestLoop},
        test_evaluator=config.get("test_evaluator", {"type": "OccludedInstanceMetric"}),
    )
    if hook is not None:
        runner.register_hook(hook)
    return runner.test()
