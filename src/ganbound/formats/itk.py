"""MetaImage and NRRD volumes, through SimpleITK."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, override

import numpy as np

from ganbound.errors import import_extra
from ganbound.formats.oriented_stack import RAS_TO_LPS, OrientedStack
from ganbound.formats.pixels import CORRUPT_FILE_REASON, Pixels, UnreadableImageError
from ganbound.formats.stack import OutputMetadata

SUFFIXES = (".mha", ".mhd", ".nhdr", ".nrrd")

_DESCRIPTION_KEY = "description"
_MAX_HEADER_BYTES = 2**20
_METAIMAGE_DATA_PATTERN = re.compile(rb"ElementDataFile[ \t=:]*(.*)", re.IGNORECASE)
_NRRD_DATA_PATTERN = re.compile(rb"(?:^|[\r\n])data ?file: *(.*)", re.IGNORECASE)
_NRRD_HEADER_END_PATTERN = re.compile(rb"\n\r?\n")
# One file beside the header, or LOCAL: no path, list or numbered pattern.
_DATA_FILE_PATTERN = re.compile(r"(?!list(?![\w.-]+$))\w[\w .+()-]*", re.IGNORECASE)


class ItkStack(OrientedStack):
    def __init__(self, path: Path) -> None:
        self._itk = import_extra("SimpleITK", "medical", f"Reading {path.name}")
        is_nrrd = path.suffix.lower() in (".nhdr", ".nrrd")
        _check_data_files(path, is_nrrd)
        self.output_suffix = ".nrrd" if is_nrrd else ".mha"
        self._reader: Any = self._itk.ImageFileReader()
        reader = self._reader
        # Otherwise the content would select the format, which bypasses the check above.
        reader.SetImageIO("NrrdImageIO" if is_nrrd else "MetaImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        if (axis_count := reader.GetDimension()) not in (2, 3):
            raise UnreadableImageError(
                f"size={reader.GetSize()} has {axis_count} axes; expected 2 or 3, besides channels"
            )
        affine = np.eye(4)
        directions = np.reshape(reader.GetDirection(), (axis_count, axis_count))
        affine[:axis_count, :axis_count] = directions * reader.GetSpacing()
        affine[:axis_count, 3] = reader.GetOrigin()
        has_description = reader.HasMetaDataKey(_DESCRIPTION_KEY)
        super().__init__(
            RAS_TO_LPS @ affine,
            (*reader.GetSize(), 1)[:3],
            reader.GetNumberOfComponents(),
            reader.GetMetaData(_DESCRIPTION_KEY) if has_description else "",
        )

    @override
    def decode_slices(self) -> Pixels:
        voxels = self._itk.GetArrayFromImage(self._reader.Execute())
        # SimpleITK's arrays have the spatial axes in reverse order.
        return self._to_slices(voxels.reshape(*self._spatial_shape[::-1], -1).swapaxes(0, 2))

    @override
    def encode_slices(self, slices: Pixels, metadata: OutputMetadata) -> bytes:
        reader, channel_count = self._reader, slices.shape[3]
        shape = *reader.GetSize()[::-1], *([channel_count] if channel_count > 1 else [])
        voxels = np.ascontiguousarray(self._to_voxels(slices).swapaxes(0, 2)).reshape(shape)
        image = self._itk.GetImageFromArray(voxels, isVector=channel_count > 1)
        image.SetOrigin(reader.GetOrigin())
        image.SetSpacing(reader.GetSpacing())
        image.SetDirection(reader.GetDirection())
        image.SetMetaData(_DESCRIPTION_KEY, metadata.marker)
        with TemporaryDirectory() as directory:  # SimpleITK writes only to files.
            path = Path(directory, f"volume{self.output_suffix}")
            self._itk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
            return path.read_bytes()


def _check_data_files(path: Path, is_nrrd: bool) -> None:
    """Refuse a header that names data outside its directory, which SimpleITK would read."""
    with path.open("rb") as file:
        header = file.read(_MAX_HEADER_BYTES)
    if is_nrrd:
        header = _NRRD_HEADER_END_PATTERN.split(header, maxsplit=1)[0]
    names = (_NRRD_DATA_PATTERN if is_nrrd else _METAIMAGE_DATA_PATTERN).findall(header)
    if not (len(header) < _MAX_HEADER_BYTES if is_nrrd else names):
        raise UnreadableImageError(CORRUPT_FILE_REASON)
    for name in (name.decode(errors="replace").strip() for name in names):
        if not _DATA_FILE_PATTERN.fullmatch(name):
            raise UnreadableImageError(
                f"the header names the data file {name[:80]!r}; expected data within the file, "
                "or in one file beside it"
            )
