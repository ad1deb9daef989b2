"""Measures the networks that a run trains: checkpoints, trials and witnesses."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import torch

from ganbound.candidates.checkpoints import load_translator
from ganbound.candidates.network import BatchMapping, NetworkMapping
from ganbound.candidates.translations import TiledNetwork
from ganbound.evaluation.cached_outputs import OutputsCache
from ganbound.evaluation.domain_sample import DomainSample
from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.evaluation.image_scoring import ScoredCandidate, compute_heat_limit
from ganbound.evaluation.inspection import MeasuredCandidate, inspect_candidate
from ganbound.evaluation.ranking import MeasuredWitness
from ganbound.methods.settings import MethodSettings
from ganbound.nets.translator import Translator
from ganbound.schemas.rows import CandidateResult
from ganbound.storage.files import compute_digest, compute_file_digest

_EXPECTED_ERROR_IMAGE_COUNT = 16


@dataclass(frozen=True)
class NetworkEvaluator:
    """Each weights file is measured once, also across an interruption."""

    evaluation: EvaluationSet
    domain_sample: DomainSample
    cache: OutputsCache
    # Those of the run. A file with settings of its own overrides them.
    method: MethodSettings
    device: torch.device
    _measurements: dict[str, MeasuredCandidate] = field(default_factory=dict)

    def load_mapping(self, path: Path) -> BatchMapping:
        return NetworkMapping(self._load_translator(path))

    def load_translation(self, path: Path) -> TiledNetwork:
        preprocessor = self.evaluation.sample.preprocessor
        domains = preprocessor.source, preprocessor.target
        return TiledNetwork(self.load_mapping(path), preprocessor.settings, domains, domains)

    def load_scored_candidate(self, result: CandidateResult, path: Path) -> ScoredCandidate:
        """`result` is the successful measurement of the translator in `path`."""
        model = self.cache.load_consistency_model(compute_network_key(path))
        return ScoredCandidate(
            result.name, self.load_translation(path), model, compute_heat_limit(result)
        )

    def measure_network(self, name: str, path: Path, **fields: object) -> MeasuredCandidate:
        """Measure the translator in `path`. `fields` are set on its `CandidateResult`."""
        key = compute_network_key(path)
        if key not in self._measurements:
            if key not in self.cache:
                translation = self.load_translation(path)
                self.cache.save_outputs(key, self.evaluation.measure_candidate(lambda: translation))
            # Always from the file, whose rounding a resumed run would otherwise not reproduce.
            outputs = self.cache.load_outputs(key)
            self._measurements[key] = inspect_candidate(
                self.evaluation, name, outputs, self.domain_sample
            )
        measurement = self._measurements[key]
        return measurement._replace(result=measurement.result.replace_fields(name=name, **fields))

    def measure_witness(
        self, name: str, path: Path, step_count: int, push: float | None
    ) -> MeasuredWitness:
        translator, crops = self._load_translator(path), self.domain_sample.source_crops
        power = self.evaluation.run_estimator.estimator.exponent
        errors = [
            translator.estimate_errors(crop[None].to(self.device), power)
            for crop in crops[:: math.ceil(len(crops) / _EXPECTED_ERROR_IMAGE_COUNT)]
        ]
        values = [float(error) for error in errors if error is not None]
        expected_error = fmean(values) ** (1 / power) if values else None
        return MeasuredWitness(self.measure_network(name, path), step_count, push, expected_error)

    def _load_translator(self, path: Path) -> Translator:
        preprocessor = self.evaluation.sample.preprocessor
        domains = preprocessor.source, preprocessor.target
        return load_translator(path, self.method, *domains, self.device)


def compute_network_key(path: Path) -> str:
    return compute_digest(compute_file_digest(path))
