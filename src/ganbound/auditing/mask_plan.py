"""The masks of an audit: those that this command was given, or else the recorded ones."""

from statistics import fmean

from ganbound.errors import InputError
from ganbound.estimate.consistency import MIN_PAIR_COUNT
from ganbound.images.masks import MaskSet
from ganbound.images.reader import ImageReader
from ganbound.images.sources import Images, ImageSource
from ganbound.images.statistics import compute_checksum
from ganbound.progress import Progress
from ganbound.schemas.manifest import AuditManifest, MaskRecord
from ganbound.storage.files import compute_digest


def open_masks(
    mask: Images | None, inputs: ImageSource, previous: AuditManifest | None
) -> MaskSet | None:
    if previous and previous.mask is None and mask is not None:
        raise InputError("This audit ranked whole images. For --mask, use another --out.")
    if mask is None and previous and previous.mask:
        if (mask := previous.mask.location) is None:
            raise InputError("This audit's masks were in memory. Pass them again as `mask`.")
        try:
            return MaskSet.from_images(mask, inputs)
        except InputError as error:
            raise InputError(f"This audit requires its masks. Pass --mask. {error}") from None
    return None if mask is None else MaskSet.from_images(mask, inputs)


def list_masked_inputs(masks: MaskSet, inputs: ImageSource) -> list[str]:
    """Return the inputs whose masks are readable and not empty, since others rank nothing."""
    reader = ImageReader(masks.images, Progress())
    is_filled = dict(reader.map_images("", lambda i: bool(masks.images.read_image(i).any())))
    mask_names = {name: masks.images.names[index] for name, index in masks.index_by_input.items()}
    names = [name for name in inputs.names if is_filled.get(mask_names.get(name, ""))]
    if len(names) < MIN_PAIR_COUNT:
        raise InputError(
            f"{len(names)} inputs have a mask in {masks.images.label} that is not empty, and an "
            f"audit requires {MIN_PAIR_COUNT}.{reader.first_skip_message}"
        )
    return names


def record_masks(
    masks: MaskSet, sample: ImageSource, previous: AuditManifest | None
) -> tuple[MaskRecord, str]:
    """Return the record of the masks of the inputs `sample`, and a note for the user.

    Raises:
        InputError: A mask does not fit its input, or differs from that of the `previous` audit.
    """

    def measure_mask(index: int) -> tuple[int, float]:
        mask = masks.read_mask(sample.names[index], sample.read_image(index).shape)
        return (0, 0.0) if mask is None else (compute_checksum(mask), float(mask.mean()))

    rows = [row for _, row in ImageReader(sample, Progress()).map_images("", measure_mask)]
    fingerprint = compute_digest([checksum for checksum, _ in rows])
    if previous and previous.mask and previous.mask.fingerprint != fingerprint:
        raise InputError(
            f"This audit has other masks than {masks.images.label}. Pass the same --mask, or use "
            "another --out."
        )
    note = (
        f"Candidates are ranked within the masks, which cover {fmean(f for _, f in rows):.0%} of "
        "the compared images. All have one background outside them, which the estimates include. "
        "`score --mask` gives the errors within the masks."
    )
    record = MaskRecord(location=masks.images.location, fingerprint=fingerprint)
    return record, f"{masks.note} {note}".strip()
