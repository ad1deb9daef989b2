"""Finds the true pairs that an audit has used for its selection."""

from ganbound.candidates.alignment.descriptors import Descriptor, compute_similarities
from ganbound.errors import InputError
from ganbound.images.matching import strip_extension
from ganbound.images.reader import ImageReader
from ganbound.images.statistics import compute_checksum
from ganbound.progress import Progress
from ganbound.runs.stored_run import StoredRun
from ganbound.validation.stored_pairs import PAIR_INDEX_FILE, PairIndex
from ganbound.validation.true_pairs import TruePairs

# Of the edges of two true outputs, from which one is a resized or compressed copy of the other.
_MIN_COPY_SIMILARITY = 0.9


def find_audited_pairs(stored_run: StoredRun, pairs: TruePairs) -> list[str]:
    """Return the names of `pairs` that are not held out.

    Such a pair has the pixels of a used input or true output, under any name, or it has a used
    input's name and shows its true output.
    """
    if not (labeled_names := {*stored_run.finished_result.labeled_inputs}):
        return []
    directory = stored_run.directory
    records = [r for r in PairIndex.from_directory(directory).records if r.name in labeled_names]
    if not records:
        raise InputError(
            f"{directory.path} was audited with true pairs, but {PAIR_INDEX_FILE} is missing. "
            "Repeat `audit` with --truth."
        )
    input_checksums = {record.input_checksum for record in records}
    truth_checksums = {record.truth_checksum for record in records}
    record_by_stem = {strip_extension(record.name): record for record in records}

    def is_audited(index: int) -> bool:
        image, truth = pairs.paired_inputs.read_image(index), pairs.truth.read_image(index)
        if compute_checksum(image) in input_checksums or compute_checksum(truth) in truth_checksums:
            return True
        if (record := record_by_stem.get(strip_extension(pairs.truth.names[index]))) is None:
            return False
        given, used = ([Descriptor.from_pixels(x)] for x in (truth, record.load_truth(directory)))
        return bool(compute_similarities(given, used)[0, 0, 0] >= _MIN_COPY_SIMILARITY)

    rows = ImageReader(pairs.truth, Progress()).map_images("", is_audited)
    return [name for name, is_used in rows if is_used]
