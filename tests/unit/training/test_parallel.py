import threading

import pytest
import torch

from ganbound.training.parallel import map_batches, open_thread_pool

pytestmark = pytest.mark.usefixtures("two_threads")


def test_open_thread_pool_divides_and_restores_torch_threads():
    with open_thread_pool(torch.device("cpu"), activation_count=1) as pool:
        assert pool.worker_count == 2
        assert pool.map_items(lambda _: torch.get_num_threads(), [0, 1]) == [1, 1]
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize(("device", "activation_count"), [("cpu", 2**23), ("mps", 1)])
def test_open_thread_pool_is_serial_for_large_steps_and_gpus(device, activation_count):
    with open_thread_pool(torch.device(device), activation_count) as pool:
        thread_ids = pool.map_items(lambda _: threading.get_ident(), [0, 1])
    assert set(thread_ids) == {threading.get_ident()}


def test_map_batches_preserves_order_and_runs_large_batch_in_calling_thread():
    def tag_with_thread(batch):
        return [(item, threading.get_ident()) for item in batch]

    batches = ([start, start + 1] for start in range(0, 12, 2))
    results = list(map_batches(tag_with_thread, batches, is_large=lambda item: item == 9))
    assert [item for item, _ in results] == list(range(12))
    assert [item for item, thread_id in results if thread_id == threading.get_ident()] == [8, 9]
