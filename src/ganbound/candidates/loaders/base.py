"""The interface of a candidate format."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

from ganbound.candidates.cyclegan_runs import LossLog
from ganbound.candidates.limits import check_model_size
from ganbound.candidates.loaders.candidate_path import CandidatePath
from ganbound.candidates.loaders.context import LoadContext
from ganbound.candidates.loaders.discovery_context import DiscoveryContext
from ganbound.candidates.translations import Translation
from ganbound.errors import CandidateError, InputError
from ganbound.images.domain import Domain
from ganbound.images.listing import find_image_files
from ganbound.images.paths import ImageLocation, parse_image_path
from ganbound.images.sources import ImageSource, open_source
from ganbound.nets.translator import Translator
from ganbound.schemas.candidate_spec import CandidateSpec
from ganbound.storage.files import compute_digest, compute_file_digest


class ExportableNetwork(NamedTuple):
    network: Translator
    # Of the input.
    channels: int
    # The short side that inputs should have; None for their own.
    side: int | None
    # The domains whose ranges the network's 0..1 stand for.
    source: Domain
    target: Domain


class CandidateLoader(ABC):
    """Recognizes, fingerprints and loads the candidates of one format. Holds no state."""

    # Whether it can be run on new images from its location alone.
    is_runnable: ClassVar[bool] = False
    # Whether its location contains outputs, which can be read on several threads.
    is_image_directory: ClassVar[bool] = False
    # Whether it may be so large that only one should be loaded at a time.
    is_memory_intensive: ClassVar[bool] = False

    def is_run_directory(self, directory: Path) -> bool:
        """Return whether `directory` is a training run in this format."""
        return False

    def discover_specs(
        self, candidate: CandidatePath, inputs: ImageSource, discovery: DiscoveryContext
    ) -> list[CandidateSpec]:
        """Return a spec for each candidate at the path, or none if it has another format."""
        return []

    @abstractmethod
    def load_translation(
        self, spec: CandidateSpec, inputs: ImageSource, context: LoadContext
    ) -> Translation:
        """Load the candidate for `inputs`. Raises CandidateError if it is unusable."""

    def open_stored_outputs(
        self, spec: CandidateSpec, inputs: ImageSource, context: LoadContext
    ) -> ImageSource | None:
        """Return the outputs under the names of `inputs`, or None if the candidate is a model."""
        return None

    def open_inputs(self, spec: CandidateSpec) -> ImageSource:
        """Open the input images at `spec.location`."""
        return open_source(spec.location, "input")

    def load_exportable(self, spec: CandidateSpec, context: LoadContext) -> ExportableNetwork:
        """Load the candidate's PyTorch network. Raises InputError if it has none."""
        raise InputError(
            f"Candidate {spec.name!r} has no stored network to export. "
            "Pass a checkpoint or a generator file as --checkpoint."
        )

    def read_loss_log(self, spec: CandidateSpec) -> LossLog:
        """Return the training losses of the candidate's series, if the format logs any."""
        return {}

    def supersedes_spec(self, spec: CandidateSpec, existing_spec: CandidateSpec) -> bool:
        """Return whether adding `spec` to an audit removes `existing_spec`, another candidate."""
        return False

    def get_content_path(self, spec: CandidateSpec) -> Path:
        """Return the file or directory that determines the candidate's outputs."""
        return parse_image_path(spec.location)[0]

    def compute_fingerprint(self, spec: CandidateSpec) -> str:
        """Digest a file's content, or the names, sizes and times of a directory's images.

        Returns "" if the path is unreadable.
        """
        try:
            path = self.get_content_path(spec)
            if path.is_dir():
                files = map(
                    Path,
                    find_image_files(path, ImageLocation.from_text(spec.location).glob).values(),
                )
                stats = ((file.name, file.stat()) for file in files if file.exists())
                return compute_digest([(name, s.st_size, s.st_mtime_ns) for name, s in stats])
            check_model_size(path)
            return compute_file_digest(path)
        except (OSError, InputError):
            return ""  # Loading the candidate reports the cause.

    def check_unchanged(self, spec: CandidateSpec) -> None:
        """Raise CandidateError if the content no longer matches `spec.fingerprint`."""
        if self.compute_fingerprint(spec) != spec.fingerprint:
            raise CandidateError(
                f"{spec.location} has changed or was removed since it was audited as "
                f"{spec.name!r}. Restore it, or pass it to `audit` again."
            )
