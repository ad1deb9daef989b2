"""The pictures of the viewer, as a run stores them and as `viewer.js` reads them."""

from typing import Any

from pydantic import BaseModel

from ganbound.report.alternatives import get_criteria
from ganbound.report.formatting import (
    describe_selection_state,
    format_metric,
    shorten_names,
    sort_by_rank,
)
from ganbound.schemas.results import Result

# These candidates have an output for every image. The others share what remains of the budget.
LEADING_CANDIDATE_COUNT = 5


class ViewerImage(BaseModel):
    """One input. Its pictures are lossless data URIs, each at its own resolution."""

    name: str
    # The mean absolute difference between the leading candidates' outputs, if it was measured.
    disagreement: float | None
    # The height and width at which outputs are evaluated, and the part that the pictures show:
    # its top, left, height and width.
    shape: tuple[int, int]
    window: tuple[int, int, int, int]
    input: str = ""
    truth: str = ""
    # By candidate key.
    outputs: dict[str, str] = {}

    def count_bytes(self) -> int:
        return sum(map(len, (self.input, self.truth, *self.outputs.values())))


class Viewer(BaseModel):
    # Both are in the order of their priority. A key changes whenever the outputs may have.
    images: list[ViewerImage] = []
    keys_by_name: dict[str, str] = {}

    def drop_pictures(self, byte_count: int) -> "Viewer":
        """Return a copy without `byte_count` bytes of the pictures of lowest priority."""
        images = {index: image.model_copy(deep=True) for index, image in enumerate(self.images)}
        keys = [*dict.fromkeys(self.keys_by_name.values())][LEADING_CANDIDATE_COUNT:]
        # The empty key stands for the whole image, which outlasts its other candidates' outputs.
        weights = {"": 1} | {key: weight for weight, key in enumerate(keys, len(images) + 1)}
        removals = [((i + 1) * weight, i, key) for i in images for key, weight in weights.items()]
        for _, index, key in sorted(removals, reverse=True):
            if byte_count <= 0:
                break
            if key:
                byte_count -= len(images[index].outputs.pop(key, ""))
            else:
                byte_count -= images.pop(index).count_bytes()
        return Viewer(images=[*images.values()], keys_by_name=self.keys_by_name)


def serialize_viewer(viewer: Viewer, result: Result) -> dict[str, Any] | None:
    """Return the data that `viewer.js` reads, or None if there is no output to show."""
    keys = {key for image in viewer.images for key in image.outputs}
    candidates = [
        c for c in sort_by_rank(result.candidates) if viewer.keys_by_name.get(c.name) in keys
    ]
    if not candidates:
        return None
    criteria = get_criteria(result)
    names = shorten_names(result.candidates)
    layers = [{"id": "input", "name": "input", "isSelected": True}]
    if any(image.truth for image in viewer.images):
        layers.append({"id": "truth", "name": "true output", "isSelected": True})
    for index, candidate in enumerate(candidates):
        remarks = [f"rank {candidate.rank}", describe_selection_state(candidate, result)]
        layers.append(
            {
                "id": f"candidate-{index}",
                "name": names[candidate.name],
                "key": viewer.keys_by_name[candidate.name],
                "remark": ", ".join(filter(None, remarks + criteria.get(candidate.name, []))),
                "isSelected": index < 2 or candidate.name in criteria,
            }
        )
    images = [
        image.model_dump() | {"disagreement": format_metric(image.disagreement)}
        for image in sorted(viewer.images, key=lambda image: -(image.disagreement or 0))
    ]
    return {
        "layers": layers,
        "images": images,
        "candidateCount": len(candidates),
        "isCropped": any(image.window[2:] != image.shape for image in viewer.images),
    }
