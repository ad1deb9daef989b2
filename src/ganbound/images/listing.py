"""List the images and volume slices under a path. Only the headers of volumes are read."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NoReturn

from ganbound.errors import InputError
from ganbound.formats import codec, dicom, itk, nifti, npy, tiff
from ganbound.formats.pixels import Pixels, UnreadableImageError, convert_decoder_errors
from ganbound.formats.stack import ImageStack
from ganbound.images.groups import get_group
from ganbound.images.volumes import Volume

SUFFIXES = (*codec.SUFFIXES, *nifti.SUFFIXES, *itk.SUFFIXES, *dicom.SUFFIXES)
MAX_IMAGE_COUNT = 1_000_000
# A numeric suffix is part of the stem, as in the DICOM file name 1.2.840.17.
EXTENSION_PATTERN = re.compile(r"(\.nii\.gz|\.[a-z]\w*)$", re.IGNORECASE)

_ARRAY_SAMPLE_SIZE = 64
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class ImageEntry(NamedTuple):
    """An image or a slice that has not been decoded."""

    name: str
    load_pixels: Callable[[], Pixels]
    volume: Volume | None = None


def find_image_files(root: Path, glob: str = "") -> dict[str, str]:
    """Map the relative name of each image file under `root`, or of `root` itself, to its path.

    With `glob`, only the matching files and the files in matching directories are returned.
    The paths are strings: constructing a `Path` per file takes longer than loading a cached set.
    """
    entries: Iterable[tuple[str, str]] = [(root.name, str(root))]
    if root.is_dir():
        entries = _walk_glob(root, glob) if glob else _walk_directory(root, "", set())
    files = {escape_unprintable(name): path for name, path in islice(entries, MAX_IMAGE_COUNT + 1)}
    _check_image_count(len(files), root)
    return files


def infer_set_axes(files: dict[str, str]) -> npy.ArrayAxes:
    """Return the axes of the NumPy files among `files`, from an evenly spaced sample."""
    paths = [path for path in files.values() if path.lower().endswith(npy.SUFFIX)]
    return npy.infer_array_axes(map(Path, paths[:: 1 + len(paths) // _ARRAY_SAMPLE_SIZE]))


def list_images(
    files: dict[str, str],
    root: Path,
    black_background: bool,
    pages: tiff.PageLayout,
    channel_axis: int | None,
) -> list[ImageEntry]:
    """Return one entry for each image, and for each slice of a volume.

    Args:
        files: The result of `find_image_files`. A file with an unreadable header gets one entry,
            which raises `UnreadableImageError` when it is loaded.
        root: The path that was searched, for error messages.
        black_background: Whether transparency is composited on black instead of white.
        pages: What the pages of a TIFF file are.
        channel_axis: That of the NumPy files, from `infer_set_axes`.
    """
    stacks: dict[str, ImageStack] = {}
    error_messages: dict[str, str] = {}
    # An OME-TIFF that spans several files is listed once, under the first file that describes it.
    companion_paths: set[Path] = set()

    def is_companion(path: str) -> bool:
        return bool(companion_paths) and Path(path).resolve() in companion_paths

    for name, path in files.items():
        try:
            if not is_companion(path) and (
                stack := _open_stack(name, path, black_background, pages)
            ):
                stacks[name] = stack
                if isinstance(stack, tiff.TiffStack):
                    companion_paths |= stack.companion_paths
        except UnreadableImageError as error:
            error_messages[name] = str(error)
    _check_image_count(len(files) + sum(stack.slice_count - 1 for stack in stacks.values()), root)
    entries, volumes = [], _group_into_volumes(stacks)
    for name, path in files.items():
        if is_companion(path):
            continue
        if name in error_messages:
            entries.append(ImageEntry(name, partial(_raise_unreadable_error, error_messages[name])))
        elif name.lower().endswith(npy.SUFFIX):
            entries.append(ImageEntry(name, partial(npy.decode_array, Path(path), channel_axis)))
        elif (stack := stacks.get(name)) is None:
            entries.append(ImageEntry(name, partial(_decode_file, path, black_background)))
        elif isinstance(stack, tiff.TiffStack) and stack.slice_count == 1:
            entries.append(ImageEntry(name, partial(_decode_single_slice, stack)))
        else:
            loaders = volumes[name].add_file(name, stack)
            entries += (ImageEntry(*item, volumes[name]) for item in loaders.items())
    return entries


def is_image_file(name: str, path: str) -> bool:
    """Return whether `name` has a supported suffix, or `path` is a DICOM file without one."""
    return name.lower().endswith(SUFFIXES) or _is_extensionless_dicom(name, path)


def escape_unprintable(name: str) -> str:
    """Escape undecodable bytes and terminal control characters, which file names may contain."""
    if name.isprintable():
        return name
    text = os.fsencode(name).decode(errors="backslashreplace")
    return _CONTROL_CHARACTER_PATTERN.sub(lambda match: f"%{ord(match[0]):02X}", text)


def _walk_directory(directory: Path, prefix: str, visited: set[Path]) -> Iterator[tuple[str, str]]:
    # Symbolic links are followed, so each resolved directory is visited only once.
    if (resolved_directory := directory.resolve()) in visited:
        return
    visited.add(resolved_directory)
    for entry in sorted(os.scandir(directory), key=lambda entry: os.path.normcase(entry.name)):
        if entry.name.startswith("."):
            continue
        if (Path(entry) if entry.is_symlink() else entry).is_dir():
            yield from _walk_directory(Path(entry), f"{prefix}{entry.name}/", visited)
        elif is_image_file(entry.name, entry.path):
            yield prefix + entry.name, entry.path


def _walk_glob(root: Path, glob: str) -> Iterator[tuple[str, str]]:
    visited: set[Path] = set()
    for path in sorted(root.glob(glob)):
        name = path.relative_to(root).as_posix()
        if "/." in f"/{name}":
            continue
        if path.is_dir():
            yield from _walk_directory(path, f"{name}/".removeprefix("./"), visited)
        elif is_image_file(path.name, str(path)):
            yield name, str(path)


def _is_extensionless_dicom(name: str, path: str) -> bool:
    if EXTENSION_PATTERN.search(name) or name.endswith("DICOMDIR"):
        return False
    return Path(path).is_file() and dicom.has_dicom_signature(path)


def _open_stack(
    name: str, path: str, black_background: bool, pages: tiff.PageLayout
) -> ImageStack | None:
    """Read the header of a file whose format can hold slices. Return None for other formats."""
    lowercase_name = name.lower()
    if lowercase_name.endswith(codec.SUFFIXES) and not lowercase_name.endswith(tiff.SUFFIXES):
        return None
    with convert_decoder_errors():
        if lowercase_name.endswith(tiff.SUFFIXES):
            return tiff.TiffStack(Path(path), black_background, pages)
        if lowercase_name.endswith(nifti.SUFFIXES):
            return nifti.NiftiStack(Path(path))
        if lowercase_name.endswith(itk.SUFFIXES):
            return itk.ItkStack(Path(path))
        return dicom.DicomStack(Path(path)) if is_image_file(name, path) else None


def _group_into_volumes(stacks: dict[str, ImageStack]) -> dict[str, Volume]:
    """Map each file name to an empty volume, which the files of one series have in common."""
    file_count_by_series = Counter(stack.series_uid for stack in stacks.values())
    volumes: defaultdict[Hashable, Volume] = defaultdict(Volume)

    def get_volume_key(name: str, stack: ImageStack) -> Hashable:
        if stack.series_uid is None or stack.slice_count > 1:
            return name
        has_multiple_files = file_count_by_series[stack.series_uid] > 1
        return get_group(
            name
        ), stack.series_uid if has_multiple_files else stack.fallback_series_key

    return {name: volumes[get_volume_key(name, stack)] for name, stack in stacks.items()}


def _check_image_count(image_count: int, root: Path) -> None:
    if image_count > MAX_IMAGE_COUNT:
        raise InputError(f"{root} contains more than {MAX_IMAGE_COUNT:,} images. Use a subset.")


def _decode_file(path: str, black_background: bool) -> Pixels:
    return codec.decode_image(Path(path), black_background)


def _decode_single_slice(stack: ImageStack) -> Pixels:
    with convert_decoder_errors():
        return stack.decode_slices()[0]


def _raise_unreadable_error(reason: str) -> NoReturn:
    raise UnreadableImageError(reason)
