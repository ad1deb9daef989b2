import math

import pytest
from helpers.images import create_image_set
from helpers.settings import TINY_TRAINING

from ganbound.evaluation.domain_sample import DomainSample
from ganbound.images.batches import Domains
from ganbound.progress import Progress
from ganbound.schemas.run_settings import TrainSettings
from ganbound.storage.run_directory import RunDirectory
from ganbound.training.devices import resolve_device
from ganbound.training.schedule import Schedule
from ganbound.witnesses.context import TrainingContext


@pytest.fixture
def create_context(source_images, target_images, tmp_path):
    """Return a factory of contexts with one stage, `stage_name`, of `step_count` steps."""
    with create_image_set(source_images) as source, create_image_set(target_images) as target:
        domains = Domains(source, target)

        def build_context(stage_name, step_count, **overrides):
            settings = TrainSettings(**TINY_TRAINING | overrides)
            return TrainingContext(
                settings,
                domains,
                DomainSample.from_domains(domains, settings.threshold),
                RunDirectory(tmp_path),
                Schedule({stage_name: 1}, step_count, math.inf, Progress()),
                resolve_device("cpu"),
            )

        yield build_context
