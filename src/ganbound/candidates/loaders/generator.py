"""Candidates that are the generators in checkpoint files, alone or in a run directory."""

from pathlib import Path
from typing import override

from ganbound.candidates.cyclegan_runs import LossLog, find_generator_files, read_loss_log
from ganbound.candidates.generator_files import load_generator
from ganbound.candidates.loaders.base import CandidateLoader, ExportableNetwork
from ganbound.candidates.loaders.candidate_path import CandidatePath
from ganbound.candidates.loaders.context import LoadContext
from ganbound.candidates.loaders.discovery_context import DiscoveryContext
from ganbound.candidates.loaders.generator_discovery import GeneratorDiscovery
from ganbound.candidates.loaders.generator_model import DEFAULT_TRAINING_SIZE, load_generator_model
from ganbound.candidates.translations import WholeImageModel
from ganbound.candidates.weight_directories import find_checkpoint_generators, list_weight_files
from ganbound.images.listing import find_image_files, is_image_file
from ganbound.images.sources import ImageSource
from ganbound.schemas.candidate_spec import CandidateSpec


class GeneratorLoader(CandidateLoader):
    is_runnable = True
    is_memory_intensive = True

    @override
    def is_run_directory(self, directory: Path) -> bool:
        if find_generator_files(directory):
            return True
        # A model may be stored among its outputs, or beside directories of them.
        if not (paths := list_weight_files(directory)) or any(
            is_image_file(path.name, str(path)) for path in directory.iterdir()
        ):
            return False
        return not find_image_files(directory) or bool(find_checkpoint_generators(paths))

    @override
    def discover_specs(
        self, candidate: CandidatePath, inputs: ImageSource, discovery: DiscoveryContext
    ) -> list[CandidateSpec]:
        """Accept any file that is not an image, or each epoch of a run in one direction."""
        name, path = candidate.name, candidate.path
        if path.is_file() and not is_image_file(path.name, str(path)):
            directory, paths = path.parent, [path]
        elif candidate.is_whole_directory and self.is_run_directory(path):
            directory, paths = path, list_weight_files(path)
        else:
            return []
        generators = GeneratorDiscovery(name, directory, inputs, discovery)
        files = path.is_dir() and find_generator_files(path)
        files = files or find_checkpoint_generators(paths)
        if sum(map(len, files.values())) > (0 if path.is_dir() else 1):
            return generators.create_run_specs(files, is_single_file=path.is_file())
        # If it has no generator, evaluating the candidate reports the cause and the alternatives.
        return generators.create_file_specs(paths[-1])

    @override
    def load_translation(
        self, spec: CandidateSpec, inputs: ImageSource, context: LoadContext
    ) -> WholeImageModel:
        options = spec.options
        if options.scaling is None and spec.side is not None:  # Format 1 stores only the side.
            scaling = "resize" if spec.side else "none"
            options = options.model_copy(update={"scaling": scaling, "load_size": spec.side})
        return load_generator_model(Path(spec.location), options, context)

    @override
    def load_exportable(self, spec: CandidateSpec, context: LoadContext) -> ExportableNetwork:
        generator = load_generator(Path(spec.location), context.device, spec.options)
        return ExportableNetwork(
            generator,
            generator.architecture.input_channels,
            DEFAULT_TRAINING_SIZE if spec.side is None else spec.side or None,
            context.preprocessor.source,
            context.preprocessor.target,
        )

    @override
    def read_loss_log(self, spec: CandidateSpec) -> LossLog:
        return read_loss_log(Path(spec.location).parent) if spec.series else {}

    @override
    def supersedes_spec(self, spec: CandidateSpec, existing_spec: CandidateSpec) -> bool:
        """An audit contains only one direction of a run."""
        directions = {spec.part, existing_spec.part}
        is_same_run = Path(spec.location).parent == Path(existing_spec.location).parent
        return (
            is_same_run and spec.series == existing_spec.series and directions == {"AtoB", "BtoA"}
        )
