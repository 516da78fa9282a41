"""Least-cost assignment by shortest augmenting paths, with the kernels' arithmetic and their choice among ties."""

import torch
from torch import Tensor


def assign(cost: Tensor) -> Tensor:
    batch, rows, columns = cost.shape
    index = torch.full((batch, rows), -1, device=cost.device)
    for matrix, out in zip(cost.detach().double().nan_to_num(torch.inf, torch.inf, torch.inf), index, strict=True):
        if rows > columns:
            out[:] = _owners(matrix.T)
        else:
            owner = _owners(matrix)
            out[owner[owner >= 0]] = (owner >= 0).nonzero()[:, 0]
    return index


def _owners(cost: Tensor) -> Tensor:
    """Each column's row, or -1. Prices keep every `cost - price` of a row at or above that of its own column."""
    price = cost.new_zeros(cost.shape[1])
    owner = torch.full_like(price, -1, dtype=torch.int64)
    for root in range(len(cost)):
        distance, previous = cost[root] - price, torch.full_like(owner, -1)
        settled = torch.zeros_like(owner, dtype=torch.bool)
        end, least_offset, last = -1, 0.0, 0.0
        while (open_distance := distance.masked_fill(settled, torch.inf)).min() < torch.inf:
            last = float(open_distance.min())
            column = int(torch.where(open_distance == last, owner >= 0, 2).argmin())  # a free one first
            settled[column] = True
            if owner[column] < 0:
                end = column
                break
            reduced = cost[owner[column]] - price
            offset = last - float(reduced[column])
            if offset < least_offset:  # should no free column be reached, leaving this row out saves the most
                end, least_offset = column, offset
            nearer = ~settled & (reduced + offset < distance)
            distance[nearer], previous[nearer] = reduced[nearer] + offset, column
        price[settled] += distance[settled] - last
        while end >= 0:
            owner[end] = root if previous[end] < 0 else owner[previous[end]]
            end = int(previous[end])
    return owner
