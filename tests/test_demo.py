import runpy
from pathlib import Path

import mmocc


def test_demo_prints_metrics_and_writes_video(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "work_dirs/demo").mkdir(parents=True)  # left by an earlier run
    runpy.run_path(str(Path(__file__).parents[1] / "tools/demo.py"), run_name="__main__")
    header, pretrained, kalman = map(str.split, capsys.readouterr().out.splitlines()[:3])
    assert (header[1], pretrained[0], kalman[0]) == ("HOTA", "pretrained", "kalman")
    assert all(0 < float(value) <= 1 for value in pretrained[1:])
    assert len(list(mmocc.read_video("work_dirs/demo-2/demo.mp4"))) == 300
