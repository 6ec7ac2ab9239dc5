import numpy as np

from mmocc.io.annotations.formats import read_labels, write_labels


def test_otb_skips_absent_boxes_and_round_trips(tmp_path):
    (tmp_path / "groundtruth_rect.1.txt").write_text("1\t2\t3\t4\nNaN,NaN,NaN,NaN\n2 2 3 4\n")
    (tmp_path / "groundtruth_rect.2.txt").write_text("5,5,1,1\n0,0,0,0\n6,6,1,1\n")
    labels = read_labels(tmp_path)
    (video,) = labels.videos
    assert video.frame_ids.tolist() == [0, 2] and video.objects.track_ids.tolist() == [1, 2, 1, 2]
    assert video.objects.boxes[0].tolist() == [1, 2, 4, 6]
    write_labels(labels, tmp_path / "out", "otb")
    reloaded = read_labels(tmp_path / "out")
    assert (reloaded.classes, reloaded.videos[0].name) == (labels.classes, "out")
    np.testing.assert_equal(vars(reloaded.videos[0].objects), vars(video.objects))
