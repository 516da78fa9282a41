"""Searches by other libraries. Each takes (queries, points, k) with a batch, builds its index, and returns indices."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor


@cache
def thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(torch.get_num_threads())


def _each_cloud(search: Callable[[Any, Any, int], Any], queries: Tensor, points: Tensor) -> list[Any]:
    return [search(*pair, torch.get_num_threads()) for pair in zip(queries.numpy(), points.numpy(), strict=True)]


def scipy_knn(queries: Tensor, points: Tensor, k: int, radius: float = math.inf) -> list[Any]:
    from scipy.spatial import cKDTree

    def search(asked: Any, cloud: Any, threads: int) -> Any:
        tree = cKDTree(cloud, balanced_tree=False, compact_nodes=False)
        return tree.query(asked, k, distance_upper_bound=radius, workers=threads if len(asked) * k > 4096 else 1)[1]

    # scipy releases the interpreter lock, so whole clouds can go to threads, builds included.
    if len(points) >= torch.get_num_threads():
        return list(thread_pool().map(search, queries.numpy(), points.numpy(), [1] * len(points)))
    return _each_cloud(search, queries, points)


def napf_knn(queries: Tensor, points: Tensor, k: int, radius: float = math.inf) -> list[Any]:
    import napf

    def search(asked: Any, cloud: Any, threads: int) -> Any:
        tree = napf.KDT(cloud, nthread=threads if len(cloud) > 4096 else 1)
        threads = threads if len(asked) * k > 4096 else 1
        if radius == math.inf:
            return tree.knn_search(asked, k, threads)[1]
        return tree.rknn_search(asked, radius**2, k, threads)[0]

    return _each_cloud(search, queries, points)


def pykdtree_knn(queries: Tensor, points: Tensor, k: int, radius: float = math.inf) -> list[Any]:
    from pykdtree.kdtree import KDTree

    bound = None if radius == math.inf else radius
    return _each_cloud(
        lambda asked, cloud, _: KDTree(cloud).query(asked, k, distance_upper_bound=bound)[1], queries, points
    )


def faiss_knn(queries: Tensor, points: Tensor, k: int) -> list[Any]:
    import faiss

    return _each_cloud(lambda asked, cloud, _: faiss.knn(asked, cloud, k)[1], queries, points)


def _in_chunks(select: Callable[[Tensor, Tensor], Tensor], queries: Tensor, points: Tensor) -> Tensor:
    """select(queries, |p|^2 - 2 q.p), on pieces that fit a CPU's cache or fill a GPU."""
    batch, count, _ = points.shape
    if not points.is_cuda and batch > 1 and count > 512:
        return torch.cat([_in_chunks(select, queries[b : b + 1], points[b : b + 1]) for b in range(batch)])
    rows = (
        max(2**28 // (batch * count), 1) if points.is_cuda else max(min(256, 2**24 // count), 2**20 // (batch * count))
    )
    norms = points.square().sum(2).unsqueeze(1)
    chunks = queries.split(rows, dim=1)
    return torch.cat([select(chunk, torch.baddbmm(norms, chunk, points.mT, alpha=-2)) for chunk in chunks], dim=1)


def torch_knn(queries: Tensor, points: Tensor, k: int) -> Tensor:
    return _in_chunks(lambda _, partial: partial.topk(k, largest=False).indices, queries, points)


def dgcnn_knn(queries: Tensor, points: Tensor, k: int) -> Tensor:
    """The usual form: the whole distance matrix at once."""
    inner = -2 * (queries @ points.mT)
    return (-queries.square().sum(2, keepdim=True) - inner - points.square().sum(2).unsqueeze(1)).topk(k).indices


def torch_ball(queries: Tensor, points: Tensor, k: int, radius: float) -> Tensor:
    """The first k by index. As in the trees' answers, padding is the number of points."""
    count = points.shape[1]
    numbers = torch.arange(count, device=points.device, dtype=torch.int32)

    def select(chunk: Tensor, partial: Tensor) -> Tensor:
        inside = partial < radius**2 - chunk.square().sum(2, keepdim=True)
        return torch.where(inside, numbers, count).topk(k, largest=False).values

    return _in_chunks(select, queries, points).long()


def as_index(answer: Any, point_count: int) -> Tensor:
    """Any of the answers above as `(B, Q, k)` on the CPU, with -1 for padding."""
    index = torch.from_numpy(np.stack(answer).astype(np.int64)) if isinstance(answer, list) else answer.cpu().long()
    return torch.where((index >= 0) & (index < point_count), index, -1)
