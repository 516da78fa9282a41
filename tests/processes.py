"""Child processes that start in an instant, as forks of one that has imported everything."""

import multiprocessing
import os
import socket

import torch

from python_models.cli import app

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["toothops.models", "python_models.cli", "torch._dynamo", "matplotlib.figure"])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def loopback():
    return {"GLOO_SOCKET_IFNAME": next(name for _, name in socket.if_nameindex() if name.startswith("lo"))}


def on_ranks(count, job, *arguments):
    """Run `job` in `count` processes with the environment that torchrun would give them."""
    environment = loopback() | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": str(count)}
    torch.multiprocessing.start_processes(_as_rank, (environment, job, arguments), count, start_method="forkserver")


def _as_rank(rank, environment, job, arguments):
    os.environ.update(environment, RANK=str(rank), LOCAL_RANK=str(rank))
    torch.set_num_threads(1)
    torch.manual_seed(0)
    job(*arguments)
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def command(*arguments, status=0):
    """Run `toothops` in this process, on one thread of the CPU."""
    torch.set_num_threads(1)
    assert (app([*map(str, arguments), "--device", "cpu"], standalone_mode=False) or 0) == status
