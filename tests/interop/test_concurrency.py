"""The ops in Python threads, in DataLoader workers, and on more threads than this machine may have."""

import copy
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader

from tests.ops.calls import CALLS, make_inputs, outputs_and_gradients

COUNT = 6000  # enough for the kernels to share their work out


@contextmanager
def torch_threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("batch", [1, 3, 7])
def test_any_number_of_torch_threads(name, batch):
    call, inputs = CALLS[name]().double(), make_inputs("cpu", COUNT, torch.float64, batch)
    with torch_threads(1):
        expected = outputs_and_gradients(call, inputs)
    with torch_threads(7):
        first, second = outputs_and_gradients(call, inputs), outputs_and_gradients(call, inputs)
    assert_close(first, second, rtol=0, atol=0)
    assert_close(first, expected)


def test_python_threads_get_the_bits_of_a_lone_call(device):
    calls = [make().to(device) for make in CALLS.values()]
    jobs = [(copy.deepcopy(call), make_inputs(device, COUNT // size)) for call in calls for size in (1, 2, 3)]
    with torch_threads(2):
        expected = [outputs_and_gradients(*job) for job in jobs]
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda job: outputs_and_gradients(*job), jobs))
    tolerance = 0 if device.type == "cpu" else 1e-2  # a GPU's atomics come in any order
    assert_close(results, expected, rtol=tolerance, atol=tolerance)


class EveryCall(torch.utils.data.Dataset):
    def __len__(self):
        return len(CALLS)

    def __getitem__(self, at):
        torch.manual_seed(at)
        with torch.no_grad():
            return list(CALLS.values())[at]()(*make_inputs("cpu", COUNT))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers_after_the_parent_has_used_its_threads(start):
    with torch_threads(2):
        expected = [EveryCall()[at] for at in range(len(CALLS))]
        loader = DataLoader(EveryCall(), batch_size=None, num_workers=1, multiprocessing_context=start, timeout=300)
        assert_close(list(loader), expected, rtol=1e-4, atol=1e-4)
