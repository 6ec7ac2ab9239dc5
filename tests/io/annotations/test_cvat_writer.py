import numpy as np
from lxml import etree

from mmocc.io.annotations.formats import write_labels
from mmocc.structures import Labels, Objects, Video


def test_outside_rows_are_written_at_gaps_and_track_end(tmp_path):
    objects = Objects.from_columns(
        [[0, 0, 5, 5]] * 2, frames=[0, 6], track_ids=7, visibility=[1, 0.05]
    )
    labels = Labels(('<b a="&">',), (Video("v", 9, 9, np.arange(0, 10, 2), objects),))
    write_labels(labels, tmp_path / "out.xml", "cvat")
    (track_element,) = etree.parse(tmp_path / "out.xml").findall("track")
    assert track_element.get("label") == '<b a="&">'
    rows = [
        "".join(element.get(key) for key in ("frame", "outside", "occluded"))
        for element in track_element
    ]
    assert rows == ["000", "210", "601", "811"]
