import pytest
from helpers.candidates import RGB_DOMAIN

from ganbound.candidates.checkpoints import save_translator
from ganbound.candidates.loaders import get_loader, load_translation, reload_translation
from ganbound.errors import CandidateError
from ganbound.methods.registry import load_method_class
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.schemas.manifest import ImageSetRecord, TrainManifest
from ganbound.schemas.run_settings import TrainSettings
from ganbound.storage.run_directory import MANIFEST_FILE, RunDirectory

TRAINING_DOMAIN = RGB_DOMAIN.model_copy(update={"high": 510.0})


def write_run(path, checkpoint_names):
    settings = TrainSettings(size=24, fit="scale", width=4)
    record = ImageSetRecord(domain=TRAINING_DOMAIN, images=16, fingerprint="")
    manifest = TrainManifest(settings=settings, source=record, target=record)
    (path / MANIFEST_FILE).write_text(manifest.model_dump_json())
    (path / "checkpoints").mkdir()
    for name in checkpoint_names:
        translator = load_method_class(settings).build_translator(
            settings, TRAINING_DOMAIN, TRAINING_DOMAIN, {}
        )
        save_translator(RunDirectory(path).get_checkpoint_path(name), translator)
    return path


def test_steps_form_series_and_trials_do_not(discovery, inputs, tmp_path):
    run = write_run(tmp_path, ["step-0010", "trial-1"])
    specs = discovery.find_candidates({"run": run}, inputs)
    assert [(spec.name, spec.part, spec.series, spec.step) for spec in specs] == [
        ("run/step-0010", "step-0010", "run", 10),
        ("run/trial-1", "trial-1", None, None),
    ]


def test_run_without_checkpoints_is_broken(discovery, inputs, tmp_path):
    [spec] = discovery.find_candidates({"run": write_run(tmp_path, [])}, inputs)
    assert (spec.kind, spec.flaw) == ("checkpoint", "broken")


def test_checkpoint_keeps_its_training_size_and_domains(discovery, inputs, tmp_path):
    [spec] = discovery.find_candidates({"run": write_run(tmp_path, ["step-1"])}, inputs)
    network = load_translation(spec, inputs, discovery.context)
    assert network.settings.size == 24
    assert (network.training_domains[0], network.domains[0]) == (TRAINING_DOMAIN, RGB_DOMAIN)
    exportable = get_loader(spec).load_exportable(spec, discovery.context)
    assert (exportable.channels, exportable.side, exportable.target) == (3, 24, TRAINING_DOMAIN)


def test_reload_translation_checks_only_recorded_fingerprint(discovery, inputs, tmp_path):
    [spec] = discovery.find_candidates({"run": write_run(tmp_path, ["step-1"])}, inputs)
    own_spec = CandidateSpec(
        name="step-1", kind="checkpoint", location=spec.location, part="step-1"
    )
    reload_translation(spec, inputs, discovery.context)
    reload_translation(own_spec, inputs, discovery.context)
    RunDirectory(tmp_path).get_checkpoint_path("step-1").write_bytes(b"truncated")
    with pytest.raises(CandidateError, match="has changed"):
        reload_translation(spec, inputs, discovery.context)
    with pytest.raises(CandidateError, match=r"step-1\.safetensors"):
        reload_translation(own_spec, inputs, discovery.context)
