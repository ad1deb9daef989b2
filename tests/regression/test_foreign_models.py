"""Audits of the run and results directories that CycleGAN and CUT write."""

import shutil

import numpy as np
import pytest
import torch
from helpers.candidates import CPU, create_generator, write_cyclegan_run, write_visuals
from helpers.files import snapshot_directory, write_images
from helpers.settings import TINY_AUDIT

import ganbound
from ganbound import InputError
from ganbound.candidates.generator_files import load_generator


@pytest.mark.parametrize(
    ("domain", "direction", "other_direction"), [("A", "AtoB", "BtoA"), ("B", "BtoA", "AtoB")]
)
def test_audit_ranks_cyclegan_run_in_matching_direction(
    domain, direction, other_direction, image_directories, tmp_path
):
    run = write_cyclegan_run(tmp_path / "checkpoints" / "shapes", domain)
    (run / f"15_net_G_{domain}.pth").write_bytes(b"truncated")
    (run / "5_net_D_A.pth").touch()
    (run / "loss_log.txt").write_text("(epoch: 5, iters: 1, time: 1.0) G_A: 0.250")
    snapshot = snapshot_directory(run)
    result = ganbound.audit(*image_directories, run, out=tmp_path / "audit", **TINY_AUDIT)
    assert [(c.name, c.step, c.flaw == "broken") for c in result.candidates] == [
        (f"shapes/{epoch}_net_G_{domain}", step, epoch == 15)
        for epoch, step in [(5, 5), (10, 10), (15, 15), ("latest", None)]
    ]
    assert any(f"read as {direction}" in note for note in result.notes)
    assert result.logs == {"shapes": {5: {"G_A": 0.25}}}
    assert len(result.curves.estimates["00.png"]) == 3
    assert "loss_log.txt" in (result.run / "report.html").read_text(encoding="utf-8")
    assert snapshot_directory(run) == snapshot

    audit_copy = shutil.copytree(result.run, tmp_path / "copy")
    updated = ganbound.audit(*image_directories, run, out=audit_copy, direction=other_direction)
    assert [candidate.name[-1] != domain for candidate in updated.candidates] == [True] * 3


def test_translate_runs_audited_generator_until_its_file_changes(
    image_directories, source_images, tmp_path
):
    run = write_cyclegan_run(tmp_path / "shapes", labels=["5"])
    result = ganbound.audit(*image_directories, run, out=tmp_path / "audit", **TINY_AUDIT)
    options = {"checkpoint": "shapes/5_net_G_A", "device": "cpu"}
    output = ganbound.translate(result, image_directories[0], **options).outputs["00.png"]
    batch = torch.tensor(source_images[:1]).permute(0, 3, 1, 2) / 255
    expected = load_generator(run / "5_net_G_A.pth", CPU)(batch)[0].permute(1, 2, 0)
    np.testing.assert_allclose(output, expected * 255, atol=0.6)

    torch.save(create_generator(seed=9).state_dict(), run / "5_net_G_A.pth")
    with pytest.raises(InputError, match="has changed"):
        ganbound.translate(result, image_directories[0], **options)


@pytest.mark.parametrize("pattern", ["{index}_{role}.png", "{role}/{index}.png"])
@pytest.mark.parametrize(("source", "target"), ["AB", "BA"])
def test_audit_uses_inputs_in_results_directory(
    pattern, source, target, image_directories, source_images, true_outputs, target_images, tmp_path
):
    for epoch, outputs in {5: true_outputs[:, :, ::-1], 10: true_outputs}.items():
        images_by_role = {
            f"real_{source}": source_images,
            f"fake_{target}": outputs,
            f"real_{target}": target_images,
            f"fake_{source}": source_images[::-1],
            "rec_A": source_images,
        }
        write_visuals(tmp_path / "shapes" / f"test_{epoch}" / "images", pattern, **images_by_role)
    result = ganbound.audit(
        *image_directories, tmp_path / "shapes", out=tmp_path / "audit", **TINY_AUDIT
    )
    assert [(c.name, c.step) for c in result.candidates] == [
        ("shapes/test_5", 5),
        ("shapes/test_10", 10),
    ]
    assert result.candidates[1].mismatch < 0.1 < result.candidates[0].mismatch
    assert result.compared_on == 16


def test_audit_rejects_results_of_other_inputs_with_same_names(
    image_directories, source_images, true_outputs, tmp_path
):
    results = write_visuals(
        tmp_path / "images",
        "{index:02d}_{role}.png",
        real_A=source_images[::-1],
        fake_B=true_outputs[::-1],
    )
    inputs = write_images(tmp_path / "inputs", source_images)
    with pytest.raises(InputError, match="other images"):
        ganbound.audit(
            *image_directories, results, inputs=inputs, out=tmp_path / "audit", **TINY_AUDIT
        )
    outputs = write_images(tmp_path / "outputs", true_outputs)
    with pytest.raises(InputError, match="other images"):
        ganbound.audit(*image_directories, results, outputs, out=tmp_path / "audit", **TINY_AUDIT)


def test_score_uses_inputs_in_results_directory(
    train_result, source_images, true_outputs, tmp_path
):
    write_visuals(tmp_path, "{index}_{role}.png", real_A=source_images, fake_B=true_outputs)
    result = ganbound.score(train_result, tmp_path, outputs=tmp_path)
    expected = ganbound.score(train_result, source_images, outputs=true_outputs).estimate
    assert result.estimate == pytest.approx(expected, rel=1e-3)


def test_audit_scores_training_samples_without_ranking_epochs(
    image_directories, source_images, true_outputs, target_images, tmp_path
):
    write_visuals(
        tmp_path / "web" / "images",
        "epoch{index:03d}_{role}.png",
        real_A=source_images,
        fake_B=true_outputs,
        real_B=target_images,
        idt_A=target_images,
    )
    result = ganbound.audit(
        *image_directories, tmp_path / "web", out=tmp_path / "audit", **TINY_AUDIT
    )
    assert [candidate.name for candidate in result.candidates] == ["web"]
    assert [image.image for image in result.images] == [f"epoch{n:03d}.png" for n in range(16)]
    assert any("epochs are not ranked" in note for note in result.notes)
