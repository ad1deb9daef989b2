"""Write outputs in the form of their inputs: an image for an image, a volume for a volume."""

import uuid
from collections import defaultdict
from pathlib import Path

import numpy as np

from ganbound.errors import InputError
from ganbound.formats.codec import encode_image
from ganbound.formats.pixels import Pixels
from ganbound.formats.stack import OutputMetadata
from ganbound.images.domain import Domain
from ganbound.images.matching import strip_extension
from ganbound.images.sources import ImageSource
from ganbound.images.volumes import Volume

DOUBTFUL_DIRECTORY = "doubtful"

# An image's (suffix, file content), or a slice's pixels, which are encoded with its volume.
type EncodedOutput = tuple[str, bytes] | Pixels


class OutputWriter:
    """Writes the outputs for `inputs` to `directory`. Add them in input order, then call `close`.

    Doubtful outputs go to the subdirectory DOUBTFUL_DIRECTORY. One doubtful slice sends its
    entire volume there. Writes are not atomic, so `directory` must be a staging directory.
    """

    def __init__(self, directory: Path, inputs: ImageSource, target_domain: Domain) -> None:
        self._directory, self._target_domain = directory, target_domain
        self._index_by_name = {name: index for index, name in enumerate(inputs.names)}
        self._volume_by_name = {name: inputs.get_volume(i) for i, name in enumerate(inputs.names)}
        self._last_index_by_volume = {
            volume: index for index, volume in enumerate(self._volume_by_name.values())
        }
        self._pending_slices: dict[Volume, dict[str, Pixels]] = defaultdict(dict)
        self._doubtful_volumes: set[Volume] = set()
        self._incomplete_files: list[str] = []
        # Input name -> the file that contains its output.
        self.output_paths: dict[str, Path] = {}

    def encode_output(self, name: str, pixels: Pixels) -> EncodedOutput:
        """Encode the output (H, W, C), in the target's units, for the input `name`. Thread-safe."""
        return encode_image(pixels) if self._volume_by_name[name] is None else pixels

    def add_output(self, name: str, output: EncodedOutput, is_doubtful: bool) -> None:
        """Write the result of `encode_output`, or buffer it until the last slice of its volume."""
        if (volume := self._volume_by_name[name]) is None:
            suffix, content = output
            self.output_paths[name] = self._write_file(name, suffix, content, is_doubtful)
            return
        self._pending_slices[volume][name] = np.asarray(output)
        if is_doubtful:
            self._doubtful_volumes.add(volume)
        # Flush by index, so that a volume with a skipped slice does not stay in memory.
        for pending_volume in [*self._pending_slices]:
            if self._last_index_by_volume[pending_volume] <= self._index_by_name[name]:
                self._write_volume(pending_volume)

    def close(self) -> list[str]:
        """Flush all volumes. Return the input files omitted because some slices had no output."""
        for volume in [*self._pending_slices]:
            self._write_volume(volume)
        return self._incomplete_files

    def _write_volume(self, volume: Volume) -> None:
        slices, domain = self._pending_slices.pop(volume), self._target_domain
        metadata = OutputMetadata(domain.units, domain.low, domain.high, uuid.uuid4().hex)
        is_doubtful = volume in self._doubtful_volumes
        for file_name, (stack, slice_names) in volume.files.items():
            if all(name in slices for name in slice_names):
                pixels = np.stack([slices.pop(name) for name in slice_names])
                content = stack.encode_slices(pixels, metadata)
                path = self._write_file(file_name, stack.output_suffix, content, is_doubtful)
                self.output_paths |= dict.fromkeys(slice_names, path)
            elif any(name in slices for name in slice_names):
                self._incomplete_files.append(file_name)

    def _write_file(self, name: str, suffix: str, content: bytes, is_doubtful: bool) -> Path:
        directory = self._directory / DOUBTFUL_DIRECTORY if is_doubtful else self._directory
        path = directory / (strip_extension(name) + suffix)
        if path.exists():
            raise InputError(
                f"The output for {name} would overwrite {path}, the output of another input. "
                "Rename one of the inputs."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path
