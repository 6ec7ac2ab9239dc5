import os
import shlex
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from mmocc.evaluation.ground_truth import GroundTruth
from mmocc.evaluation.report import charts
from mmocc.evaluation.report.error_analysis import ErrorAnalysis
from mmocc.evaluation.report.page import render_report
from mmocc.evaluation.report.timelines import build_timelines
from mmocc.evaluation.scoring import Evaluation
from mmocc.structures import Labels, Objects, Results

MARKUP = "\"><script>document.title='run'</script><b id=name>é{{7*7}}"
GREEN = (0, 120, 0)


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


def analyze_runs(labels, *results, protocol="coco"):
    ground_truth = GroundTruth(labels)
    return ground_truth, [ErrorAnalysis(Evaluation(ground_truth, run, protocol)) for run in results]


def render_runs(labels, *results, protocol="coco"):
    ground_truth, runs = analyze_runs(labels, *results, protocol=protocol)
    return render_report(
        MARKUP, ground_truth, {f"<i id=name>{index}": run for index, run in enumerate(runs)}
    )


@pytest.fixture
def page_with_markup(random_scene, tmp_path):
    labels, results = random_scene(1, videos=1)
    Image.new("RGB", (64, 64), GREEN).save(tmp_path / "frame.png")
    video = labels.videos[0]
    video = replace(video, name=MARKUP, files=[str(tmp_path / "frame.png")] * len(video.frame_ids))
    results = Results((MARKUP, "bolt", MARKUP * 2), (replace(results.videos[0], name=MARKUP),))
    return render_runs(Labels((MARKUP, "bolt"), (video,)), results, results)


def assert_names_are_escaped(page):
    assert "script" not in page.tags and ("id", "name") not in page.attributes
    assert MARKUP in page.text and "<i id=name>1" in page.text


def test_page_is_self_contained_and_escapes_names(page_with_markup):
    page = ParsedPage(page_with_markup)
    assert_names_are_escaped(page)
    assert page.tags.count("img") == page.tags.count("figure") > 0
    links = [value for key, value in page.attributes if key in ("src", "href")]
    assert all(link.startswith(("#", "data:image/jpeg")) for link in links)


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_browser_renders_crops_and_curves(page_with_markup, tmp_path):
    (tmp_path / "report.html").write_text(page_with_markup, encoding="utf-8")
    flags = shlex.split(
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --window-size=1300,4000 --dump-dom"
    )
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    flags += [
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--screenshot={tmp_path / 'screenshot.png'}",
    ]
    command = ["chromium", *flags, (tmp_path / "report.html").as_uri()]
    document = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout
    assert_names_are_escaped(ParsedPage(document.decode()))
    pixels = np.asarray(Image.open(tmp_path / "screenshot.png").convert("RGB")).astype(int)
    assert (abs(pixels - GREEN).max(axis=2) < 6).sum() > 100_000
    assert (pixels == (0xE6, 0x9F, 0)).all(axis=2).sum() > 1000  # the second file's curves


@pytest.mark.parametrize("protocol", ["coco", "vid"])
def test_crops_of_missing_media_draw_only_boxes(random_scene, tmp_path, caplog, protocol):
    labels, results = random_scene(2)
    videos = labels.videos[0], replace(labels.videos[1], path=tmp_path / "missing.mp4", width=None)
    page = ParsedPage(render_runs(replace(labels, videos=videos), results, protocol=protocol))
    assert "img" not in page.tags and ("class", "error") in page.attributes
    assert "frame unavailable" in page.text and "boxes only" in caplog.text


def test_page_renders_without_labels_or_detections(create_single_track):
    assert "no track ids" in render_runs(*create_single_track([None, None]))
    assert "2 missed in a row" in render_runs(*create_single_track([1, 0], [None, None]))


def test_recall_chart_timeline_and_false_negative_describe_track(create_single_track):
    ground_truth, runs = analyze_runs(
        *create_single_track([1, 1, 0, 0, 0, 0, 1, 1], [3, None, 3, None, None, None, 4, 4])
    )
    chart = charts.build_recall_chart(ground_truth, runs)
    assert [label for _, label, _ in chart.ticks] == ["visible", "1–2", "3–5"]
    assert chart.lines[0].tolist() == [0.75, 0.5, 0]
    (timeline,) = build_timelines(ground_truth, runs)
    assert timeline.visibility_paths == {"hidden": "M2 .5H6", "visible": "M0 .5H2M6 .5H8"}
    assert timeline.run_paths[0]["missed"] == "M1 .5H2M3 .5H6"
    assert timeline.run_paths[0]["switch"] == "M6 0v1"
    assert [(miss.frame, miss.caption) for miss in runs[0].false_negatives] == [
        (4, "nut, track 0, 3 missed in a row, visibility 0.00")
    ]


def test_class_charts_have_one_line_per_run(random_scene, monkeypatch):
    labels, results = random_scene(1)
    _, runs = analyze_runs(labels, results, replace(results, videos=results.videos[:1]))
    for chart, name in zip(charts.build_class_precision_charts(runs), ["nut", "bolt"], strict=True):
        ap50 = [run.metrics["by_class"][name]["AP50"]["all"] for run in runs]
        assert chart.title == name and np.mean(chart.lines, axis=1) == pytest.approx(ap50)
    mean, *classes = charts.build_detection_rate_charts(runs)
    assert np.allclose(mean.lines, np.mean([chart.lines for chart in classes], axis=0))
    assert mean.lines[0] != mean.lines[1]
    assert [label for _, label, _ in charts.build_occlusion_chart(runs).ticks][-1] == "80-100%"
    monkeypatch.setattr(charts, "MAX_CLASS_COUNT", 1)
    assert "for the 1 most frequent" in render_runs(labels, results)


def test_recall_chart_uses_occluded_flag_without_visibility(create_single_track):
    labels, results = create_single_track([np.nan] * 6, [3, 3, 3, 3, None, None])
    labels.videos[0].objects.occluded[:] = 0, 0, 1, 1, 1, 1
    chart = charts.build_recall_chart(*analyze_runs(labels, results))
    assert [label for _, label, _ in chart.ticks] == ["unoccluded", "1–2", "3–5"]
    assert (chart.title, chart.lines[0].tolist()) == ("occluded", [1, 1, 0])


def test_highest_scoring_false_positive_is_selected(create_single_track):
    labels, results = create_single_track([1, None, None, None])
    results.videos[0].detections.scores[:] = 1, 0.5, 0.8, 0.2
    _, (run,) = analyze_runs(labels, results)
    assert [(crop.frame, crop.caption) for crop in run.false_positives] == [
        (2, "nut 0.80, background")
    ]


def test_page_size_is_bounded(create_single_track):
    labels, results = create_single_track([1] * 1000)
    frames, tracks = np.indices((1000, 300)).reshape(2, -1)
    visibility = np.random.default_rng(0).choice([0, 0.5, 1], len(frames))
    boxes = tracks[:, None] * [30, 0, 30, 0] + [10, 10, 30, 30]
    objects = Objects.from_columns(boxes, frames=frames, track_ids=tracks, visibility=visibility)
    page = render_runs(
        replace(labels, videos=(replace(labels.videos[0], objects=objects),)), results
    )
    assert "200 of 300 tracks" in page and len(page) < 1_000_000
