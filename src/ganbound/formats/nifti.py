"""NIfTI volumes."""

import gzip
from pathlib import Path
from typing import Any, override

from numpy.lib.recfunctions import structured_to_unstructured

from ganbound.errors import import_extra
from ganbound.formats.oriented_stack import OrientedStack
from ganbound.formats.pixels import Pixels, UnreadableImageError
from ganbound.formats.stack import OutputMetadata, apply_rescale

SUFFIXES = (".nii", ".nii.gz")

# An output has its input's geometry. Other fields describe the input's scan, or are free text.
_COPIED_FIELDS = (
    *("dim", "pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


class NiftiStack(OrientedStack):
    def __init__(self, path: Path) -> None:
        nibabel = import_extra("nibabel", "medical", f"Reading {path.name}")
        self._image: Any = nibabel.load(path, mmap=False)
        self.output_suffix = ".nii.gz" if path.suffix.lower() == ".gz" else ".nii"
        padded_shape = (*self._image.shape, 1, 1)
        channel_shape = [length for length in padded_shape[3:] if length > 1] or [1]
        if len(channel_shape) > 1:
            raise UnreadableImageError(
                f"shape={self._image.shape} has too many axes; expected 3 spatial axes and at "
                "most 1 channel axis"
            )
        description = self._image.header["descrip"].item().decode(errors="replace")
        super().__init__(self._image.affine, padded_shape[:3], channel_shape[0], description)

    @override
    def decode_slices(self) -> Pixels:
        proxy = self._image.dataobj
        voxels = proxy.get_unscaled()
        if voxels.dtype.names:  # RGB or RGBA
            voxels = structured_to_unstructured(voxels)[..., :3]
        voxels = apply_rescale(voxels, proxy.slope, proxy.inter).reshape(*self._spatial_shape, -1)
        return self._to_slices(voxels)

    @override
    def encode_slices(self, slices: Pixels, metadata: OutputMetadata) -> bytes:
        voxels = self._to_voxels(slices)
        header = type(self._image.header)()
        for field in _COPIED_FIELDS:
            header[field] = self._image.header[field]
        header.set_data_dtype(voxels.dtype)
        header["descrip"] = metadata.marker
        if voxels.shape[3] == 1:
            voxels = voxels.reshape(self._image.shape[:3])
        # With affine=None, the header keeps both its qform and its sform.
        content = type(self._image)(voxels, None, header).to_bytes()
        return gzip.compress(content, 1, mtime=0) if self.output_suffix == ".nii.gz" else content
