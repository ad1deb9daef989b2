"""The state that loaders share during discovery, and the choices that they make from samples."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ganbound.candidates.input_sample import InputSample, choose_names
from ganbound.candidates.loaders.context import LoadContext
from ganbound.candidates.output_ranges import RangeInference, infer_output_range
from ganbound.candidates.translations import Translation, WholeImageModel
from ganbound.candidates.value_range import choose_value_range
from ganbound.errors import CandidateError, InputError
from ganbound.estimate.admissibility import AdmissibilityCheck
from ganbound.formats.pixels import UnreadableImageError
from ganbound.images.matching import format_examples
from ganbound.images.normalization import read_normalized_image
from ganbound.images.sources import ImageSource
from ganbound.progress import Progress
from ganbound.schemas.run_settings import CandidateSettings

# The number of inputs on which a candidate is inspected.
DISCOVERY_SAMPLE_SIZE = 4

# The number on which a model's two value ranges are compared.
_RANGE_SAMPLE_SIZE = 16
# The other direction is chosen only if its misfit is below this fraction of the default's.
_MAX_REVERSE_MISFIT_RATIO = 0.8


@dataclass(frozen=True)
class DiscoveryContext:
    settings: CandidateSettings
    load_context: LoadContext
    admissibility: AdmissibilityCheck
    # Loaders append a message for the user about each automatic choice.
    notes: list[str]
    target_names: Sequence[str] = ()
    _names_by_description: dict[str, list[str]] = field(default_factory=dict, init=False)

    def draw_sample(self, images: ImageSource, count: int = DISCOVERY_SAMPLE_SIZE) -> InputSample:
        """Read a deterministic subset of `count` images, without reporting progress."""
        subset = images.select_images(choose_names(images.names, count))
        return InputSample.from_images(self.load_context.preprocessor, subset, Progress())

    def measure_misfit(self, model: Translation, sample: InputSample) -> float:
        """Return the discrepancy of the outputs for `sample`; infinite if most are unusable."""
        outputs = sample.collect_outputs(model)
        is_usable = 2 * len(outputs.names) >= len(sample.names)
        return self.admissibility.discrepancy(outputs.crops) if is_usable else math.inf

    def is_direction_allowed(self, direction: str) -> bool:
        return self.settings.direction in ("auto", direction)

    def choose_direction(
        self, name: str, misfit_by_direction: Mapping[str, float], default: str = "AtoB"
    ) -> str:
        """Return `default` for `name`, unless the other direction is alone or clearly better."""
        if not misfit_by_direction:
            raise InputError(
                f"{name} has no images for direction={self.settings.direction!r}. Omit --direction."
            )
        if len(misfit_by_direction) == 1:
            return next(iter(misfit_by_direction))
        [other] = misfit_by_direction.keys() - {default}
        max_reverse_misfit = _MAX_REVERSE_MISFIT_RATIO * misfit_by_direction[default]
        direction = other if misfit_by_direction[other] < max_reverse_misfit else default
        misfits = ", ".join(f"{key} {misfit:.2f}" for key, misfit in misfit_by_direction.items())
        self.notes.append(
            f"{name} is read as {direction} (misfit on a sample: {misfits}). "
            "--direction overrides this."
        )
        return direction

    def detect_signed_range(
        self, name: str, inputs: ImageSource, load_model: Callable[[], WholeImageModel]
    ) -> bool:
        """Return whether the model `name` uses -1..1. With value_range='auto', it is probed."""
        if self.settings.value_range != "auto":
            return self.settings.value_range == "signed"
        images, source = self.draw_sample(inputs).images, self.load_context.preprocessor.source
        try:
            choice = choose_value_range(
                load_model(),
                [read_normalized_image(source, images, i) for i in range(len(images.names))],
                lambda m: self.measure_misfit(m, self.draw_sample(inputs, _RANGE_SAMPLE_SIZE)),
                self.admissibility.threshold,
            )
        except (CandidateError, UnreadableImageError):
            return False  # Evaluating the candidate reports the cause.
        low = -1 if choice.is_signed else 0
        self.record_run_mode(
            name, f"from {low} to 1 ({choice.reason}). --value-range overrides this"
        )
        return choice.is_signed

    def infer_output_range(self, outputs: ImageSource) -> RangeInference:
        stated_range = None if self.settings.output_range == "auto" else self.settings.output_range
        return infer_output_range(outputs, self.load_context.preprocessor.target, stated_range)

    def record_run_mode(self, name: str, description: str) -> None:
        """Record how the model `name` is run. `description` continues "It is run ..."."""
        if name not in (names := self._names_by_description.setdefault(description, [])):
            names.append(name)

    def describe_run_modes(self) -> list[str]:
        """Return one note for each group of models that are run alike."""
        return [
            f"{names[0]} is run {description}."
            if len(names) == 1
            else f"{len(names)} models ({format_examples(names)}) are run {description}."
            for description, names in self._names_by_description.items()
        ]
