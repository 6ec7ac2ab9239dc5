import json

import pytest

import mmocc
from mmocc.benchmarking import interleaved, latency_timer
from mmocc.cli import main


@pytest.fixture
def in_process_timing(monkeypatch):
    """Time a few frames of each model in this process, since spawning a worker takes seconds."""

    def benchmark_sequentially(loaders, rounds):
        measurements = {}
        for name, loader in loaders.items():
            interleaved._load_model(loader)
            interleaved._warm_up_model(rounds)
            interleaved._run_round()
            measurements[name] = interleaved._collect_measurements()
        return measurements

    monkeypatch.setattr(latency_timer, "_ROUND_PIXEL_COUNT", 1)
    monkeypatch.setattr("mmocc.apis.benchmark.benchmark_interleaved", benchmark_sequentially)


def test_command_prints_table_and_writes_json(toy_model, tmp_path, capsys):
    out = tmp_path / "b.json"
    arguments = [
        "selsa_tiny",
        str(toy_model),
        "--size",
        "360x400",
        "--rounds",
        "2",
        "--out",
        str(out),
    ]
    assert main(["benchmark", *arguments, "--device", "cpu"]) == 0
    measurements, stdout = json.loads(out.read_text()), capsys.readouterr().out
    assert list(measurements) == ["selsa_tiny", str(toy_model)]
    for entry, is_random in zip(measurements.values(), (True, False), strict=True):
        assert 0 < entry["seconds_per_frame_min"] <= entry["seconds_per_frame"]
        assert entry["seconds_per_frame"] <= entry["seconds_per_frame_max"]
        assert entry["latency_seconds"] > 0 and 100 < entry["peak_memory_mb"] < 10_000
        assert (entry["random_weights"], entry["causal"]) == (is_random, not is_random)
        assert (entry["size"], entry["frames_timed"]) == ([360, 400], 14)
    parameter_count = sum(
        tensor.numel() for tensor in mmocc.load(toy_model).detector.model.parameters()
    )
    assert measurements[str(toy_model)]["parameters"] == parameter_count
    assert "offline | random" in stdout and "Random weights: there is no checkpoint" in stdout


def test_data_option_trains_and_matches_evaluate(
    toy, tmp_path, in_process_timing, capsys, run_failing_command
):
    arguments = ["benchmark", toy.config, "--data", toy.data, "--steps", 2, "--work-dir", tmp_path]
    assert main([str(argument) for argument in [*arguments, "--out", tmp_path / "b.json"]]) == 0
    assert capsys.readouterr().out.startswith("| model")
    measurements = json.loads((tmp_path / "b.json").read_text())["small"]
    assert not measurements["random_weights"] and measurements["size"] == [32, 48]
    labels, out = toy.data / "val.json", tmp_path / "d.jsonl"
    for key, memory in [("AP50", True), ("AP50_no_memory", False)]:
        mmocc.detect(tmp_path / "small/model.pth", labels, out=out, memory=memory)
        assert measurements[key] == pytest.approx(mmocc.evaluate(labels, out)["AP50"], abs=1e-3)
    assert "a trained model already exists" in run_failing_command(*arguments)


def test_configs_with_equal_stems_are_named_by_path(toy, tmp_path, in_process_timing):
    (config_copy := tmp_path / toy.config.name).write_text(toy.config.read_text())
    measurements = mmocc.benchmark([toy.config, config_copy, config_copy], video=toy.data / "a.mp4")
    assert list(measurements) == [str(toy.config), str(config_copy)]


def test_mmdet_config_is_timed_at_requested_size(tmp_path, in_process_timing):
    (config := tmp_path / "retina.py").write_text(
        "_base_ = 'mmdet::retinanet/retinanet_r18_fpn_1x_coco.py'\n"
        "model = dict(neck=dict(out_channels=8), bbox_head=dict(in_channels=8, feat_channels=8))"
    )
    assert mmocc.benchmark(config, size=(32, 64))["retina"]["random_weights"]
    pipeline, frames = interleaved._worker_state["pipeline"], interleaved._worker_state["frames"]
    assert pipeline.detector.model.pipeline.transforms[0].scale == (64, 32)
    assert len(next(pipeline.stream(frames))) == 100  # The config's score_thr would leave none.


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["selsa_tinny"], "Did you mean selsa_tiny"),
        (["dff_tiny", "--size", "0x100"], "each side must be from 32 to 4096"),
        (["dff_tiny", "--rounds", "0"], "--rounds must be 1 or more"),
        (["dff_tiny", "--steps", "5"], "require --data"),
        (["dff_tiny", "--device", "abacus"], "Cannot use the device"),
        (["dff_tiny", "--out", "."], "is a directory"),
        (["dff_tiny", "--video", "nowhere.mp4"], "nowhere.mp4"),
        (["nowhere.pth"], "nowhere.pth"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message, run_failing_command):
    assert message in run_failing_command("benchmark", *arguments)


def test_data_requires_validation_labels_and_protects_inputs(toy, tmp_path, run_failing_command):
    data = toy.write_data(tmp_path / "data")
    assert "has no val.json" in run_failing_command("benchmark", "dff_tiny", "--data", data)
    assert "is an input" in run_failing_command(
        "benchmark", "dff_tiny", "--data", data, "--out", data / "train.json"
    )


def test_unexportable_model_is_rejected_before_training(toy, tmp_path, run_failing_command):
    arguments = ["--runtime", "fp32", "--data", toy.data, "--steps", 1, "--work-dir", tmp_path]
    assert "not causal" in run_failing_command("benchmark", toy.config, "selsa_tiny", *arguments)
    assert not list(tmp_path.iterdir())


def test_export_is_timed_and_evaluated(toy, toy_model, in_process_timing):
    (torch_measurements,) = mmocc.benchmark(toy_model, data=toy.data).values()
    (measurements,) = mmocc.benchmark(toy_model, runtime="fp32", data=toy.data).values()
    assert (torch_measurements["runtime"], measurements["runtime"], measurements["size"]) == (
        "torch",
        "fp32",
        [32, 48],
    )
    assert measurements["AP50"] == pytest.approx(torch_measurements["AP50"], abs=2e-3)


def test_random_weight_export_tracks_dummy_objects(in_process_timing):
    (measurements,) = mmocc.benchmark("permanence_tiny", runtime="int8", size=(64, 96)).values()
    assert (measurements["runtime"], measurements["size"]) == ("int8", [64, 96])
    *_, detections = interleaved._worker_state["pipeline"].stream(
        interleaved._worker_state["frames"][:3]
    )
    assert set(detections.track_ids) >= set(range(10))
