"""Notes on the images that a command scored, and on the candidates' defects."""

from collections.abc import Mapping, Sequence

from ganbound.estimate.anomalies.threshold import FALSE_ALARM_RATE
from ganbound.images.matching import format_examples
from ganbound.schemas.codes import MAX_RELATED_MISMATCH, Defect
from ganbound.schemas.rows import CandidateResult, ImageResult

# Each follows "outputs".
_DEFECT_DESCRIPTIONS: Mapping[Defect, str] = {
    "blank": "are blank",
    "checkerboard": "have a checkerboard pattern, which transposed convolutions often cause",
    "tile seams": "have tile seams, as if tiles were translated without overlap",
    "false colour": "have false colour, unlike that of any target image",
    "swapped channels": "seem to have swapped channels: red and blue, as in OpenCV's BGR order",
    "hidden copy": "hold a hidden copy of the input, in a faint pattern of single pixels",
}


def describe_images(
    images: Sequence[ImageResult], anomaly_threshold: float | None = None
) -> list[str]:
    """Return one note for each problem that some of one candidate's `images` have."""
    names_by_problem = {
        "inputs are unlike the source images, so their estimates are unreliable": [
            image.image for image in images if image.unfamiliar
        ],
        "outputs have little to do with their inputs": [
            image.image for image in images if (image.mismatch or 0) > MAX_RELATED_MISMATCH
        ],
    }
    for defect, description in _DEFECT_DESCRIPTIONS.items():
        names = [image.image for image in images if defect in image.defects]
        names_by_problem[f"outputs {description}"] = names
    if anomaly_threshold is not None:
        problem = (
            "outputs may hold invented or erased content (of sound outputs, up to "
            f"{FALSE_ALARM_RATE:.0%} are named too)"
        )
        scored = [(i.anomaly_score, i) for i in images if i.anomaly_score is not None]
        names_by_problem[problem] = [
            f"{image.image} at x={image.anomaly_x} y={image.anomaly_y}"
            for score, image in sorted(scored, key=lambda pair: -pair[0])
            if score > anomaly_threshold
        ]
    return [
        f"{len(names)} of {len(images)} {problem}: {format_examples(names)}"
        for problem, names in names_by_problem.items()
        if names
    ]


def describe_candidate_defects(candidates: Sequence[CandidateResult]) -> list[str]:
    """Return one note for each defect that most outputs of some `candidates` have."""
    return [
        f"Most outputs of {format_examples(names)} {description}."
        for defect, description in _DEFECT_DESCRIPTIONS.items()
        if (names := [c.name for c in candidates if defect in c.defects and not c.flaw])
    ]
