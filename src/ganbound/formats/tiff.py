"""TIFF files, with one image or a stack of pages.

Axis letters are tifffile's: Y rows, X columns, C channels, S samples, Z depth, T time, Q unknown.
"""

import io
import logging
import math
import re
from pathlib import Path
from typing import Any, Literal, override

import cv2
import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from ganbound.formats.pixels import (
    CORRUPT_FILE_REASON,
    MISSING_DATA_REASON,
    Pixels,
    UnreadableImageError,
    apply_orientation,
    check_size_limits,
    composite_alpha,
)
from ganbound.formats.stack import ImageStack, OutputMetadata, fill_padding

SUFFIXES = (".tif", ".tiff")

# What the pages of a file without a channel axis are.
PageLayout = Literal["slices", "channels"]

_IMAGE_AXES = "YXCS"
# The last axis of an unlabeled, non-square array is taken for channels up to this length.
_MAX_INFERRED_CHANNELS = 32
_JPEG_COMPRESSIONS = COMPRESSION.JPEG, COMPRESSION.OJPEG
_GRAYSCALE_PHOTOMETRICS = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE
_COPIED_IMAGEJ_KEYS = "spacing", "unit", "finterval"
_ASSOCIATED_IMAGE_PATTERN = re.compile(r"(thumbnail|label|macro|overview|preview)( image)?", re.I)
# Beside a tiled or pyramidal image, one with at most this fraction of its area is a thumbnail.
_MAX_THUMBNAIL_AREA_FRACTION = 0.25

# tifffile would log each corrupt file, which the caller already reports.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffStack(ImageStack):
    has_physical_values = False
    output_suffix = ".tif"
    units = ""

    def __init__(
        self, path: Path, black_background: bool = False, pages: PageLayout = "slices"
    ) -> None:
        """Transparency is composited on white, or on black with `black_background`."""
        self._path, self._black_background = path, black_background
        with tifffile.TiffFile(path) as file:
            series_list = _get_image_series(file)
            shape = series_list[0].shape
            axes = _infer_axes(shape, series_list[0].axes)
            self.description = file.pages.first.software
            # The resolved paths of the other files that hold some of the pages.
            self.companion_paths = set().union(*map(_get_file_paths, series_list))
            self.companion_paths.discard(path.resolve())
            is_missing = np.concatenate([_find_missing_slices(s, axes) for s in series_list])
        sizes = dict(zip(axes, shape, strict=True))
        # The axes that index slices, such as time and depth.
        self._stack_axis_sizes = {
            axis: size for axis, size in sizes.items() if axis not in _IMAGE_AXES
        }
        self._axis_order = sorted(range(len(axes)), key=lambda index: _IMAGE_AXES.find(axes[index]))
        self._slice_shape = sizes["Y"], sizes["X"], sizes.get("C", 1) * sizes.get("S", 1)
        self.slice_count = len(series_list) * math.prod(shape) // math.prod(self._slice_shape)
        check_size_limits(*self._slice_shape, self.slice_count)
        self.missing_slices = frozenset(np.flatnonzero(is_missing).tolist())
        # Whether `pages` applies, and whether the file leaves the meaning of its pages open.
        has_plain_pages = self.slice_count > 1 and sizes.get("C", 1) == 1
        self._merges_pages = has_plain_pages and pages == "channels"
        self.has_unlabeled_pages = has_plain_pages and not {"Z", "T"} & {*axes}
        if self._merges_pages:
            height, width, sample_count = self._slice_shape
            check_size_limits(height, width, sample_count * self.slice_count)
            self.slice_count = 1
        if self.missing_slices and self.slice_count == 1:
            raise UnreadableImageError(MISSING_DATA_REASON)

    @override
    def decode_slices(self) -> Pixels:
        with tifffile.TiffFile(self._path) as file:
            series_list = _get_image_series(file)
            arrays = [
                series.asarray().transpose(self._axis_order).reshape(-1, *self._slice_shape)
                for series in series_list
            ]
            page = series_list[0].keyframe
            pixels = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
            _fill_no_data(pixels, page)
            pixels = _convert_color_space(pixels, page, self._black_background)
            pixels = apply_orientation(pixels, page.tags.valueof("Orientation", 1))
        return np.concatenate([*pixels], 2)[None] if self._merges_pages else pixels

    @override
    def encode_slices(self, slices: Pixels, metadata: OutputMetadata) -> bytes:
        is_rgb = slices.shape[3] == 3 and slices.dtype == np.uint8
        is_time_series = [*self._stack_axis_sizes] in (["T"], ["T", "Z"])
        stack_axis_sizes = self._stack_axis_sizes if is_time_series else {"Z": -1}
        if is_rgb:
            image_axes = "YXS"
        elif slices.shape[3] == 1:
            image_axes, slices = "YX", slices[..., 0]
        else:
            image_axes, slices = "CYX", np.moveaxis(slices, 3, 1)
        with tifffile.TiffFile(self._path) as file:
            is_imagej, is_ome = bool(file.imagej_metadata), bool(file.ome_metadata)
            spacing_metadata = _read_spacing_metadata(file)
            page = file.pages.first
            resolution, resolution_unit = page.resolution, page.resolutionunit
        return _serialize_array(
            slices.reshape(*stack_axis_sizes.values(), *slices.shape[1:]),
            software=metadata.marker,
            photometric="rgb" if is_rgb else "minisblack",
            imagej=is_imagej and not is_ome,
            ome=is_ome,
            metadata={"axes": "".join(stack_axis_sizes) + image_axes} | spacing_metadata,
            resolution=resolution,
            resolutionunit=resolution_unit,
        )


def encode_tiff(pixels: Pixels) -> bytes:
    """Encode grayscale (H, W, 1) or RGB (H, W, 3) `pixels` as a single-page TIFF."""
    if pixels.shape[2] == 1:
        return _serialize_array(pixels[..., 0], photometric="minisblack")
    return _serialize_array(pixels, photometric="rgb", planarconfig="contig")


def _serialize_array(array: Pixels, **options: Any) -> bytes:
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, array, **options)
    return buffer.getvalue()


def _read_spacing_metadata(file: tifffile.TiffFile) -> dict[str, Any]:
    """Return the voxel sizes and the frame interval from the ImageJ or OME metadata."""
    imagej_metadata = file.imagej_metadata or {}
    metadata = {key: imagej_metadata[key] for key in _COPIED_IMAGEJ_KEYS if key in imagej_metadata}
    if ome_xml := file.ome_metadata:
        image = tifffile.xml2dict(ome_xml)["OME"]["Image"]
        attributes = (image[0] if isinstance(image, list) else image)["Pixels"]
        metadata |= {
            key: value for key, value in attributes.items() if key.startswith("PhysicalSize")
        }
    return metadata


def _get_image_series(file: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    """Return the series of the main image. A stack written page by page has one per page."""
    # tifffile ignores pages lost to truncation. In a complete file, the last page has no successor.
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if file.filehandle.read(offset_size := file.tiff.offsetsize) != bytes(offset_size):
        raise UnreadableImageError(CORRUPT_FILE_REASON)
    # OME metadata also describes the series that are stored entirely in other files.
    path = Path(file.filehandle.path).resolve()
    series_list = [series for series in file.series if path in _get_file_paths(series)]
    series_list = series_list or [*file.series]
    main = max(series_list, key=lambda series: (not series.keyframe.is_mask, _get_area(series)))
    series_list = [s for s in series_list if s is main or not _is_auxiliary(s, main)]
    for series in series_list:
        if (series.shape, series.dtype) != (series_list[0].shape, series_list[0].dtype):
            raise UnreadableImageError(
                f"pages differ in shape or dtype: {series_list[0].shape} {series_list[0].dtype} "
                f"and {series.shape} {series.dtype}"
            )
    return series_list


def _get_area(series: tifffile.TiffPageSeries) -> int:
    return series.keyframe.imagelength * series.keyframe.imagewidth


def _is_auxiliary(series: tifffile.TiffPageSeries, main: tifffile.TiffPageSeries) -> bool:
    """Return whether `series` is a mask, a reduced copy or a slide label of `main`."""
    if series.keyframe.is_mask or series.keyframe.is_reduced:
        return True
    if series.shape == main.shape:
        return False
    is_slide = main.is_pyramidal or main.keyframe.is_tiled
    is_small = _get_area(series) <= _MAX_THUMBNAIL_AREA_FRACTION * _get_area(main)
    is_thumbnail = is_slide and is_small and not series.is_pyramidal
    return is_thumbnail or bool(_ASSOCIATED_IMAGE_PATTERN.fullmatch(series.name))


def _list_declared_pages(series: tifffile.TiffPageSeries) -> list[Any]:
    """Return the pages of a `series` that can span files, with None for a missing one."""
    # Listing the pages of other series would parse each page's header.
    return [*series] if series.kind == "ome" or series.is_multifile else [series.keyframe]


def _get_file_paths(series: tifffile.TiffPageSeries) -> set[Path]:
    pages = (page for page in _list_declared_pages(series) if page is not None)
    return {Path(path).resolve() for path in {page.parent.filehandle.path for page in pages}}


def _find_missing_slices(series: tifffile.TiffPageSeries, axes: str) -> Pixels:
    """Return whether each slice lacks a page, which tifffile would fill with zeros."""
    is_missing = np.array([page is None for page in _list_declared_pages(series)])
    sizes = zip(axes, series.shape, strict=True)
    page_axis_sizes = {axis: size for axis, size in sizes if axis not in "YXS"}
    if not is_missing.any():
        is_missing = np.zeros([*page_axis_sizes.values()], bool)
    channel_axes = tuple(index for index, axis in enumerate(page_axis_sizes) if axis == "C")
    return np.ravel(is_missing.reshape([*page_axis_sizes.values()]).any(channel_axes))


def _fill_no_data(pixels: Pixels, page: tifffile.TiffPage) -> None:
    """Overwrite the value that GDAL's tag declares as no data. It cannot extend an 8-bit range."""
    text = page.tags.valueof("GDAL_NODATA")
    if not text or pixels.itemsize == 1:
        return
    # `page.nodata` is 0 if the text is a rounded form of the lowest float32.
    value = float(text.replace(",", "."))
    if pixels.dtype.kind == "f":
        is_no_data = np.isclose(pixels, np.float64(value), rtol=1e-6, atol=0, equal_nan=True)
    else:
        is_no_data = pixels == value
    fill_padding(pixels, is_no_data, 0 if pixels.dtype.kind == "u" else None)


def _infer_axes(shape: tuple[int, ...], axes: str) -> str:
    """Relabel QYX as YXC for a plain channels-last array, which has one narrow page per row."""
    if axes.endswith("QYX") and shape[-1] <= min(shape[-3:-1]) // 2:
        is_channels_last = shape[-1] <= _MAX_INFERRED_CHANNELS or shape[-3] == shape[-2]
        axes = f"{axes[:-3]}YXC" if is_channels_last else axes
    if sum(axis == "Q" and size > 1 for axis, size in zip(axes, shape, strict=True)) > 1:
        raise UnreadableImageError(f"shape={shape} is ambiguous without axis labels")
    return axes


def _convert_color_space(pixels: Pixels, page: tifffile.TiffPage, black_background: bool) -> Pixels:
    """Convert `pixels` (N, H, W, C) to grayscale, RGB or data channels, and remove any alpha."""
    photometric = page.photometric
    if photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        # A palette has 16 bits, but some writers fill only the lower 8.
        palette = page.colormap >> (8 if page.colormap.max() > 255 else 0)
        return palette.T.astype(np.uint8)[pixels[..., 0].astype(np.uint16)]
    if pixels.dtype.kind not in "bu":
        if photometric == PHOTOMETRIC.RGB and pixels.shape[3] == 4 and (pixels[..., 3] == 1).all():
            return pixels[..., :3]
        return -pixels if photometric == PHOTOMETRIC.MINISWHITE else pixels
    if pixels.dtype.kind == "b":
        pixels = pixels * np.uint8(255)
    max_value = 2 ** max(8, page.bitspersample) - 1
    if photometric == PHOTOMETRIC.MINISWHITE:
        return max_value - pixels
    if photometric == PHOTOMETRIC.SEPARATED and pixels.shape[3] == 4:  # CMYK
        inverted = max_value - pixels
        rgb_pixels = inverted[..., :3] * (inverted[..., 3:] / np.float32(max_value))
        return rgb_pixels.round().astype(pixels.dtype)
    # The JPEG decoder has already converted YCbCr to RGB.
    if photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEG_COMPRESSIONS:
        return np.stack(
            [cv2.cvtColor(image[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB) for image in pixels]
        )
    if photometric not in (*_GRAYSCALE_PHOTOMETRICS, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
        raise UnreadableImageError(
            f"photometric={getattr(photometric, 'name', photometric)} is unsupported; expected "
            "grayscale, RGB, YCbCr, CMYK or a palette"
        )
    channel_count_with_alpha = 2 if photometric in _GRAYSCALE_PHOTOMETRICS else 4
    if pixels.shape[3] != channel_count_with_alpha or page.samplesperpixel == 1:
        return pixels
    if (pixels[..., -1] == max_value).all():
        return pixels[..., :-1]
    # tifffile tags the last channel of a plain array as alpha, whatever it contains.
    if page.is_shaped or not any(page.extrasamples):
        return pixels
    return composite_alpha(pixels, black_background, page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA)
