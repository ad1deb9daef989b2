import pytest
import torch
from helpers.candidates import CPU, RGB_DOMAIN
from helpers.methods import (
    SAMPLER_VARIANTS,
    TRANSLATOR_VARIANTS,
    assert_states_equal,
    create_settings,
    create_trainer,
    parametrize_variants,
    run_steps,
)

from ganbound.candidates.checkpoints import (
    load_generator_mixture,
    load_translator,
    rebuild_translator,
    save_translator,
    save_weights,
)
from ganbound.candidates.network import NetworkMapping
from ganbound.errors import InputError
from ganbound.images.batches import Domains
from ganbound.methods.backgan import BackGAN
from ganbound.methods.settings import MethodSettings

SETTINGS = MethodSettings(width=4)


@pytest.fixture
def translator():
    return BackGAN.build_translator(SETTINGS, RGB_DOMAIN, RGB_DOMAIN, {})


@parametrize_variants(TRANSLATOR_VARIANTS)
def test_load_translator_reproduces_trained_outputs(variant, domains, tmp_path):
    trained = run_steps(create_trainer(variant, domains), 1).translator
    save_translator(tmp_path / "file", trained)
    source, target = domains.source.domain, domains.target.domain
    loaded = load_translator(tmp_path / "file", create_settings(variant), source, target, CPU)
    images = domains.sample_batch(0, 0, 2).source
    assert torch.equal(NetworkMapping(loaded)(images), NetworkMapping(trained)(images))


@parametrize_variants(SAMPLER_VARIANTS)
def test_load_generator_mixture_restores_weights(variant, domains, tmp_path):
    mixture = create_trainer(variant, Domains(domains.source, domains.source)).translator
    save_translator(tmp_path / "file", mixture)
    loaded = load_generator_mixture(tmp_path / "file", create_settings(variant), 3, 64, 1, CPU)
    assert_states_equal(loaded.state_dict(), mixture.state_dict())


def test_load_translator_prefers_stored_settings(translator, tmp_path):
    save_weights(tmp_path / "file", translator.state_dict(), SETTINGS)
    loaded = load_translator(tmp_path / "file", MethodSettings(width=8), *[RGB_DOMAIN] * 2, CPU)
    assert_states_equal(loaded.state_dict(), translator.state_dict())


def test_load_translator_rejects_mismatched_weights(translator, tmp_path):
    save_translator(tmp_path / "file", translator)
    with pytest.raises(InputError, match="do not match"):
        load_translator(tmp_path / "file", MethodSettings(width=8), *[RGB_DOMAIN] * 2, CPU)


def test_rebuild_translator_preserves_random_state(translator):
    random_state = torch.get_rng_state()
    rebuild_translator(translator.state_dict(), SETTINGS, RGB_DOMAIN, RGB_DOMAIN, CPU)
    assert torch.equal(torch.get_rng_state(), random_state)
