from functools import partial

import pytest
import torch

from mmocc.deploy.compiled_detector import compile_pipeline
from mmocc.deploy.frame_step import FrameStep
from mmocc.models import create_pipeline


@pytest.mark.parametrize("config", ["permanence_tiny", "matchtrans_tiny"])
def test_static_step_equals_eager_model(config, helpers, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda step, **settings: step)
    model, frames = (
        helpers.build_random_model(config),
        [frame[..., ::-1] for frame in helpers.generate_frames(size=(48, 64))],
    )
    helpers.assert_detections_close(
        compile_pipeline(model, "test").stream(frames), create_pipeline(model).stream(frames)
    )


@pytest.mark.parametrize("config", ["permanence_tiny", "learned_align_tiny"])
def test_step_compiles_to_one_graph_without_host_synchronization(config, helpers, monkeypatch):
    """Meta tensors have no values, so a host read or a data-dependent shape would raise."""
    model, frames = helpers.build_random_model(config), helpers.generate_frames(frame_count=3)
    graphs = []

    def record_graph(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=record_graph))
    helpers.assert_detections_close(
        compile_pipeline(model, "test").stream(frames), create_pipeline(model).stream(frames)
    )
    assert len(graphs) == 1
    assert "wrapped_log" not in graphs[0].code  # NumPy's log, which would run on the CPU.

    frame = torch.zeros(48, 64, 3, dtype=torch.uint8)
    state = {name: value.to("meta") for name, value in FrameStep(model)(frame, {})[1].items()}
    outputs, _ = FrameStep(model).to("meta")(frame.to("meta"), state)
    assert outputs["boxes"].is_meta and outputs["boxes"].shape[1] == 4


def test_frame_sizes_beyond_recompile_limit_run_eagerly(helpers, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    model = helpers.build_random_model("frame_tiny")
    compiled = compile_pipeline(model, "test")
    with torch._dynamo.config.patch(cache_size_limit=1):
        for frames in (
            helpers.generate_frames(size=(40, 56), frame_count=2),
            helpers.generate_frames(size=(56, 40), frame_count=2),
        ):
            helpers.assert_detections_close(
                compiled.stream(frames), create_pipeline(model).stream(frames)
            )
    torch.compiler.reset()  # Otherwise later tests would not compile.
