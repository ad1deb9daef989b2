import io
import multiprocessing
import pickle
import random
import sys

import numpy as np
import pytest
import torch
import torchmetrics
from helpers import models
from torch import distributed
from torch.utils.data import DataLoader, TensorDataset

import ganbound
from ganbound import InputError
from ganbound.images.conversion import to_tensor

SOURCE, TARGET = to_tensor(models.SOURCE[:12]), to_tensor(models.TARGET[:12])
INPUTS = to_tensor(models.INPUTS[:8])
OUTPUTS = {name: to_tensor(images[:8]) for name, images in models.MODEL_OUTPUTS.items()}
GOOD = OUTPUTS["good"]


def fit_metric(source=SOURCE, target=TARGET, **options):
    return ganbound.Metric(source=source, target=target, encoder="pixels", **options)


def compute_value(metric, outputs=GOOD, inputs=INPUTS):
    metric.reset()
    metric.update(inputs, outputs)
    return float(metric.compute())


def get_random_states():
    return random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist()


@pytest.fixture(scope="module")
def metric():
    return fit_metric()


@pytest.fixture(scope="module")
def expected(metric):
    return compute_value(metric)


def test_metric_orders_models_and_puts_flawed_ones_last(metric, expected):
    values = {name: compute_value(metric, outputs) for name, outputs in OUTPUTS.items()}
    assert min(values, key=values.get) == "good"
    assert values["good"] == expected
    assert values["dim"] < values["dark"] < 1
    assert max(values.values()) < 1
    assert compute_value(metric, GOOD.flip(3)) > 2 * expected
    for outputs in (torch.zeros_like(GOOD), TARGET[:1].expand_as(GOOD), INPUTS, TARGET[:8]):
        assert 1 < compute_value(metric, outputs) < 2
    partly_nan = GOOD.clone()
    partly_nan[3, 0, 0, 0] = torch.nan
    assert compute_value(metric, partly_nan) == 2
    assert metric.compute_scores() == {"ganbound/estimate": 2, "ganbound/usable": 0}
    assert metric.find_worst_pairs() == []


def test_metric_is_finite_for_one_image_or_none(metric):
    assert compute_value(metric, GOOD[:1], INPUTS[:1]) < 1
    assert 1 < compute_value(metric, 0 * GOOD[:1], INPUTS[:1]) < 2
    metric.reset()
    with pytest.warns(UserWarning, match="before the ``update``"):
        assert metric.compute() == 2


def test_metric_ignores_order_batches_and_repeats(metric):
    limited = metric.clone()
    limited.sample = 5
    value = compute_value(limited)
    limited.reset()
    for indices in ([7, 2, 5], [0], [6, 4, 3, 1, 7]):
        limited.update(INPUTS[indices], GOOD[indices])
    assert len(limited.records) == 5
    assert limited.compute() == value


def test_metric_restores_from_pickle_and_state_dict(metric, expected):
    compute_value(metric)
    copy = pickle.loads(pickle.dumps(metric))
    assert copy.compute_scores("")["estimate"] == expected

    other, file = fit_metric(SOURCE[:8], TARGET[:8] / 2), io.BytesIO()
    assert compute_value(other) > 2 * expected
    torch.save(metric.state_dict(), file)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert other.compute() == expected


def test_metric_follows_parent_device_but_not_dtype(metric, expected):
    parent = torch.nn.ModuleList([metric.clone()])
    parent[0].reset()
    parent[0].update(INPUTS, GOOD)
    assert parent.to(torch.bfloat16)[0].compute() == expected
    assert parent.to("meta")[0].device.type == parent[0].records[0].device.type == "meta"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires CUDA")
def test_metric_has_same_value_on_cuda(metric, expected):
    assert compute_value(metric.clone().cuda(), GOOD.cuda(), INPUTS.cuda()) == expected


def test_metric_works_in_collection_under_autocast(metric, expected):
    members = {"estimate": metric.clone(), "change": torchmetrics.MeanAbsoluteError()}
    collection = torchmetrics.MetricCollection(members)
    collection.reset()
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        batch_values = collection(INPUTS[:4], GOOD[:4].bfloat16())
        collection.update(INPUTS[4:], GOOD[4:].bfloat16())
        values = collection.compute()
    assert 0 < batch_values["estimate"] < 1
    assert values["estimate"] == pytest.approx(expected, rel=0.02)


def test_metric_takes_signed_loaders_and_preserves_random_states(expected):
    source, target = (TensorDataset(2 * images - 1) for images in (SOURCE, TARGET))
    generator = torch.Generator()
    loaders = (
        DataLoader(source, 5, shuffle=True),
        DataLoader(target, 5, sampler=range(len(target)), generator=generator),
    )
    states = get_random_states(), generator.get_state().tolist()
    signed = fit_metric(*loaders, value_range="signed")
    value = compute_value(signed, 2 * GOOD - 1, 2 * INPUTS - 1)
    assert (get_random_states(), generator.get_state().tolist()) == states
    assert value == pytest.approx(expected, rel=0.02)


def test_metric_finds_worst_pair(metric):
    outputs = GOOD.clone()
    outputs[5] = 1 - outputs[5]
    compute_value(metric, outputs)
    worst, _ = metric.find_worst_pairs(2)
    assert torch.equal(worst.input, INPUTS[5])
    assert torch.equal(worst.output, outputs[5])


def run_process(metric, rank, store_path, connection):
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{store_path}", world_size=2, rank=rank)
    # Shards of different sizes with one common image, and then a process without any.
    shard = slice(0, 3) if rank else slice(2, None)
    values = [compute_value(metric, GOOD[shard], INPUTS[shard])]
    metric.reset()
    if rank:
        metric.update(INPUTS, GOOD)
    connection.send([*values, float(metric.compute())])
    distributed.destroy_process_group()


@pytest.mark.skipif(sys.platform != "linux", reason="a spawned process imports PyTorch again")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_two_processes_give_value_of_one(metric, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    context, receivers, processes = multiprocessing.get_context("fork"), [], []
    for rank in range(2):
        receiver, sender = context.Pipe(duplex=False)
        arguments = metric, rank, tmp_path / "store", sender
        processes.append(context.Process(target=run_process, args=arguments))
        processes[-1].start()
        sender.close()
        receivers.append(receiver)
    try:
        values = [receiver.recv() for receiver in receivers if receiver.poll(60)]
    finally:
        for process in processes:
            process.kill()
            process.join()
    assert values == [pytest.approx([expected] * 2, rel=1e-5)] * 2


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        (INPUTS[0], GOOD[0], r"inputs has shape \(1, 48, 48\)"),
        (INPUTS, GOOD[:3], "3 outputs for 8 inputs"),
        (INPUTS, GOOD.movedim(1, 3), r"expected \(N, 1, H, W\)"),
        (2 * INPUTS - 1, GOOD, "value_range='signed'"),
        (INPUTS / 0, GOOD, "not finite"),
    ],
)
def test_update_rejects_bad_batches(metric, inputs, outputs, message):
    with pytest.raises(InputError, match=message):
        metric.update(inputs, outputs)


def test_update_warns_about_outputs_out_of_range(metric):
    with pytest.warns(UserWarning, match="outputs exceeds value_range='unit'"):
        metric.update(INPUTS, 255 * GOOD)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "requires a finished run"),
        ({"source": SOURCE}, "TARGET is missing"),
        ({"run": "run", "encoder": "pixels"}, "Omit encoder"),
        ({"run": "run", "sample": 3}, "sample=3"),
        ({"run": "run", "value_range": "auto"}, "value_range='auto'"),
        ({"source": SOURCE, "target": TARGET, "encodr": "pixels"}, "Did you mean 'encoder'"),
    ],
)
def test_metric_rejects_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        ganbound.Metric(**arguments)
