"""Stored outputs that are verified as they are read, where only a sample was verified before."""

import threading
from collections.abc import Callable
from typing import override

from ganbound.candidates.alignment.descriptors import Descriptor, compute_similarities
from ganbound.candidates.alignment.orientation import find_clear_orientation
from ganbound.candidates.alignment.pairing import Pairing, describe_orientations, reorient_pixels
from ganbound.candidates.translations import StoredOutputs
from ganbound.formats.pixels import Pixels
from ganbound.images.domain import Domain
from ganbound.images.sources import ImageSource


class CorrectionLog:
    """Keeps one of `notes` up to date with the outputs of one candidate that were aligned."""

    def __init__(self, candidate_name: str, notes: list[str]) -> None:
        self._candidate_name, self._notes = candidate_name, notes
        self._orientations: dict[str, int] = {}
        self._note = ""
        self._lock = threading.Lock()

    def add_correction(self, name: str, orientation: int, output_count: int) -> None:
        with self._lock:
            self._orientations[name] = orientation
            if self._note in self._notes:
                self._notes.remove(self._note)
            description = describe_orientations(self._orientations, output_count)
            self._note = f"{self._candidate_name}: {description}"
            self._notes.append(self._note)


class AlignedOutputs(StoredOutputs):
    def __init__(
        self, outputs: ImageSource, target: Domain, pairing: Pairing, log: CorrectionLog
    ) -> None:
        """`outputs` are the result of `pairing.align_outputs`."""
        super().__init__(outputs, target)
        self._pairing, self._log = pairing, log
        misnamed = set(pairing.misnamed_outputs)
        self.mispaired_names = frozenset(i for i, o in pairing.matches.items() if o in misnamed)

    @override
    def __call__(self, name: str, read_input: Callable[[], Pixels]) -> Pixels:
        output = super().__call__(name, read_input)
        if name not in self._pairing.unverified_names:
            return output
        descriptors = ([Descriptor.from_pixels(image)] for image in (read_input(), output))
        orientation = find_clear_orientation(compute_similarities(*descriptors)[0, 0])
        if orientation != 1:
            self._log.add_correction(name, orientation, len(self._pairing.matches))
        return reorient_pixels(output, orientation)
