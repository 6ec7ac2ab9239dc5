import PIL.Image

from mmocc.io.annotations.formats import read_labels, write_labels


def test_kitchen_reads_centered_boxes_visibility_and_masks(tmp_path):
    for subset, name in (("test", "cup"), ("test", "pan"), ("train", "cup")):
        (tmp_path / "single" / subset / name).mkdir(parents=True)
        PIL.Image.new("RGB", (40, 30)).save(tmp_path / f"single/{subset}/{name}/{name}.jpg")
    (tmp_path / "single/test/cup/cup.bbox").write_text("20.0 10.0 8.0 4.0 \n")
    (tmp_path / "single/test/pan/pan.bbox").write_text("20,1.0e+01,8,4")
    (tmp_path / "single/test/occlusion_statistics.txt").write_text("cup.jpg 0.25\n")
    write_labels(read_labels(tmp_path), tmp_path / "test.json")
    cup, pan = read_labels(tmp_path / "test.json").videos
    assert cup.objects.boxes.tolist() == pan.objects.boxes.tolist() == [[16, 8, 24, 12]]
    assert (cup.width, cup.objects.visibility, cup.complete_classes) == (40, 0.75, {"cup"})
    mask = PIL.Image.new("L", (40, 30))
    mask.paste(255, (3, 4, 9, 7))
    mask.save(tmp_path / "single/train/cup/cup_mask.png")
    (train,) = read_labels(tmp_path / "single/train", "kitchen").videos
    assert train.objects.boxes.tolist() == [[3, 4, 9, 7]]
