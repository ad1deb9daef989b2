"""Choosing which generators of a run are candidates, and how they run."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ganbound.candidates.cyclegan_runs import GeneratorFile, get_sort_key, read_run_options
from ganbound.candidates.generator_directions import (
    choose_epoch_directions,
    compute_run_misfits,
    measure_epoch_misfits,
    select_tested_epochs,
)
from ganbound.candidates.generator_files import load_generator
from ganbound.candidates.generator_inputs import is_8_bit_compatible
from ganbound.candidates.input_sample import InputSample
from ganbound.candidates.loaders.discovery_context import DiscoveryContext
from ganbound.candidates.loaders.generator_model import create_input_spec, load_generator_model
from ganbound.candidates.translations import WholeImageModel
from ganbound.errors import CandidateError, InputError
from ganbound.formats.pixels import UnreadableImageError
from ganbound.images.channels import convert_pixel_channels
from ganbound.images.conversion import to_pixels, to_tensor
from ganbound.images.listing import escape_unprintable
from ganbound.images.matching import format_examples
from ganbound.images.sources import ImageSource
from ganbound.metrics.discrepancy import Discrepancy
from ganbound.nets.cyclegan import Architecture, ResnetGenerator, UnetGenerator
from ganbound.schemas.candidate_spec import CandidateSpec, GeneratorOptions

# The number of inputs that stand for the source set's distribution.
_SOURCE_SAMPLE_SIZE = 16
# Outputs contradict the name of the inputs' directory below this ratio of their misfits to the
# target and to the source.
_MAX_TARGET_MISFIT_RATIO = 0.8


@dataclass
class GeneratorDiscovery:
    """Creates the specs of the generator files in `directory`, for the argument `name`."""

    name: str
    directory: Path
    inputs: ImageSource
    discovery: DiscoveryContext

    def __post_init__(self) -> None:
        settings, preprocessor = self.discovery.settings, self.discovery.load_context.preprocessor
        self._run_options = read_run_options(self.directory)
        if settings.candidate_size:
            options = GeneratorOptions(scaling="resize", load_size=settings.candidate_size)
        else:
            options = self._run_options.get_scaling_options()
        options.is_quantized = is_8_bit_compatible(preprocessor.source)
        options.uses_image_statistics = not self._run_options.is_tested_in_eval_mode
        options.interpolation = None if settings.upsampling == "auto" else settings.upsampling
        self._options = options

    def create_file_specs(self, path: Path) -> list[CandidateSpec]:
        specs = [CandidateSpec(name=self.name, kind="generator", location=str(path))]
        self._complete_specs(specs, is_only_direction=not path.stem.upper().endswith("G_B"))
        return specs

    def create_run_specs(
        self, files: Mapping[str, list[GeneratorFile]], is_single_file: bool = False
    ) -> list[CandidateSpec]:
        """Return a spec for each epoch of `files`, which are keyed by their names' direction."""
        direction: str = self.discovery.settings.direction
        if direction == "AtoB" and "AtoB" not in files:
            raise InputError(
                f"direction='AtoB' does not apply to {self.directory}, which has only G_B files. "
                "Omit --direction."
            )
        if len(files) == 1:  # CUT has one generator, whichever its direction.
            [direction] = files
        if direction == "auto":
            direction, chosen_files = self._choose_files(files)
        else:
            chosen_files = files[direction]
        # Each network has its own architecture, and so its own options.
        families: dict[str, list[GeneratorFile]] = defaultdict(list)
        for file in chosen_files:
            families[file.family].append(file)
        all_specs = []
        for family, family_files in families.items():
            series = f"{self.name}/{family}" if len(families) > 1 else self.name
            specs = [
                CandidateSpec(
                    name=self._format_name(file, is_single_file),
                    kind="generator",
                    location=str(file.path),
                    part=direction,
                    options=GeneratorOptions(weights_key=file.key),
                    series=escape_unprintable(series),
                    step=int(file.label) if file.label.isdecimal() else None,
                )
                for file in family_files
            ]
            self._complete_specs(specs, is_only_direction=[*files] == ["AtoB"])
            all_specs += specs
        return all_specs

    def _format_name(self, file: GeneratorFile, is_single_file: bool) -> str:
        parts = self.name, "" if is_single_file else file.path.stem, file.key
        return escape_unprintable("/".join(filter(None, parts)))

    @cached_property
    def _sample(self) -> InputSample:
        return self.discovery.draw_sample(self.inputs)

    @cached_property
    def _input_domain_letter(self) -> str | None:
        """A or B, if the inputs are in a directory of the projects' layout, such as `testA`."""
        name = self.inputs.path.name if self.inputs.path else ""
        return name[-1] if name[:-1] in ("train", "test", "val") and name[-1] in "AB" else None

    def _choose_files(
        self, files: Mapping[str, list[GeneratorFile]]
    ) -> tuple[str, list[GeneratorFile]]:
        """Return the direction that most file names state, and each epoch's matching file."""
        epochs_by_key: dict[tuple[object, ...], dict[str, GeneratorFile]] = defaultdict(dict)
        for direction, direction_files in files.items():
            for file in direction_files:
                # `net_G` beside `net_G_A` is a copy for `--model test`, of either generator.
                is_copy = file.path.stem.upper().endswith("_G")
                epochs_by_key[*get_sort_key(file), file.label, is_copy][direction] = file
        epochs = [epochs_by_key[key] for key in sorted(epochs_by_key)]
        misfits = measure_epoch_misfits(
            epochs, lambda file: min(self._measure_activation_misfits(file).values())
        )
        # G_A translates the set that `direction` names first.
        trained_letter = self._run_options.direction[0]
        default = "AtoB" if self._input_domain_letter in (None, trained_letter) else "BtoA"
        run_direction = self.discovery.choose_direction(
            self.name, compute_run_misfits(misfits), default
        )
        directions = choose_epoch_directions(misfits, run_direction)
        chosen = [(epoch[d], d) for epoch, d in zip(epochs, directions, strict=True) if d in epoch]
        if names := [
            escape_unprintable(f"{f.path.stem}/{f.key}".rstrip("/"))
            for f, d in chosen
            if d != run_direction
        ]:
            self.discovery.notes.append(
                f"In {self.name}, these files translate the source although their names state "
                f"the other direction, and are ranked: {format_examples(names)}."
            )
        return run_direction, [file for file, _ in chosen]

    def _load_model(self, file: GeneratorFile, **changes: object) -> WholeImageModel:
        options = self._options.model_copy(update={"weights_key": file.key, **changes})
        return load_generator_model(file.path, options, self.discovery.load_context)

    def _measure_misfit(self, file: GeneratorFile, **changes: object) -> float:
        """Return the misfit with `changes` to the options; infinite if the file is unusable."""
        try:
            return self.discovery.measure_misfit(self._load_model(file, **changes), self._sample)
        except CandidateError:
            return math.inf

    def _measure_activation_misfits(self, file: GeneratorFile) -> dict[str | None, float]:
        """Return the misfit of the file for each possible `unit_activation`."""
        is_unit = self.discovery.settings.value_range == "unit"
        activations = ("sigmoid", "tanh") if is_unit else (None,)
        return {a: self._measure_misfit(file, unit_activation=a) for a in activations}

    def _complete_specs(self, specs: Sequence[CandidateSpec], is_only_direction: bool) -> None:
        """Set how `specs` are run, and report it in one note."""
        files = [GeneratorFile(Path(s.location), "", s.options.weights_key) for s in specs]
        generator = self._load_any_generator(files[::-1])
        if generator is None:
            self._assign_options(specs)
            return  # Evaluating the candidates reports the cause.
        self._check_domains()
        tested_files = select_tested_epochs(files)
        if self.discovery.settings.value_range == "unit":
            # An activation has no weights, so the file does not tell which one was trained.
            misfits = [i for f in tested_files for i in self._measure_activation_misfits(f).items()]
            activation, _ = min(misfits, key=lambda item: item[1])
            self._options = self._options.model_copy(update={"unit_activation": activation})
        self._assign_options(specs)
        shape = self._read_input_shape()
        scaled_shape = create_input_spec(generator, self._options).compute_input_shape(*shape)
        for spec in specs:
            if self._options.scaling is not None:
                spec.side = 0 if self._options.scaling == "none" else min(scaled_shape)
        description = self._describe_run_mode(generator.architecture, shape, scaled_shape)
        self.discovery.record_run_mode(specs[0].series or self.name, description)
        is_trained_reversed = is_only_direction and self._run_options.direction == "BtoA"
        if is_trained_reversed and self._is_given_own_target(tested_files):
            for spec in specs:
                spec.flaw = "in the wrong direction"
                spec.note = (
                    "It was trained with direction: BtoA, so it translates its dataset's B "
                    "images. Swap SOURCE and TARGET, and pass B images as --inputs."
                )

    def _assign_options(self, specs: Sequence[CandidateSpec]) -> None:
        for spec in specs:
            spec.options = self._options.model_copy(
                update={"weights_key": spec.options.weights_key}
            )

    def _load_any_generator(
        self, files: Sequence[GeneratorFile]
    ) -> ResnetGenerator | UnetGenerator | None:
        for file in files:
            with suppress(CandidateError):
                options = GeneratorOptions(weights_key=file.key)
                return load_generator(file.path, self.discovery.load_context.device, options)
        return None

    def _read_input_shape(self) -> tuple[int, int]:
        height, width = self._sample.images.read_image(0).shape[:2]
        return height, width

    def _check_domains(self) -> None:
        """Refuse images that the generator cannot have been trained on with its own loader."""
        preprocessor = self.discovery.load_context.preprocessor
        for role, domain in (("source", preprocessor.source), ("target", preprocessor.target)):
            is_known = is_8_bit_compatible(domain) or (domain.low, domain.high) == (0, 1)
            if not is_known and self.discovery.settings.value_range == "auto":
                raise InputError(
                    f"The {role} images are {domain.dtype} from {domain.low:g} to "
                    f"{domain.high:g}, and the loaders of CycleGAN and CUT reduce images to 8 "
                    f"bits, so the scaling that {self.name} was trained with is unknown. If its "
                    "loader mapped that range linearly to -1..1, pass --value-range signed. "
                    "Otherwise pass its outputs, or the 8-bit images that it was trained on."
                )

    def _is_given_own_target(self, files: Sequence[GeneratorFile]) -> bool:
        """Return whether the inputs are of set A, for generators that were trained from B to A."""
        if self._input_domain_letter == "B":
            return False
        sample = self.discovery.draw_sample(self.inputs, _SOURCE_SAMPLE_SIZE)
        misfits = []
        for file in files:
            with suppress(CandidateError, UnreadableImageError):
                model = self._load_model(file)
                if not (outputs := sample.collect_outputs(model)).names:
                    continue
                converted = convert_pixel_channels(to_pixels(outputs.crops), sample.crops.shape[1])
                source_misfit = Discrepancy.from_target(sample.crops)(to_tensor(converted))
                target_misfit = self.discovery.admissibility.discrepancy(outputs.crops)
                misfits.append((target_misfit, source_misfit))
        if not misfits:
            return False
        target_misfit, source_misfit = min(misfits)
        if self._input_domain_letter == "A" and self.discovery.settings.direction != "BtoA":
            return target_misfit >= _MAX_TARGET_MISFIT_RATIO * source_misfit
        return target_misfit > max(source_misfit, self.discovery.admissibility.threshold)

    def _describe_run_mode(
        self, architecture: Architecture, shape: tuple[int, int], scaled_shape: tuple[int, int]
    ) -> str:
        if self.discovery.settings.candidate_size:
            size_origin = "--candidate-size"
        elif self._options.scaling is None:
            size_origin = "no options file gives a size; --candidate-size sets one"
        else:
            size_origin = f"from {self._run_options.file_name}"
        activation = self._options.unit_activation
        clauses = [
            f"at {scaled_shape[1]}x{scaled_shape[0]} px for an input of {shape[1]}x{shape[0]} "
            f"({size_origin})",
            f"from 0 to 1 with a final {activation}" if activation else "from -1 to 1",
        ]
        if architecture.norm == "batch":
            clauses.append(
                "with each image's own batch norm statistics, as in test.py"
                if self._options.uses_image_statistics
                else "with the stored batch norm statistics (eval: True in test_opt.txt)"
            )
        if architecture.interpolation and self._options.interpolation:
            clauses.append(f"with {self._options.interpolation} upsampling")
        elif architecture.interpolation:
            clauses.append(
                f"with {architecture.interpolation} upsampling (assumed, since weights do not "
                "record it; --upsampling sets it)"
            )
        if architecture.dropout:
            clauses.append("without dropout")
        if self._run_options.direction == "BtoA":
            clauses.append("as trained with direction: BtoA")
        return ", ".join(clauses)
