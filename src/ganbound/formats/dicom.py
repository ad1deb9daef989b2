"""DICOM files, each with one slice of a series or with multiple frames."""

import io
import re
from pathlib import Path
from typing import Any, override

import numpy as np

from ganbound.errors import InputError, import_extra
from ganbound.formats.pixels import Pixels, UnreadableImageError, check_size_limits
from ganbound.formats.stack import (
    MIN_HU,
    ImageStack,
    OutputMetadata,
    SliceGeometry,
    Units,
    apply_rescale,
    fill_padding,
)

SUFFIXES = (".dcm", ".dicom", ".ima")

_SIGNATURE_OFFSET, _SIGNATURE = 128, b"DICM"
_UNITS_BY_MODALITY: dict[str, Units] = {"CT": "HU", "MR": "MRI"}
_MODALITY_BY_UNITS = {units: modality for modality, units in _UNITS_BY_MODALITY.items()}
_NON_SLICE_IMAGE_TYPES = {"LOCALIZER", "SCREEN SAVE", "DOSE_INFO"}
# Parameter maps have the modality MR, but may have physical units.
_PARAMETER_MAP_PATTERN = re.compile(r"\b(E?ADC|FA|QUANTITY)\b|MAP\b")
# An output has its input's patient, study and geometry. Other tags describe the input's scan.
_COPIED_TAGS = (
    *("SpecificCharacterSet", "PatientName", "PatientID"),
    *("StudyInstanceUID", "StudyID", "StudyDate", "StudyTime", "AccessionNumber"),
    *("FrameOfReferenceUID", "PatientPosition", "ImagePositionPatient", "ImageOrientationPatient"),
    *("PixelSpacing", "ImagerPixelSpacing", "SliceThickness", "SpacingBetweenSlices"),
    *("SliceLocation", "GridFrameOffsetVector", "InstanceNumber"),
    *("InStackPositionNumber", "TemporalPositionIndex"),
)
_FUNCTIONAL_GROUP_TAGS = "PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"
# The tags are copied at any depth of these sequences.
_COPIED_SEQUENCE_TAGS = (
    *_FUNCTIONAL_GROUP_TAGS,
    *("PixelMeasuresSequence", "PlanePositionSequence", "PlaneOrientationSequence"),
    "FrameContentSequence",
)
# Type 2 tags must be present, and are written empty if they are not copied.
_TYPE_2_TAGS = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyID", "StudyDate"),
    *("StudyTime", "AccessionNumber", "ReferringPhysicianName", "SeriesNumber", "Laterality"),
    *("Manufacturer", "InstanceNumber", "PatientOrientation", "PositionReferenceIndicator"),
)
_CT_TYPE_2_TAGS = "PatientPosition", "SliceThickness", "KVP", "AcquisitionNumber"
# The tags of the padding value and of its range limit, for each type of pixel data.
_PADDING_TAGS = (
    ("PixelPaddingValue", "PixelPaddingRangeLimit"),
    ("FloatPixelPaddingValue", "FloatPixelPaddingRangeLimit"),
    ("DoubleFloatPixelPaddingValue", "DoubleFloatPixelPaddingRangeLimit"),
)
_AXIAL_ORIENTATION = 1, 0, 0, 0, 1, 0
_UINT16_MAX = 2**16 - 1


def has_dicom_signature(path: str) -> bool:
    """Detect DICOM by content, because scanners often write files without a suffix."""
    try:
        with Path(path).open("rb") as file:
            return file.read(_SIGNATURE_OFFSET + len(_SIGNATURE))[_SIGNATURE_OFFSET:] == _SIGNATURE
    except OSError:
        return False


class DicomStack(ImageStack):
    output_suffix = ".dcm"

    def __init__(self, path: Path) -> None:
        self._pydicom = import_extra("pydicom", "medical", f"Reading {path.name}")
        self._path = path
        header = self._pydicom.dcmread(path, stop_before_pixels=True)
        if "Rows" not in header:
            raise UnreadableImageError("the DICOM file is truncated or contains no image")
        self.slice_count = int(header.get("NumberOfFrames") or 1)
        self.series_uid = str(header.get("SeriesInstanceUID", ""))
        if image_types := _NON_SLICE_IMAGE_TYPES.intersection(header.get("ImageType") or ()):
            raise UnreadableImageError(f"ImageType={image_types.pop()} is not a volume slice")
        self.fallback_series_key = f"{header.get('PatientID')} {header.get('SeriesNumber')}"
        self.modality = str(header.get("Modality", ""))
        self.units = _UNITS_BY_MODALITY.get(self.modality, "")
        if self.units == "MRI" and _PARAMETER_MAP_PATTERN.search(str(header.get("ImageType"))):
            self.units = None
        self.description = str(header.get("SeriesDescription", ""))
        channel_count = header.get("SamplesPerPixel", 1)
        check_size_limits(header.Rows, header.Columns, channel_count, self.slice_count)
        self._geometries = [_read_geometry(header, index) for index in range(self.slice_count)]

    @override
    def get_slice_geometry(self, index: int) -> SliceGeometry | None:
        return self._geometries[index]

    @override
    def decode_slices(self) -> Pixels:
        dataset = self._pydicom.dcmread(self._path)
        pixels = stored_values = self._decode_stored_values(dataset)
        is_inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            pixels = self._pydicom.pixels.apply_color_lut(pixels, dataset)
        elif tables := dataset.get("ModalityLUTSequence"):
            pixels = self._pydicom.pixels.apply_modality_lut(pixels, dataset)
            pixels = 2 ** tables[0].LUTDescriptor[2] - 1 - pixels if is_inverted else pixels
        elif is_inverted:
            # The rescaling is linear, so this equals an inversion of its output range.
            pixels = ~pixels if pixels.dtype.kind == "i" else 2**dataset.BitsStored - 1 - pixels
        frames = pixels.reshape(self.slice_count, dataset.Rows, dataset.Columns, -1)
        values = np.stack(
            [
                apply_rescale(frame, *_get_rescale_parameters(dataset, frame_index))
                for frame_index, frame in enumerate(frames)
            ]
        )
        is_padding = _find_padding(dataset, stored_values)
        if is_padding is not None and values.shape[3] == 1:
            has_air = self.units == "HU" and values.dtype.kind != "u"
            fill_padding(values, is_padding.reshape(values.shape), MIN_HU if has_air else 0)
        return values

    @override
    def encode_slices(self, slices: Pixels, metadata: OutputMetadata) -> bytes:
        pydicom, is_grayscale = self._pydicom, slices.shape[3] == 1
        if not is_grayscale and (slices.shape[3], slices.dtype.kind) != (3, "u"):
            raise InputError(
                f"DICOM cannot store the target domain's {slices.shape[3]} channels of "
                f"{slices.dtype}. Convert the inputs to NIfTI."
            )
        dataset = self._copy_tags(self._pydicom.dcmread(self._path, stop_before_pixels=True))
        for tag in (*_TYPE_2_TAGS, *(_CT_TYPE_2_TAGS if metadata.units == "HU" else ())):
            dataset.setdefault(tag, None)
        slope, intercept = 1.0, 0.0
        if slices.dtype.kind == "f":
            slope, intercept = (metadata.high - metadata.low) / _UINT16_MAX, metadata.low
            slices = ((slices - intercept) / slope).round().clip(0, _UINT16_MAX).astype(np.uint16)
        if is_grayscale:
            dataset.RescaleSlope = pydicom.valuerep.format_number_as_ds(slope)
            dataset.RescaleIntercept = pydicom.valuerep.format_number_as_ds(float(intercept))
            dataset.RescaleType = "HU" if metadata.units == "HU" else "US"
        frames = slices[..., 0] if is_grayscale else slices
        dataset.set_pixel_data(
            frames if self.slice_count > 1 else frames[0],
            "MONOCHROME2" if is_grayscale else "RGB",
            8 * slices.itemsize,
        )
        dataset.SOPClassUID = getattr(pydicom.uid, self._get_sop_class_name(slices, metadata.units))
        dataset.SeriesInstanceUID = pydicom.uid.generate_uid(entropy_srcs=[metadata.series_token])
        dataset.Modality = _MODALITY_BY_UNITS.get(metadata.units, "OT")
        # Label the output as synthetic, so that it is not mistaken for an acquired scan.
        dataset.ImageType, dataset.ConversionType = ["DERIVED", "SECONDARY"], "SYN"
        dataset.SeriesDescription = f"{metadata.marker}. Not for diagnosis"
        buffer = io.BytesIO()
        dataset.save_as(buffer, enforce_file_format=True)
        return buffer.getvalue()

    def _decode_stored_values(self, dataset: Any) -> Pixels:
        pydicom, transfer_syntax = self._pydicom, dataset.file_meta.TransferSyntaxUID
        if transfer_syntax == pydicom.uid.JPEGExtended12Bit and dataset.BitsStored > 8:
            # Neither Pillow nor GDCM decodes 12-bit JPEG for pydicom.
            import imagecodecs

            shape = self.slice_count, dataset.Rows, dataset.Columns, dataset.SamplesPerPixel
            frames = np.empty(shape, np.uint16)
            contents = pydicom.encaps.generate_frames(
                dataset.PixelData, number_of_frames=self.slice_count
            )
            for content, frame in zip(contents, frames, strict=True):
                imagecodecs.jpeg8_decode(content, out=frame)
            return _wrap_to_stored_range(frames, dataset).astype(
                np.int16 if dataset.PixelRepresentation else np.uint16
            )
        try:
            return dataset.pixel_array
        except NotImplementedError:
            problem = "is not supported; export the file uncompressed"
        except RuntimeError:
            is_jpeg_2000 = transfer_syntax in pydicom.uid.JPEG2000TransferSyntaxes
            packages = "pylibjpeg pylibjpeg-openjpeg" if is_jpeg_2000 else "python-gdcm"
            problem = f"is corrupt or requires: pip install {packages}"
        raise UnreadableImageError(f"the pixel data ({transfer_syntax.name}) {problem}")

    def _copy_tags(self, dataset: Any) -> Any:
        """Return a new dataset with the patient, study and geometry tags of `dataset`."""
        subset = self._pydicom.Dataset()
        for tag in _COPIED_TAGS:
            if tag in dataset:
                subset.add(dataset[tag])
        for tag in _COPIED_SEQUENCE_TAGS:
            if tag in dataset:
                setattr(subset, tag, [self._copy_tags(item) for item in dataset[tag]])
        return subset

    def _get_sop_class_name(self, slices: Pixels, units: Units) -> str:
        if self.slice_count == 1:
            return "CTImageStorage" if units == "HU" else "SecondaryCaptureImageStorage"
        grayscale_type = "GrayscaleByte" if slices.itemsize == 1 else "GrayscaleWord"
        pixel_type = grayscale_type if slices.shape[3] == 1 else "TrueColor"
        return f"MultiFrame{pixel_type}SecondaryCaptureImageStorage"


def _get_frame_tags(dataset: Any, frame_index: int, sequence_tag: str) -> Any:
    """Return the item of `sequence_tag`: per-frame if present, else shared, else `dataset`."""
    for tag, index in zip(_FUNCTIONAL_GROUP_TAGS, (frame_index, 0), strict=True):
        groups = dataset.get(tag) or []
        if index < len(groups) and (items := groups[index].get(sequence_tag)):
            return items[0]
    return dataset


def _get_rescale_parameters(dataset: Any, frame_index: int) -> tuple[float, float]:
    """Return the slope and intercept."""
    transform = _get_frame_tags(dataset, frame_index, "PixelValueTransformationSequence")
    return float(transform.get("RescaleSlope") or 1), float(transform.get("RescaleIntercept") or 0)


def _read_geometry(header: Any, frame_index: int) -> SliceGeometry | None:
    position = _get_frame_tags(header, frame_index, "PlanePositionSequence")
    orientation = _get_frame_tags(header, frame_index, "PlaneOrientationSequence")
    measures = _get_frame_tags(header, frame_index, "PixelMeasuresSequence")
    origin = np.array(position.get("ImagePositionPatient") or [], float)
    cosines = np.array(orientation.get("ImageOrientationPatient") or _AXIAL_ORIENTATION, float)
    spacing = np.array(measures.get("PixelSpacing") or [], float)
    if (origin.size, cosines.size, spacing.size) != (3, 6, 2):
        return None
    rightward, downward = cosines.reshape(2, 3)
    if position is header and frame_index > 0:
        # A top-level position is that of the first frame. Without offsets, the rest is unknown.
        if not (offsets := header.get("GridFrameOffsetVector")):
            return None
        origin += (offsets[frame_index] - offsets[0]) * np.cross(rightward, downward)
    steps = spacing[:, None] * np.stack([downward, rightward])
    thickness = float(measures.get("SliceThickness") or 0)
    return SliceGeometry.from_grid(origin, steps, (header.Rows, header.Columns), thickness)


def _find_padding(dataset: Any, stored_values: Pixels) -> Pixels | None:
    """Return which `stored_values` are padding, or None if `dataset` declares no padding."""
    for tags in _PADDING_TAGS:
        if limits := [dataset.get(tag) for tag in tags if dataset.get(tag) is not None]:
            bounds = np.array(limits)
            if stored_values.dtype.kind != "f":
                # Some scanners write a negative padding value as unsigned.
                bounds = _wrap_to_stored_range(bounds, dataset)
            is_in_bounds = (stored_values >= bounds.min()) & (stored_values <= bounds.max())
            return is_in_bounds | (np.isnan(stored_values) & np.isnan(bounds).any())
    return None


def _wrap_to_stored_range(values: Pixels, dataset: Any) -> Pixels:
    """Return the low BitsStored bits of `values`, as signed if the pixel data is."""
    modulus = 2**dataset.BitsStored
    offset = modulus // 2 if dataset.PixelRepresentation else 0
    return (values.astype(np.int64) + offset) % modulus - offset
