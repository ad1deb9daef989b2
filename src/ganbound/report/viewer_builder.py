"""Fills the viewer, within budgets of bytes and of time."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from torch import Tensor

from ganbound.evaluation.evaluation_set import EvaluationSet
from ganbound.formats.pixels import Pixels, UnreadableImageError
from ganbound.images.normalization import read_normalized_image
from ganbound.images.sources import ImageSource
from ganbound.report.alternatives import select_leading_candidates
from ganbound.report.formatting import sort_by_rank
from ganbound.report.viewer import LEADING_CANDIDATE_COUNT, Viewer, ViewerImage
from ganbound.report.viewer_images import choose_window, measure_disagreement, prioritize_inputs
from ganbound.report.viewer_pictures import OutputEncoder, OutputSource, encode_window
from ganbound.schemas.rows import CandidateResult

# From an input's name to its true output (H, W, C; 0..1; any resolution), or to None.
type TruthReader = Callable[[str], Pixels | None]

_MAX_IMAGE_COUNT = 16
# The second is for a long list, so that more of its candidates have a picture at all.
_MAX_BYTES, _MAX_LONG_LIST_BYTES = 10_000_000, 17_000_000
_MIN_LONG_LIST_LENGTH = 32
# At most this many of the other candidates share as much as one leading candidate has.
_MAX_CANDIDATES_PER_PART = 6
# Of all but the leading candidates together. It bounds the time for reading large files.
_MAX_OTHER_PICTURE_COUNT = 256
# Models are run for this fraction of the command's time so far, or for the minimum.
_TIME_FRACTION, _MIN_SECONDS = 0.08, 3.0
# For each leading candidate, however slow it is or large its pictures are.
_MIN_PICTURE_COUNT = 2


class ViewerBuilder:
    def __init__(
        self,
        evaluation: EvaluationSet,
        inputs: ImageSource,
        sources: Mapping[str, OutputSource],
        previous: Viewer | None = None,
        read_truth: TruthReader | None = None,
    ) -> None:
        """
        Args:
            evaluation: The sample that the candidates were measured on.
            inputs: They include the sample, and every labeled input.
            sources: By the name of each measured candidate.
            previous: An earlier viewer of the same run, whose outputs are reused.
            read_truth: For example, the `get` of a dictionary.
        """
        self._evaluation, self._inputs, self._sources = evaluation, inputs, sources
        self._previous_images = {i.name: i for i in previous.images} if previous else {}
        self._read_truth = read_truth
        is_long_list = len(sources) >= _MIN_LONG_LIST_LENGTH
        self._max_bytes = _MAX_LONG_LIST_BYTES if is_long_list else _MAX_BYTES
        self._index_by_name = {name: index for index, name in enumerate(inputs.names)}

    def build_viewer(
        self,
        candidates: Sequence[CandidateResult],
        command: str,
        elapsed_seconds: float,
        labeled_inputs: Sequence[str] = (),
    ) -> Viewer:
        """`candidates` have ranks. Every second image is one of `labeled_inputs`, if they last."""
        sources = self._sources
        leading = select_leading_candidates(candidates, command, LEADING_CANDIDATE_COUNT)
        if not (leading_names := [c.name for c in leading if c.name in sources]):
            return Viewer()
        ranked_names = (c.name for c in sort_by_rank(candidates) if c.name in sources)
        other_names = [name for name in ranked_names if name not in leading_names]
        measurements = [sources[name].get_measurement() for name in leading_names]
        disagreement = measure_disagreement(self._evaluation, measurements)
        input_names = prioritize_inputs(disagreement, labeled_inputs)

        # A leading candidate gets one part of each budget.
        part_count = len(leading_names) + max(
            min(len(leading_names), len(other_names)), len(other_names) // _MAX_CANDIDATES_PER_PART
        )
        seconds = max(_MIN_SECONDS, _TIME_FRACTION * elapsed_seconds)
        deadline = time.monotonic() + seconds
        viewer = Viewer(keys_by_name={n: sources[n].key for n in leading_names + other_names})
        for name in leading_names:
            # The slack lets a candidate of the same speed match the first one's images.
            own_seconds = seconds / part_count * (2 if viewer.images else 1)
            encoder = self._create_encoder(name, own_seconds, _MIN_PICTURE_COUNT)
            if viewer.images:
                self._add_outputs(encoder, viewer.images, self._max_bytes)
            else:
                viewer.images = self._create_images(encoder, input_names, disagreement, part_count)
        self._add_other_candidates(viewer.images, other_names, deadline)
        return viewer

    def _create_images(
        self,
        encoder: OutputEncoder,
        names: Sequence[str],
        disagreement: Mapping[str, Tensor],
        part_count: int,
    ) -> list[ViewerImage]:
        """Return as many as fit if `part_count` candidates have outputs like `encoder`'s."""
        images: list[ViewerImage] = []
        projected_bytes = 0
        for name in filter(encoder.is_available, names):
            with suppress(UnreadableImageError):
                image = self._create_image(name, disagreement.get(name))
                if not (picture := encoder.encode_output(image, partial(self._read_input, name))):
                    continue
                projected_bytes += image.count_bytes() + part_count * len(picture)
                if len(images) >= _MIN_PICTURE_COUNT and projected_bytes > self._max_bytes:
                    break
                image.outputs[encoder.key] = picture
                images.append(image)
            if len(images) == _MAX_IMAGE_COUNT:
                break
        return images

    def _create_image(self, name: str, differences: Tensor | None) -> ViewerImage:
        pixels = self._read_input(name)
        shape = self._evaluation.run_estimator.compute_evaluated_shape(*pixels.shape[:2])
        previous = self._previous_images.get(name)
        image = ViewerImage(
            name=name,
            disagreement=None if differences is None else float(differences.mean()),
            shape=shape,
            window=previous.window if previous else choose_window(shape, differences),
        )
        image.input = encode_window(pixels, image)
        with suppress(UnreadableImageError):
            if self._read_truth and (truth := self._read_truth(name)) is not None:
                image.truth = encode_window(truth, image)
        return image

    def _add_other_candidates(
        self, images: list[ViewerImage], names: Sequence[str], deadline: float
    ) -> None:
        """Divide what remains evenly. If that is under a picture each, the first ones get one."""
        remaining_bytes = self._max_bytes - sum(image.count_bytes() for image in images)
        max_count = max(1, _MAX_OTHER_PICTURE_COUNT // max(1, len(names)))
        for index, name in enumerate(names[:_MAX_OTHER_PICTURE_COUNT]):
            if remaining_bytes <= 0:
                break
            remaining_count, seconds = len(names) - index, deadline - time.monotonic()
            encoder = self._create_encoder(name, seconds / remaining_count, int(seconds > 0))
            max_bytes = remaining_bytes / remaining_count
            remaining_bytes -= self._add_outputs(encoder, images[:max_count], max_bytes)

    def _add_outputs(
        self, encoder: OutputEncoder, images: Sequence[ViewerImage], max_bytes: float
    ) -> int:
        """Add pictures until they reach `max_bytes`, and return their size."""
        byte_count = 0
        for image in images:
            if byte_count >= max_bytes:
                break
            if picture := encoder.encode_output(image, partial(self._read_input, image.name)):
                image.outputs[encoder.key] = picture
                byte_count += len(picture)
        return byte_count

    def _create_encoder(self, name: str, seconds: float, min_count: int) -> OutputEncoder:
        return OutputEncoder(self._sources[name], self._previous_images, seconds, min_count)

    def _read_input(self, name: str) -> Pixels:
        source = self._evaluation.sample.preprocessor.source
        return read_normalized_image(source, self._inputs, self._index_by_name[name])
