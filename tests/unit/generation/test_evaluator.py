import numpy as np
import pytest
import torch
from helpers.files import write_images
from helpers.images import create_image_set

from ganbound.evaluation.domain_sample import DomainSample
from ganbound.generation.evaluator import GeneratorEvaluator, sort_generators
from ganbound.images.batches import Domains
from ganbound.images.shapes import draw_pairs
from ganbound.schemas.codes import MIN_SAMPLE_COVERAGE
from ganbound.schemas.rows import CandidateResult
from ganbound.schemas.run_settings import TrainSettings
from ganbound.witnesses.context import TrainingContext

CLASS_SIZE = 24


@pytest.fixture(scope="module")
def class_directory(tmp_path_factory):
    root, images = tmp_path_factory.mktemp("classes"), draw_pairs(2 * CLASS_SIZE, seed=4)[1]
    write_images(root / "dark", images[:CLASS_SIZE] // 4)
    write_images(root / "light", images[CLASS_SIZE:])
    return root


def evaluate_copying_generator(directory, map_labels, has_classes=True, transform=None):
    """Evaluate a generator that returns real images of the class `map_labels(codes)`."""
    # The default threshold would reject a dropped class before the checks under test.
    settings = TrainSettings(method="dcgan", classes=has_classes, size=16, threshold=50)
    with create_image_set(directory) as images:
        domains = Domains(images, images)
        domain_sample = DomainSample.from_domains(domains, settings.threshold)
        context = TrainingContext(settings, domains, domain_sample, None, None, torch.device("cpu"))
        evaluator = GeneratorEvaluator(context)

        def generate_images(codes):
            indices = CLASS_SIZE * map_labels(codes) + (CLASS_SIZE * codes.component_draws).long()
            crops = images.sample_crops(indices.tolist(), np.random.default_rng(0))
            return transform(crops) if transform else crops

        evaluator.load_generator = lambda name: generate_images
        candidate = evaluator.measure_generator(generate_images, name="copies")
        return candidate, evaluator.select_best_generator([candidate])


def test_select_best_accepts_correct_classes(class_directory):
    candidate, selection = evaluate_copying_generator(class_directory, lambda codes: codes.labels)
    assert (selection.reason, selection.best) == ("lowest_frechet_distance", "copies")
    assert candidate.estimate < candidate.bound < 0.1


def test_select_best_reports_swapped_classes(class_directory):
    correct, _ = evaluate_copying_generator(class_directory, lambda codes: codes.labels)
    swapped, selection = evaluate_copying_generator(class_directory, lambda codes: 1 - codes.labels)
    assert swapped.frechet_distance > 5 * correct.frechet_distance
    assert swapped.estimate > 0.4
    assert (selection.reason, selection.subjects) == ("poor_samples", ["dark", "light"])


@pytest.mark.parametrize("light_fraction", [0.5, 0.9])
def test_select_best_reports_generator_that_ignores_class(class_directory, light_fraction):
    _, selection = evaluate_copying_generator(
        class_directory, lambda codes: (codes.noise[:, 0] < 2 * light_fraction - 1).long()
    )
    assert selection.reason == "poor_samples" and selection.subjects


def test_select_best_reports_dropped_mode(class_directory):
    candidate, selection = evaluate_copying_generator(
        class_directory, lambda codes: 0 * codes.labels, has_classes=False
    )
    assert candidate.recall < MIN_SAMPLE_COVERAGE
    assert (selection.status, selection.subjects) == ("ambiguous", [])


def test_select_best_rejects_non_finite_generator(class_directory):
    candidate, selection = evaluate_copying_generator(
        class_directory, lambda codes: codes.labels, transform=lambda crops: crops * torch.nan
    )
    assert (candidate.flaw, candidate.frechet_distance) == ("not finite", None)
    assert (selection.reason, selection.best) == ("no_admissible_candidate", None)


def test_measure_generator_omits_bound_for_indistinct_classes(tmp_path):
    for name, seed in (("a", 1), ("b", 2)):
        write_images(tmp_path / name, draw_pairs(CLASS_SIZE, seed)[1])
    candidate, selection = evaluate_copying_generator(tmp_path, lambda codes: codes.labels)
    assert (candidate.estimate, candidate.bound, selection.status) == (None, None, "ok")


def test_sort_generators_orders_usable_by_frechet_distance_and_others_by_discrepancy():
    rows = [
        ("constant", 0.1, True, "constant", 0),
        ("far_inadmissible", 0.9, False, None, 1),
        ("near_inadmissible", 0.6, False, None, 2),
        ("second", 0.1, True, None, 4),
        ("first", 0.2, True, None, 3),
    ]
    fields = "name", "discrepancy", "admissible", "flaw", "frechet_distance"
    candidates = [CandidateResult(**dict(zip(fields, row, strict=True))) for row in rows]
    assert sort_generators(candidates) == candidates[::-1]
