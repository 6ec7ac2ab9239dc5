import json

import pytest

from mmocc.io.annotations.formats import read_labels, write_labels


@pytest.mark.parametrize("spelling", ["DontCare", "dontcare"])
def test_kitti_keeps_levels_and_ignores_dont_care_for_every_class(tmp_path, spelling):
    rows = ["-1 DontCare -1 -1", "0 Car 0 2", "1 Van 0 3"]
    text = "".join(f"1 {row} 0 1 2 3 4{' 0' * 7}\n" for row in rows)
    (tmp_path / "0001.txt").write_text(text.replace("DontCare", spelling))
    write_labels(read_labels(tmp_path / "0001.txt"), tmp_path / "out.json")
    annotations = json.loads((tmp_path / "out.json").read_text())["annotations"]
    assert [(record["iscrowd"], record.get("occluded")) for record in annotations] == [
        (1, None),
        (0, 2),
        (0, None),
    ]
    labels = read_labels(tmp_path / "out.json")
    objects = labels.videos[0].objects
    assert labels.classes == ("Car", "Van") and objects.labels[objects.ignored].tolist() == [0, 1]
    write_labels(labels, tmp_path / "round_trip.txt", "kitti")
    lines = (tmp_path / "round_trip.txt").read_text().splitlines()
    assert [" ".join(line.split()[1:5]) for line in lines] == rows
