"""`ganbound.train`, in runs too short to learn. `accuracy/test_train.py` tests what it learns."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from helpers.files import read_csv, snapshot_directory, write_images
from helpers.interruption import CallAfterSteps, raise_interrupt, send_sigint
from helpers.settings import TINY_TRAINING
from helpers.small_runs import (
    ONE_EPOCH,
    SOURCE_IMAGES,
    TARGET_IMAGES,
    train_small_run,
)

import ganbound
from ganbound import InputError
from ganbound.evaluation.image_scoring import ImageScorer
from ganbound.evaluation.network_evaluator import NetworkEvaluator
from ganbound.images.batches import Domains
from ganbound.methods.adversarial import AdversarialMethod
from ganbound.methods.dcgan import DCGAN
from ganbound.runs.output_directory import OutputDirectory
from ganbound.storage.run_directory import FORMAT
from ganbound.training import stage
from ganbound.training.parallel import ThreadPool
from ganbound.training.schedule import Schedule
from ganbound.training.trainer import Trainer
from ganbound.witnesses import context, joint_training
from ganbound.witnesses.repulsion import Witness


def get_outcome(result):
    """Return all that must be equal for two runs with the same images and settings."""
    tensor_files = {path.name: path.read_bytes() for path in result.run.rglob("*.safetensors")}
    return result.model_dump(exclude={"seconds"}), tensor_files


def get_trained_witnesses(result):
    return [witness for witness in result.witnesses if witness.steps]


def read_report(result):
    return (result.run / "report.html").read_text(encoding="utf-8")


def test_train_writes_result_file_and_tables(train_result):
    stored = json.loads((train_result.run / "result.json").read_text(encoding="utf-8"))
    assert (stored["format"], stored["best"]) == (2, train_result.best)
    assert stored["settings"]["size"] == 16
    assert stored["files"]["source"] == {"found": 16, "used": 16, "skipped": 0, "skipped_files": {}}
    rows = read_csv(train_result.run / "candidates.csv")
    assert [row["name"] for row in rows] == [f"step-{step:07d}" for step in (4, 8, 12, 16)]
    assert {row["admissible"] for row in rows} == {"true"}
    assert [row["name"] for row in rows if row["rank"] == "1"] == [train_result.best]
    images = read_csv(train_result.run / "images.csv")
    assert [row["image"] for row in images] == [f"{index:02d}.png" for index in range(16)]
    assert {row["candidate"] for row in images} == {train_result.best}


def test_train_selects_latest_checkpoint_that_ties_with_lowest_estimate(train_result):
    argmin = min(train_result.candidates, key=lambda candidate: candidate.estimate)
    assert argmin.name in train_result.tied_candidates
    assert train_result.best == max(train_result.tied_candidates)


def test_train_uses_trained_witnesses_as_peers(train_result):
    names = [witness.name for witness in get_trained_witnesses(train_result)]
    assert names == ["witness-1", "witness-2"]
    assert 0 < train_result.trust < 1


def test_train_report_is_self_contained_and_starts_with_status(train_result):
    page = read_report(train_result)
    assert re.search(r"<body>\s*<section[^>]*>\s*<h1><code>(\w+)", page)[1] == train_result.status
    links = re.findall(r'(?:src|href)="(.*?)"', page)
    assert all(link.startswith(("data:", "#")) for link in links)
    assert page.count("<svg") == 3


def test_train_escapes_file_names_in_report_and_tables(tmp_path):
    source = write_images(tmp_path / "source", SOURCE_IMAGES)
    (source / "00.png").rename(source / "=1+1.png")
    (source / "<b>.png").touch()
    result = train_small_run(tmp_path / "run", (source, TARGET_IMAGES))
    assert "&lt;b&gt;.png" in read_report(result)
    assert "<b>.png" not in read_report(result)
    assert "'=1+1.png" in [row["image"] for row in read_csv(result.run / "images.csv")]


def test_train_accepts_cyclegan_root_for_both_sets(train_result, image_directories):
    """A finished run is returned only for the same source and target images."""
    root = image_directories[0].parent
    assert ganbound.train(root, out=train_result.run, **TINY_TRAINING) == train_result


def test_train_push_affects_bound_but_not_estimate(tmp_path):
    unpushed = train_small_run(tmp_path / "unpushed")
    result = train_small_run(tmp_path / "pushed", push=100)
    distances = [witness.distance for witness in result.witnesses if witness.push == 100]
    assert distances
    assert result.estimate == pytest.approx(unpushed.estimate, rel=1e-4)
    assert result.bound >= max(unpushed.bound - 1e-6, *distances)


@pytest.mark.parametrize(
    "settings",
    [{"boost": 4, "epochs": 4, "checkpoints": 2}, {"witnesses": "paper", "epochs": 2}],
    ids=["pool-with-boost", "paper"],
)
def test_train_resumes_exactly_after_repeated_interrupts(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(joint_training, "_MIN_WITNESS_STEPS", 4)
    with ThreadPoolExecutor(2) as executor:
        # The networks step concurrently, however many cores there are.
        thread_pool = nullcontext(ThreadPool(executor, 2))
        monkeypatch.setattr(context, "open_thread_pool", lambda *_: thread_pool)
        expected, result = train_small_run(tmp_path / "expected", **settings), None
        for interrupt_count in range(30):
            interrupt = (send_sigint, raise_interrupt)[interrupt_count % 2]
            with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
                if interrupt is raise_interrupt:
                    # It saves nothing, so the periodic save must come at every step.
                    patch.setattr(stage, "_SAVE_INTERVAL_SECONDS", 0)
                    patch.setattr(stage, "_TRAIN_TO_SAVE_RATIO", 0)
                progress = CallAfterSteps(2, interrupt)
                result = train_small_run(tmp_path / "resumed", progress=progress, **settings)
                break
    assert interrupt_count >= 5
    assert get_outcome(result) == get_outcome(expected)


def test_train_returns_finished_run_unchanged(train_result, image_directories):
    expected = snapshot_directory(train_result.run)
    assert ganbound.train(*image_directories, out=train_result.run, **TINY_TRAINING) == train_result
    assert snapshot_directory(train_result.run) == expected


def test_train_rejects_run_with_other_settings_or_images(
    train_result, image_directories, source_images
):
    expected = snapshot_directory(train_result.run)
    settings = TINY_TRAINING | {"out": train_result.run}
    with pytest.raises(InputError, match="seed was 0, now 1"):
        ganbound.train(*image_directories, seed=1, **settings)
    with pytest.raises(InputError, match="other source images"):
        ganbound.train(255 - source_images, image_directories[1], **settings)
    assert snapshot_directory(train_result.run) == expected


def test_train_names_images_that_changed_since_run_started(
    train_result, image_directories, source_images, tmp_path
):
    write_images(tmp_path, [*source_images[:3], 255 - source_images[3], *source_images[4:]])
    (tmp_path / "07.png").rename(tmp_path / "z.png")
    with pytest.raises(InputError, match=r"1 changed: 03.png; 1 new: z.png; 1 missing"):
        ganbound.train(tmp_path, image_directories[1], out=train_result.run, **TINY_TRAINING)


def test_train_rejects_locked_run(image_directories, tmp_path):
    with (
        OutputDirectory(tmp_path, [], is_run=True).acquire_lock(),
        pytest.raises(InputError, match="Another command"),
    ):
        ganbound.train(*image_directories, out=tmp_path, **TINY_TRAINING)


def test_commands_reject_run_of_later_format(source_images, target_images, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(InputError, match="Upgrade"):
        ganbound.train(source_images, target_images, out=tmp_path, **TINY_TRAINING)
    with pytest.raises(InputError, match="Upgrade"):
        ganbound.translate(tmp_path, source_images)


def test_train_selects_nothing_without_admissible_checkpoint(tmp_path):
    result = train_small_run(tmp_path, threshold=1e-3)
    assert (result.status, result.best, result.bound) == ("no_admissible_candidate", None, None)
    assert "not admissible" in read_report(result)
    with pytest.raises(InputError, match="--checkpoint step-"):
        ganbound.translate(result, SOURCE_IMAGES)


@pytest.mark.parametrize("witnesses", ["pool", "paper"])
def test_train_stops_and_reports_divergence(witnesses, tmp_path):
    settings = ONE_EPOCH | {"lr": 1e30, "witnesses": witnesses, "push": 1}
    result = ganbound.train(SOURCE_IMAGES, TARGET_IMAGES, out=tmp_path, **settings)
    assert [(c.flaw, c.step) for c in result.candidates] == [("not finite", 1)]
    assert (result.best, result.divergence) == (None, "the generator loss was not finite at step 1")
    assert result.explanation.startswith("Training diverged")
    assert "--lr" in result.advice


@pytest.mark.parametrize(
    ("method", "lr_factor", "message"),
    [
        ("backgan", 1e33, "was not finite"),
        ("backgan", 1e7, "reached"),
        ("dcgan", 1e33, "was not finite"),
    ],
)
def test_train_keeps_last_good_checkpoint_after_divergence(
    method, lr_factor, message, tmp_path, monkeypatch
):
    def get_lr_factor(_, progress):
        return 1 if progress < 0.5 else lr_factor

    for method_class in AdversarialMethod, DCGAN:
        monkeypatch.setattr(method_class, "get_lr_factor", get_lr_factor)
    from_noise = {"image_sets": [SOURCE_IMAGES], "encoder": None} if method == "dcgan" else {}
    result = train_small_run(tmp_path, method=method, epochs=4, checkpoints=2, **from_noise)
    assert result.stopped_early
    assert result.candidates[-1].step < 8
    assert f"loss {message}" in result.divergence
    assert result.best == "step-0000004"
    assert "The last good checkpoint, step-0000004, is kept" in result.explanation
    assert result.divergence in read_report(result)
    assert (tmp_path / "checkpoints" / "step-0000004.safetensors").exists()


def test_train_boost_samples_image_with_high_estimate_more_often(tmp_path, monkeypatch):
    score_images, sample_batch, sampled_indices = ImageScorer.score_images, Domains.sample_batch, []

    def score_with_outlier(scorer, reader):
        for image in score_images(scorer, reader):
            if image.result.image == "000005":
                image.result.estimate = 10.0
            yield image

    def record_batch(domains, seed, step, batch_size, source_weights):
        batch = sample_batch(domains, seed, step, batch_size, source_weights)
        if source_weights is not None and step >= 4:
            sampled_indices.extend(batch.source_indices)
        return batch

    monkeypatch.setattr(ImageScorer, "score_images", score_with_outlier)
    monkeypatch.setattr(Domains, "sample_batch", record_batch)
    train_small_run(tmp_path, boost=4, epochs=4, checkpoints=2)
    assert sampled_indices.count(5) > 3 * len(sampled_indices) / len(SOURCE_IMAGES)


def test_train_stops_early_when_later_checkpoints_are_worse(tmp_path, monkeypatch):
    load_mapping = NetworkEvaluator.load_mapping

    def load_identity_after_first_step(evaluator, path):
        is_replaced = path.parent.name == "checkpoints" and path.stem != "step-0000001"
        return torch.clone if is_replaced else load_mapping(evaluator, path)

    monkeypatch.setattr(NetworkEvaluator, "load_mapping", load_identity_after_first_step)
    result = train_small_run(tmp_path, size=32, epochs=4, checkpoints=8, patience=2)
    assert (result.stopped_early, len(result.candidates), result.best) == (True, 3, "step-0000001")
    assert result.candidates[-1].flaw == "a copy of its input"


@pytest.mark.parametrize(("lr", "checkpoint_count"), [(1e-12, 3), (1e-2, 8)])
def test_train_stops_early_only_if_outputs_stop_changing(lr, checkpoint_count, tmp_path):
    result = train_small_run(tmp_path, epochs=4, checkpoints=8, patience=2, lr=lr)
    assert (result.stopped_early, len(result.candidates)) == (lr < 1e-6, checkpoint_count)


def test_train_paper_witnesses_follow_algorithm_1(tmp_path):
    settings = {"witnesses": "paper", "witness_epochs": 2, "push": 1.0, "epochs": 2, "size": 32}
    with mock.patch.object(Trainer, "run_step", autospec=True, side_effect=Trainer.run_step) as spy:
        result = train_small_run(tmp_path / "lenient", **settings)
    is_witness_step = [isinstance(call.args[0].method, Witness) for call in spy.call_args_list]
    assert is_witness_step == ([False] * 2 + [True] * 4) * 2
    assert [candidate.step for candidate in result.candidates] == [2, 4]
    argmin = min(result.candidates, key=lambda candidate: candidate.estimate)
    assert result.best == result.paper_argmin == argmin.name
    [witness] = get_trained_witnesses(result)
    assert (witness.push, witness.distance) == (1, pytest.approx(argmin.bound, rel=0.02))

    strict_result = train_small_run(tmp_path / "strict", threshold=1e-3, **settings)
    assert (strict_result.paper_argmin, strict_result.best) == (argmin.name, None)


def test_train_paper_preset_gives_checkpoint_that_translates(tmp_path):
    result = train_small_run(tmp_path, method=None, preset="paper", size=64)
    assert result.settings["method"] == "discogan"
    outputs = ganbound.translate(result, SOURCE_IMAGES[:1], checkpoint=result.scored).outputs
    assert outputs["000000"].shape == (32, 32, 3)


def test_train_stops_when_time_budget_is_exhausted(tmp_path, monkeypatch):
    monkeypatch.setattr(Schedule, "elapsed_seconds", 600.0)
    result = train_small_run(tmp_path, epochs=10**6, minutes=10)
    assert [candidate.step for candidate in result.candidates] == [1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"minutes": 1e-9}, "Increase --minutes"), ({"encoder": "empty"}, "empty")],
    ids=["budget-spent-on-reading", "directory-without-encoder"],
)
def test_train_creates_no_directory_if_it_cannot_start(
    settings, message, image_directories, tmp_path, monkeypatch
):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        ganbound.train(*image_directories, out=tmp_path / "run", **TINY_TRAINING | settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_train_reports_ambiguous_tones_unless_they_are_specified(tmp_path):
    """Random binary blocks and their negatives have the same distribution."""
    blocks = np.random.default_rng(0).integers(0, 2, (2, 64, 4, 4))
    source, target = blocks.repeat(4, 2).repeat(4, 3).astype(np.uint8)
    directories = (
        write_images(tmp_path / "source", source * 40 + 10),
        write_images(tmp_path / "target", target * 255),
    )
    settings = {"size": 16, "width": 8, "batch_size": 4, "checkpoints": 2, "encoder": "pixels"}
    train = partial(ganbound.train, *directories, **settings)
    result = train(out=tmp_path / "unknown", epochs=4)
    assert (result.status, result.reason) == ("ambiguous", "conflicting_witness")
    result = train(out=tmp_path / "inverted", epochs=2, tones="inverted")
    assert result.status == "ok"
    outputs = np.stack(list(ganbound.translate(result, directories[0]).outputs.values()))
    assert abs(outputs[..., 0] / 255 - (1 - source)).mean() < 0.15
