"""The true pairs of an audit: those that this command was given, or else the stored ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

from ganbound.auditing.plan import AuditPlan
from ganbound.candidates.input_sample import choose_names
from ganbound.candidates.translations import StoredOutputs
from ganbound.errors import InputError
from ganbound.formats.pixels import Pixels
from ganbound.formats.tiff import PageLayout
from ganbound.images.matching import format_examples, match_paired_images
from ganbound.images.normalization import read_normalized_image
from ganbound.images.reader import ImageReader
from ganbound.images.sources import Images, ImageSource, open_source
from ganbound.images.statistics import compute_checksum
from ganbound.progress import Progress
from ganbound.runs.stored_run import read_result
from ganbound.schemas.results import AuditResult
from ganbound.storage.files import write_atomic
from ganbound.storage.run_directory import RunDirectory
from ganbound.validation.stored_pairs import PAIR_INDEX_FILE, PairIndex, PairRecord
from ganbound.validation.truth_verification import verify_true_outputs

# The run keeps a copy of each true output, and every candidate is run on each.
_MAX_PAIR_COUNT = 1024


@dataclass(frozen=True)
class GivenTruth:
    """The argument `truth`, before it is matched with the inputs."""

    images: ImageSource
    # For a dictionary, the name or index of each image's input.
    keys: list[str | int] | None
    keeps_suspect_images: bool

    def match_inputs(self, inputs: ImageSource, notes: list[str]) -> ImageSource:
        """Return the true outputs under the names of their `inputs`, in the order of those."""
        if inputs.location is not None and inputs.location == self.images.location:
            raise InputError(
                f"--truth and the inputs are both {inputs.label}. For side-by-side files, pass "
                "DIRECTORY:left and DIRECTORY:right."
            )
        if self.keys is None:
            if not self.images.path and len(self.images.names) < len(inputs.names):
                raise InputError(
                    f"truth has {len(self.images.names)} images for {len(inputs.names)} inputs. "
                    "For a subset, pass a dictionary from each input's name or index to its image."
                )
            return self.images.select_images(
                match_paired_images(inputs, self.images, "true output", report=notes.append)
            )
        name_by_key = {key: n for i, n in enumerate(inputs.names) for key in (i, n)}
        if unknown_keys := [repr(key) for key in self.keys if key not in name_by_key]:
            raise InputError(
                f"truth has the keys {format_examples(unknown_keys)}; expected input names such as "
                f"{inputs.names[0]!r}, or indices from 0 to {len(inputs.names) - 1}."
            )
        matches = {name_by_key[k]: n for k, n in zip(self.keys, self.images.names, strict=True)}
        return self.images.select_images({n: matches[n] for n in inputs.names if n in matches})


@dataclass(frozen=True)
class AuditPairs:
    """Nothing is written before `store_truth`."""

    # Its errors are the stored ones, until `measure_pair_errors` completes them.
    index: PairIndex
    # Whether the stored audit has these pairs and notes.
    is_stored: bool
    directory: RunDirectory
    # Reads a given true output by the name of its input. None if the pairs are the stored ones.
    read_given_truth: Callable[[str], Pixels] | None = None

    def read_truth(self, name: str) -> Pixels | None:
        """Return the true output (H, W, C; 0..1) of the input `name`, if it has one.

        It requires `store_truth`.
        """
        record = next((record for record in self.index.records if record.name == name), None)
        return record.load_truth(self.directory) if record else None

    def store_truth(self, directory: RunDirectory) -> None:
        """Copy the given true outputs into the locked run `directory`."""
        for record in self.index.records:
            if self.read_given_truth and not record.get_truth_path(directory).exists():
                record.save_truth(directory, self.read_given_truth(record.name))

    def stage_index(self, staging_path: Path) -> list[Path]:
        """Return the files in the run directory that the index refers to."""
        if self.index.records:
            write_atomic(staging_path / PAIR_INDEX_FILE, self.index.model_dump_json())
        return [record.get_truth_path(self.directory) for record in self.index.records]


def open_truth(truth: Images, pages: PageLayout, keeps_suspect_images: bool) -> GivenTruth:
    if not isinstance(truth, Mapping):
        return GivenTruth(open_source(truth, "true", pages=pages), None, keeps_suspect_images)
    keys = [int(key) if isinstance(key, Integral) else str(key) for key in truth]
    return GivenTruth(open_source([*truth.values()], "true"), keys, keeps_suspect_images)


def resolve_true_pairs(
    given: GivenTruth | None, plan: AuditPlan, directory: RunDirectory, progress: Progress
) -> AuditPairs:
    """The `given` true outputs replace the stored ones, and a note names any that are lost."""
    stored, read_given_truth = PairIndex.from_directory(directory), None
    if given is None:
        index = _verify_stored_pairs(stored, plan.inputs, directory, progress)
    else:
        index, read_given_truth = _read_given_pairs(given, plan, progress)
        names = {record.name for record in index.records}
        if lost_names := [record.name for record in stored.records if record.name not in names]:
            index.removal_notes.append(
                f"The earlier true outputs of {format_examples(lost_names)} ({len(lost_names)} in "
                "all) are no longer used, since --truth replaces them. Pass all of them together."
            )
    index.errors = stored.errors
    is_stored = index.records == stored.records and index.notes == stored.notes
    is_stored = is_stored and stored.has_truth_files(directory)
    return AuditPairs(index, is_stored, directory, read_given_truth)


def _verify_stored_pairs(
    stored: PairIndex, inputs: ImageSource, directory: RunDirectory, progress: Progress
) -> PairIndex:
    if stored.records:
        is_complete = stored.has_truth_files(directory)
    else:
        has_pairs = directory.is_finished and read_result(directory, AuditResult).labeled_inputs
        is_complete = not has_pairs
    if not is_complete:
        raise InputError(
            f"{directory.path} was audited with true pairs, and its copies of them are missing. "
            "Pass --truth again."
        )
    if not stored.records:
        return PairIndex()
    progress.say(f"Keeping the {len(stored.records)} true pairs of the earlier audit.")
    input_names = {*inputs.names}
    images = inputs.select_images([r.name for r in stored.records if r.name in input_names])
    reader = ImageReader(images, Progress())
    checksums = dict(reader.map_images("", lambda i: compute_checksum(images.read_image(i))))
    records = [r for r in stored.records if checksums.get(r.name) == r.input_checksum]
    notes = []
    if lost_names := [record.name for record in stored.records if record not in records]:
        notes.append(
            f"The inputs {format_examples(lost_names)} ({len(lost_names)} in all) have changed or "
            "are missing, so their true outputs are no longer used. Pass --truth again."
        )
    return PairIndex(records=records, notes=stored.notes, removal_notes=notes)


def _read_given_pairs(
    given: GivenTruth, plan: AuditPlan, progress: Progress
) -> tuple[PairIndex, Callable[[str], Pixels]]:
    notes: list[str] = []
    truth = given.match_inputs(plan.inputs, notes)
    if unmatched_count := len(given.images.names) - len(truth.names):
        notes.append(
            f"{unmatched_count} of the {len(given.images.names)} true outputs match no input by "
            "name, and are ignored."
        )
    if len(truth.names) > _MAX_PAIR_COUNT:
        notes.append(f"A random {_MAX_PAIR_COUNT} of the {len(truth.names)} true pairs are used.")
        truth = truth.select_images(choose_names(truth.names, _MAX_PAIR_COUNT))
    verification = verify_true_outputs(plan.inputs, truth, progress)
    notes += verification.list_notes(excludes_faults=not given.keeps_suspect_images)
    if not given.keeps_suspect_images:
        truth = verification.exclude_faults(plan.inputs, truth)
    inputs, preprocessor = plan.inputs.select_images(truth.names), plan.load_context.preprocessor
    true_outputs = StoredOutputs(truth, preprocessor.target, "true output")

    def read_truth(name: str) -> Pixels:
        index = true_outputs.index_by_name[name]
        return true_outputs(name, lambda: read_normalized_image(preprocessor.source, inputs, index))

    def create_record(index: int) -> PairRecord:
        # Both must have the channels and the range of their sets.
        read_normalized_image(preprocessor.source, inputs, index)
        read_truth(truth.names[index])
        return PairRecord(
            name=truth.names[index],
            input_checksum=compute_checksum(inputs.read_image(index)),
            truth_checksum=compute_checksum(truth.read_image(index)),
        )

    reader = ImageReader(truth, progress)
    records = [record for _, record in reader.map_images("Reading the true pairs", create_record)]
    reader.check_any_used("used")
    if skipped := reader.file_counts.skipped_files:
        notes.append(f"Unreadable true pairs are excluded: {format_examples([*skipped])}.")
    return PairIndex(records=records, notes=notes), read_truth
