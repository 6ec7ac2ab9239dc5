"""Temporal RoI Align (Gong et al., AAAI 2021).

Shapes: N regions of S x S points, P = N * S * S; R reference maps of H x W cells; C channels;
G attention heads.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MAX_SIMILARITY_COUNT = 2**25  # Regions are chunked so that a similarity matrix has this size.


class TemporalRoIAlign(nn.Module):
    """Each point of a region attends to its most similar cells in every reference frame.

    Args:
        channels: C.
        points: The number of most similar cells in each reference frame.
        heads: G, which must divide `channels`.
    """

    def __init__(self, *, channels: int, points: int = 2, heads: int = 4) -> None:
        if heads < 1 or channels % heads:
            raise ValueError(f"heads={heads} must be a positive divisor of channels={channels}.")
        super().__init__()
        self.points, self.heads = points, heads
        self.embed = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, pooled: Tensor, maps: Tensor) -> Tensor:
        """Aggregate reference frames into the features of each region.

        Args:
            pooled: Region features of shape (N, C, S, S).
            maps: Reference feature maps of shape (R, C, H, W).

        Returns:
            Features of shape (N, C, S, S).
        """
        cells = maps.movedim(1, -1).contiguous()
        unit_cells = F.normalize(cells, dim=-1)
        chunk_size = max(
            _MAX_SIMILARITY_COUNT // (pooled.shape[2:].numel() * cells.shape[:3].numel()), 1
        )
        outputs = []
        for chunk in pooled.split(chunk_size):
            query_points = chunk.movedim(1, -1).flatten(0, 2)
            values = torch.cat(
                [
                    query_points[:, None],
                    _aggregate_similar_cells(query_points, cells, unit_cells, self.points),
                ],
                1,
            )
            weights = self._compute_attention_logits(chunk, values).softmax(1)
            aggregated = (values.unflatten(2, (self.heads, -1)) * weights[..., None]).sum(1)
            outputs.append(aggregated.view(len(chunk), *chunk.shape[2:], -1).movedim(-1, 1))
        return torch.cat(outputs)

    def _compute_attention_logits(self, pooled: Tensor, values: Tensor) -> Tensor:
        """Return the (P, 1 + R, G) scaled dot products of the embeddings of `values` and `pooled`.

        The embedding is linear, so its transposed kernel is applied once to the queries instead
        of to each of the 1 + R values. Its bias would cancel in the softmax.
        """
        region_count, channels, height, width = pooled.shape
        head_size = channels // self.heads
        patches = F.unfold(self.embed(pooled) / head_size**0.5, 3, padding=1)
        queries = patches.view(region_count, self.heads, head_size, 9, -1).permute(1, 3, 0, 4, 2)
        kernel = (
            self.embed.weight.flip(2, 3).view(self.heads, head_size, channels, 9).movedim(-1, 1)
        )
        projected_queries = queries.flatten(2, 3).contiguous() @ kernel.contiguous()  # (G, 9, P, C)
        projected_queries = projected_queries.flatten(0, 1).transpose(0, 1).contiguous()
        products = values @ projected_queries.mT  # (P, 1 + R, G * 9)
        tap_products = products.view(region_count, height * width, -1).transpose(1, 2)
        summed = F.fold(tap_products, (height, width), 3, padding=1)
        return summed.movedim(1, -1).reshape(len(values), -1, self.heads)


def _aggregate_similar_cells(points: Tensor, cells: Tensor, unit_cells: Tensor, k: int) -> Tensor:
    """Average each point's `k` nearest cells of each map, weighted by the softmax of the cosines.

    `points` has shape (P, C), `cells` (R, H, W, C) and the result (P, R, C). `unit_cells` is
    `cells` with L2-normalized channels.
    """
    channels, unit_points = cells.shape[-1], F.normalize(points, dim=1)
    indices = _find_nearest_cells(unit_points, unit_cells, k)
    neighbors = cells.view(-1, channels).index_select(0, indices.flatten()).view(*indices.shape, -1)
    norms = cells.norm(dim=-1).flatten()[indices].clamp(min=1e-12)
    cosines = (neighbors * unit_points[:, None, None]).sum(3) / norms
    return (neighbors * cosines.softmax(2)[..., None]).sum(2)


@torch.no_grad()
def _find_nearest_cells(unit_points: Tensor, unit_cells: Tensor, k: int) -> Tensor:
    """Return the (P, R, k) flat indices, among R * H * W cells, of the highest cosines."""
    map_count, height, width, _ = unit_cells.shape
    cosines = (unit_points @ unit_cells.flatten(0, 2).T).view(-1, map_count, height, width)
    # The top k cells lie in the k columns with the highest maxima, and amax is cheaper than topk.
    columns = cosines.amax(2).topk(min(k, width), sorted=False).indices
    candidates = cosines.gather(3, columns[:, :, None].expand(-1, -1, height, -1)).flatten(2)
    top_indices = candidates.topk(min(k, candidates.shape[2]), sorted=False).indices
    rows, column_ranks = top_indices // columns.shape[2], top_indices % columns.shape[2]
    row_offsets = torch.arange(map_count, device=unit_cells.device)[:, None] * height
    return (row_offsets + rows) * width + columns.gather(2, column_ranks)
