"""Estimators and measurements on the task of `helpers.models`, without a run directory."""

import pytest
import torch
from helpers.images import create_image_set
from helpers.models import IMAGE_SIZE, INPUTS, SOURCE, TARGET

from ganbound.candidates.input_sample import InputSample
from ganbound.candidates.preprocessor import Preprocessor
from ganbound.estimate.novelty import NoveltyDetector
from ganbound.evaluation.domain_sample import DomainSample
from ganbound.evaluation.encoder_loading import load_encoder
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.evaluation.inspection import inspect_candidate
from ganbound.evaluation.run_estimator import FitData, RunEstimator
from ganbound.images.batches import Domains
from ganbound.images.sources import open_source
from ganbound.progress import Progress
from ganbound.schemas.run_settings import RunSettings


@pytest.fixture(scope="session")
def pixel_encoder():
    return load_encoder("pixels", torch.device("cpu"), Progress())


@pytest.fixture(scope="session")
def create_evaluation(pixel_encoder):
    """A function that fits an estimator, and returns its `EvaluationSet` of `inputs`."""

    def create_evaluation(source=SOURCE, target=TARGET, inputs=INPUTS, **overrides):
        settings = RunSettings(**{"size": IMAGE_SIZE} | overrides)
        with (
            create_image_set(source, settings.size) as source_set,
            create_image_set(target, settings.size) as target_set,
        ):
            crops = DomainSample.from_domains(Domains(source_set, target_set), settings.threshold)
        preprocessor = Preprocessor(settings, source_set.domain, target_set.domain)
        source_sample, input_sample = (
            InputSample.from_images(preprocessor, open_source(images, "input"), Progress())
            for images in (source, inputs)
        )
        data = FitData(
            (source_set.source, source_set.domain),
            (target_set.source, target_set.domain),
            crops.source_crops,
            crops.admissibility,
            NoveltyDetector.fit(source_sample.names, source_sample.novelty_features),
        )
        run_estimator = RunEstimator.fit(data, preprocessor, settings, pixel_encoder, Progress())
        return EvaluationSet.from_sample(run_estimator, input_sample, Progress())

    return create_evaluation


@pytest.fixture(scope="session")
def evaluation(create_evaluation):
    return create_evaluation()


@pytest.fixture(scope="session")
def measure_outputs():
    """A function that returns the `MeasuredCandidate` of one float output for each input."""

    def measure_outputs(evaluation, name, outputs):
        output_by_name = dict(zip(evaluation.sample.names, outputs, strict=True))
        cached = evaluation.measure_candidate(lambda: lambda key, _: output_by_name[key])
        return inspect_candidate(evaluation, name, cached)

    return measure_outputs
