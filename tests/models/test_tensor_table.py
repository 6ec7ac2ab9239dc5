import torch

from mmocc.models.tensor_table import compute_ranks_per_video


def test_ranks_are_per_video_with_ties_broken_by_row_index():
    video_indices, priorities = torch.tensor([0, 1, 0, 0, 1]), torch.tensor([2, 1, 9, 2, 5]) / 10
    assert compute_ranks_per_video(video_indices, priorities).tolist() == [1, 1, 0, 2, 0]
