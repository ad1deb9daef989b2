"""A fitted estimator as plain data, which can be pickled and stored in a checkpoint."""

from dataclasses import dataclass
from typing import Any, Self

import torch

from ganbound.candidates.input_sample import InputSample, choose_names, compute_max_image_count
from ganbound.candidates.preprocessor import Preprocessor
from ganbound.evaluation.domain_sample import DomainSample
from ganbound.evaluation.encoder_loading import load_encoder
from ganbound.evaluation.run_estimator import FitData, RunEstimator
from ganbound.evaluation.set_roles import check_sets_disjoint
from ganbound.images.domain import Domain
from ganbound.images.settings import ImageSettings
from ganbound.images.sources import Images, open_domains, open_source
from ganbound.integrations.image_sets import read_memory_subset, unwrap_loader
from ganbound.options import PathLike
from ganbound.progress import Progress
from ganbound.runs.domains import read_domains
from ganbound.runs.stored_run import StoredRun
from ganbound.schemas.results import RunResult
from ganbound.schemas.run_settings import AuditSettings
from ganbound.storage.tensors import deserialize_tensors, serialize_tensors
from ganbound.training.devices import resolve_device


@dataclass(frozen=True)
class FrozenReferences:
    """The encoder's weights are not included. They are loaded by name, and verified."""

    # A safetensors file.
    content: bytes

    @classmethod
    def from_run(cls, run: PathLike | RunResult, source: Images | None, progress: Progress) -> Self:
        """Only a run of format 1 can require `source`, if its own images have moved."""
        stored = StoredRun.from_path(run, "cpu")
        inputs = None if source is None else open_source(unwrap_loader(source), "source")
        estimator = stored.load_estimator(inputs, progress)
        return cls._from_estimator(estimator, stored.manifest.settings.encoder)

    @classmethod
    def fit(
        cls,
        source: Images,
        target: Images | None,
        is_signed: bool,
        overrides: dict[str, Any],
        progress: Progress,
    ) -> Self:
        """`is_signed` is as in `read_memory_subset`, and `overrides` are settings of `audit`."""
        settings = AuditSettings.from_config(None, overrides, device="cpu")
        opened = open_domains(unwrap_loader(source), unwrap_loader(target), settings.pages)
        sources, targets = (read_memory_subset(images, is_signed, progress) for images in opened)
        with read_domains((sources, targets), settings, progress) as domains:
            check_sets_disjoint(domains)
            preprocessor = Preprocessor(settings, domains.source.domain, domains.target.domain)
            names = choose_names(domains.source.names, compute_max_image_count(settings.size))
            sample = InputSample.from_images(preprocessor, sources.select_images(names), progress)
            crops = DomainSample.from_domains(domains, settings.threshold)
            encoder = load_encoder(settings.encoder, resolve_device(settings.device), progress)
            data = FitData.from_domains(domains, crops, sample)
            estimator = RunEstimator.fit(data, preprocessor, settings, encoder, progress)
        return cls._from_estimator(estimator, encoder.name)

    @classmethod
    def _from_estimator(cls, estimator: RunEstimator, encoder_name: str | None) -> Self:
        tensors, metadata = estimator.get_state()
        preprocessor = estimator.preprocessor
        metadata |= {
            "encoder": encoder_name,
            "settings": preprocessor.settings.model_dump(include=set(ImageSettings.model_fields)),
            "domains": [
                # A batch is normalized already, whatever the units of the files were.
                domain.model_dump() | {"dtype": "float32", "low": 0, "high": 1, "units": ""}
                for domain in (preprocessor.source, preprocessor.target)
            ],
        }
        return cls(serialize_tensors(tensors, metadata))

    def load_estimator(self, device: torch.device) -> RunEstimator:
        """Return an estimator for images in 0..1, whose encoder runs on `device`."""
        tensors, metadata = deserialize_tensors(self.content)
        preprocessor = Preprocessor(
            ImageSettings(**metadata["settings"]), *(Domain(**x) for x in metadata["domains"])
        )
        encoder = load_encoder(metadata["encoder"], device, Progress())
        return RunEstimator.from_state(tensors, metadata, preprocessor, encoder, "the Metric")
