"""Load a trained model."""

from pathlib import Path

from mmocc.inference.pipeline import VideoPipeline
from mmocc.runtime.export_format import is_export
from mmocc.utils.errors import InputError
from mmocc.utils.hub import is_transformers_model


def load(
    model: str | Path,
    device: str | None = None,
    *,
    weights: str | Path | None = None,
    runtime: str | None = None,
    amp: bool = False,
) -> VideoPipeline:
    """Load a trained model, to call its `stream` method.

    Args:
        model: An export, a checkpoint, or a config with `weights` or `load_from`. An MMDetection
            config takes its own checkpoint, and gains track ids and Kalman coasting. A Hugging
            Face object detector, by name or directory, gets the pretrained tracker.
        device: The default is a GPU if there is one. Exports run on the CPU, without torch.
        weights: The checkpoint for a config.
        runtime: For an export, "onnxruntime" or "openvino"; the default depends on the model.
            Otherwise "torch", or "compiled" for one step under torch.compile.
        amp: Run the backbone in 16 bits if the hardware supports it. Results change slightly.

    Returns:
        The model's detector and tracker.
    """
    exported = is_export(model)
    runtimes = ("onnxruntime", "openvino") if exported else ("torch", "compiled")
    if runtime is not None and runtime not in runtimes:
        raise InputError(f"{model}: its runtime is {' or '.join(runtimes)}, not {runtime!r}.")
    # The imports below take seconds each.
    if exported:
        if weights is not None or amp or device not in (None, "cpu"):
            raise InputError(
                f"{model}: an export runs on the CPU, and takes no `weights` or `amp`."
            )
        from mmocc.inference.exported_detector import load_exported_pipeline

        return load_exported_pipeline(model, runtime)
    if is_transformers_model(model):
        if weights is not None or runtime == "compiled":
            raise InputError(f"{model}: a Hugging Face model takes no `weights` or `runtime`.")
        from mmocc.checkpoints.transformers_detector import TransformersDetector
        from mmocc.tracking.learned import Tracker

        return VideoPipeline(
            TransformersDetector(str(model), device, amp=amp, for_tracking=True), Tracker()
        )
    from mmocc.checkpoints.model_loading import load_model, load_transformers_config
    from mmocc.models import create_pipeline

    if runtime != "compiled" and (
        pipeline := load_transformers_config(model, device, weights, amp)
    ):
        return pipeline
    network = load_model(model, device, weights, amp)
    if runtime != "compiled":
        return create_pipeline(network)
    from mmocc.deploy.compiled_detector import compile_pipeline

    return compile_pipeline(network, model)
