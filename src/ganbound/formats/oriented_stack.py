"""Volumes with an affine. Slices are in radiological orientation, whatever the stored axes."""

from typing import override

import numpy as np

from ganbound.errors import import_extra
from ganbound.formats.pixels import Pixels, check_size_limits
from ganbound.formats.stack import NORMALIZED_MRI_MARKER, ImageStack, SliceGeometry

# Converts patient coordinates between NIfTI's convention and that of DICOM and ITK, both ways.
RAS_TO_LPS = np.diag([-1, -1, 1, 1])

# The axis codes of (slice, row, column) for sagittal, coronal and axial slices.
_DISPLAY_AXIS_CODES = "LIP", "PIL", "SPL"
_AXIAL_AXIS = 2
# An axis whose voxel size exceeds the median by this factor is normal to the acquisition plane.
_THICK_SLICE_RATIO = 1.5


class OrientedStack(ImageStack):
    """Stored voxels are (I, J, K, C), and `affine` (4, 4) maps (i, j, k) to RAS coordinates."""

    def __init__(
        self, affine: Pixels, spatial_shape: tuple[int, ...], channel_count: int, description: str
    ) -> None:
        orientations = import_extra("nibabel.orientations", "medical", "Reading a volume")
        self._orientations, self._spatial_shape = orientations, spatial_shape
        self._stored_orientation = orientations.io_orientation(affine)
        self._display_orientation = orientations.axcodes2ornt(
            _DISPLAY_AXIS_CODES[self._select_slice_axis(affine)]
        )
        transform = orientations.ornt_transform(self._stored_orientation, self._display_orientation)
        self.slice_count, height, width = (
            spatial_shape[axis] for axis in transform[:, 0].argsort()
        )
        check_size_limits(height, width, channel_count, self.slice_count)
        self.description = description
        self.units = "MRI" if description.startswith(NORMALIZED_MRI_MARKER) else None
        self._slice_shape = height, width
        # Maps a decoded voxel's (slice, row, column) to patient coordinates.
        self._display_affine = (
            RAS_TO_LPS @ affine @ orientations.inv_ornt_aff(transform, spatial_shape)
        )

    @override
    def get_slice_geometry(self, index: int) -> SliceGeometry:
        steps, origin = self._display_affine[:3, :3].T, self._display_affine[:3, 3]
        thickness = float(np.linalg.norm(steps[0]))
        return SliceGeometry.from_grid(
            origin + index * steps[0], steps[1:], self._slice_shape, thickness
        )

    def _to_slices(self, voxels: Pixels) -> Pixels:
        return self._reorient_voxels(voxels, self._stored_orientation, self._display_orientation)

    def _to_voxels(self, slices: Pixels) -> Pixels:
        return self._reorient_voxels(slices, self._display_orientation, self._stored_orientation)

    def _select_slice_axis(self, affine: Pixels) -> int:
        """Return the anatomical axis normal to the slices: 0 sagittal, 1 coronal or 2 axial."""
        if 1 in self._spatial_shape:
            return int(self._stored_orientation[self._spatial_shape.index(1), 0])
        voxel_sizes = np.linalg.norm(affine[:3, :3], axis=0)
        if voxel_sizes.max() > _THICK_SLICE_RATIO * np.median(voxel_sizes):
            return int(self._stored_orientation[voxel_sizes.argmax(), 0])
        return _AXIAL_AXIS

    def _reorient_voxels(
        self, voxels: Pixels, source_orientation: Pixels, target_orientation: Pixels
    ) -> Pixels:
        transform = self._orientations.ornt_transform(source_orientation, target_orientation)
        return self._orientations.apply_orientation(voxels, transform)
