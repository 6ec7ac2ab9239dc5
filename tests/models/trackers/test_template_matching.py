import itertools

import torch

from mmocc.models.trackers.template_matching import (
    compute_shift_similarity,
    compute_similarity,
    crop_templates,
    update_background,
)


def test_shift_similarity_equals_reference_loop():
    torch.manual_seed(0)
    search_regions, templates = torch.rand(2, 3, 8, 8) * 255, torch.rand(2, 3, 4, 4) * 255
    expected = [
        compute_similarity(search_regions[:, :, y : y + 4, x : x + 4], templates).flatten(1)
        for y, x in itertools.product(range(5), repeat=2)
    ]
    actual = compute_shift_similarity(search_regions, templates)
    torch.testing.assert_close(actual, torch.stack(expected, 1))


def test_most_similar_shift_equals_image_translation():
    torch.manual_seed(0)
    previous_frame = torch.rand(1, 3, 40, 40) * 255
    frame = previous_frame.roll((-2, 4), (2, 3))
    video_indices, boxes = torch.tensor([0]), torch.tensor([[15.0, 15, 25, 25]])
    templates = crop_templates(previous_frame, video_indices, boxes, grid_size=8, cell_size=0.2)
    search_regions = crop_templates(frame, video_indices, boxes, grid_size=12, cell_size=0.2)
    shift_index = int(compute_shift_similarity(search_regions, templates).mean(2).argmax())
    assert (shift_index // 5 - 2, shift_index % 5 - 2) == (-1, 2)  # in cells of two pixels


def test_background_ignores_transient_color_and_adopts_persistent_color():
    dark_color, bright_color = torch.full((1, 3, 1, 1), 40.0), torch.full((1, 3, 1, 1), 220.0)
    background, votes, history = dark_color, torch.zeros(1, 1, 1), []
    for colors in [dark_color] * 10 + [bright_color] * 12:
        background, votes, _ = update_background(background, votes, colors, max_votes=8)
        history.append(float(background.mean()))
    assert history[16] == 40 and history[-1] == 220
