import pytest
from helpers.candidates import (
    SOURCE_IMAGES,
    TARGET_IMAGES,
    TRUE_OUTPUTS,
    create_discovery,
    create_sample,
    write_cyclegan_run,
    write_visuals,
)
from helpers.files import write_images

from ganbound.candidates.loaders import open_recorded_inputs, open_stored_outputs
from ganbound.errors import InputError
from ganbound.metrics.discrepancy import Discrepancy

CYCLEGAN_PATTERN, CUT_PATTERN = "{index:02d}_{role}.png", "{role}/{index:02d}.png"


def compute_misfit(sample):
    return Discrepancy.from_target(create_sample(SOURCE_IMAGES).crops)(sample.crops)


@pytest.fixture
def results(tmp_path):
    directory = tmp_path / "results"
    return write_visuals(directory, CYCLEGAN_PATTERN, real_A=SOURCE_IMAGES, fake_B=TRUE_OUTPUTS)


@pytest.mark.parametrize("pattern", [CYCLEGAN_PATTERN, CUT_PATTERN])
@pytest.mark.parametrize(("source", "target"), ["AB", "BA"])
def test_direction_is_inferred_from_bundled_inputs(pattern, source, target, discovery, tmp_path):
    images_by_role = {
        f"real_{source}": SOURCE_IMAGES,
        f"fake_{target}": TRUE_OUTPUTS,
        f"real_{target}": TARGET_IMAGES,
        f"fake_{source}": SOURCE_IMAGES[::-1],
    }
    write_visuals(tmp_path / "test_5" / "images", pattern, **images_by_role)
    named = {"shapes": tmp_path}
    inputs = open_recorded_inputs(discovery.find_bundled_inputs(named, compute_misfit))
    assert (inputs.read_image(3) == SOURCE_IMAGES[3]).all()
    [spec] = discovery.find_candidates(named, inputs)
    assert (spec.name, spec.part, spec.step) == ("shapes/test_5", f"{source}to{target}", 5)
    outputs = open_stored_outputs(spec, inputs, discovery.context)
    assert (outputs.read_image(3) == TRUE_OUTPUTS[3]).all()


def test_bundled_inputs_require_all_image_directories_to_be_results(results, discovery, tmp_path):
    run = write_cyclegan_run(tmp_path / "run", labels=["5"])
    write_images(run / "web", TRUE_OUTPUTS)
    assert discovery.find_bundled_inputs({"run": run}, compute_misfit) is None
    named = {"run": run, "results": results, "array": TRUE_OUTPUTS}
    assert discovery.find_bundled_inputs(named, compute_misfit).name == "results"
    named["outputs"] = write_images(tmp_path / "outputs", TRUE_OUTPUTS)
    assert discovery.find_bundled_inputs(named, compute_misfit) is None


def test_bundled_inputs_must_resemble_source_images(results, discovery):
    with pytest.raises(InputError, match="do not resemble the source images"):
        discovery.find_bundled_inputs({"results": results}, lambda sample: 2.0)


def test_discovery_rejects_direction_without_images(results, inputs):
    discovery = create_discovery(direction="BtoA")
    with pytest.raises(InputError, match="no images for direction='BtoA'"):
        discovery.find_bundled_inputs({"results": results}, compute_misfit)
    with pytest.raises(InputError, match="other images"):
        discovery.find_candidates({"results": results}, inputs)


def test_discovery_rejects_other_inputs_with_same_names(discovery, inputs, tmp_path):
    write_visuals(tmp_path, CYCLEGAN_PATTERN, real_A=SOURCE_IMAGES[::-1], fake_B=TRUE_OUTPUTS)
    with pytest.raises(InputError, match="other images"):
        discovery.find_candidates({"results": tmp_path}, inputs)
