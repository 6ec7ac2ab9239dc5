"""Color similarities around an object. They hold no color, so they generalize across occluders.

Shapes: N objects; a template is G by G cells around an object; a search region is a template with
a margin of R cells; D = (2R + 1) ** 2 shifts in row-major order.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import roi_align

from mmocc.models.box_ops import create_boxes, get_box_centers, get_box_scales

_HALF_SIMILARITY_DISTANCE = 36.0  # The L1 distance of two 8-bit RGB colors with similarity 0.5.


def crop_templates(
    maps: Tensor, video_indices: Tensor, boxes: Tensor, *, grid_size: int, cell_size: float
) -> Tensor:
    """Resample a square around each box.

    Args:
        maps: Tensor of shape (B, C, H, W).
        video_indices: (N,) indices into B.
        boxes: (N, 4) in the pixels of `maps`.
        grid_size: The square's side in cells.
        cell_size: A cell's side in object scales.

    Returns:
        Tensor of shape (N, C, grid_size, grid_size).
    """
    squares = create_boxes(get_box_centers(boxes), get_box_scales(boxes) * cell_size * grid_size)
    rois = torch.cat([video_indices[:, None], squares], 1)
    return roi_align(maps, rois, grid_size, 1.0, 2, aligned=True)


def compute_similarity(colors1: Tensor, colors2: Tensor) -> Tensor:
    """Return similarities in (0, 1] of two (N, 3, ...) tensors, with shape (N, ...)."""
    distance = (colors1[:, 0] - colors2[:, 0]).abs_()
    for channel in (1, 2):  # One at a time, so that the temporaries fit in the CPU cache.
        distance += (colors1[:, channel] - colors2[:, channel]).abs_()
    return distance.mul_(1 / _HALF_SIMILARITY_DISTANCE).add_(1).reciprocal_()


def compute_color_similarity(templates: Tensor, colors: Tensor) -> Tensor:
    """Compare (N, 3, K, G, G) templates with (N, 3) colors by two kernels: (N, 2K, G, G)."""
    distance = (templates - colors[:, :, None, None, None]).abs().sum(1) / _HALF_SIMILARITY_DISTANCE
    return torch.cat([1 / (1 + distance), 1 / (1 + 4 * distance.square())], 1)


def compute_shift_similarity(search_regions: Tensor, templates: Tensor) -> Tensor:
    """Compare each template cell with the search region at each shift: (N, D, G * G)."""
    size = int(templates.shape[-1])
    offsets = range(int(search_regions.shape[-1]) - size + 1)
    # `unfold` does not export with a dynamic N.
    shifted = torch.stack([search_regions[:, :, :, x : x + size] for x in offsets], 2)
    shifted = torch.stack([shifted[:, :, :, y : y + size] for y in offsets], 2)
    return compute_similarity(shifted, templates[:, :, None, None]).flatten(3).flatten(1, 2)


def compute_edge_strength(templates: Tensor) -> Tensor:
    """Return each cell's dissimilarity to its right and lower neighbors: (N, G, G)."""
    padded = F.pad(templates, [0, 1, 0, 1], mode="replicate")
    vertical = compute_similarity(templates, padded[:, :, 1:, :-1])
    return 2 - vertical - compute_similarity(templates, padded[:, :, :-1, 1:])


def update_background(
    background: Tensor, votes: Tensor, colors: Tensor, *, max_votes: Tensor | float
) -> tuple[Tensor, Tensor, Tensor]:
    """Update a background model by a running majority vote, which ignores passing objects.

    Args:
        background: Colors of shape (N, 3, H, W).
        votes: Vote counts of shape (N, H, W).
        colors: The current frame, of shape (N, 3, H, W).
        max_votes: The upper bound of `votes`.

    Returns:
        The new background, the new votes, and the similarity of `colors` to the old background.
    """
    similarity = compute_similarity(background, colors)
    vote_change = (4 * similarity - 2).clamp_(-1, 1)
    votes = (votes + vote_change).clamp_(max=max_votes)
    update_rate = (0.15 * vote_change.relu()).masked_fill(votes <= 0, 1.0)
    return torch.lerp(background, colors, update_rate[:, None]), votes.abs_(), similarity
