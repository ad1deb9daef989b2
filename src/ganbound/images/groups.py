"""Groups, cross-validation folds and classes, derived from image names.

A group is the images of one directory or volume, such as one patient's slices.
"""

from collections import Counter
from collections.abc import Sequence

FOLD_COUNT = 5


def get_group(name: str) -> str:
    """Return the directory or volume that contains the image `name`, or "" at the top level."""
    return name.rpartition("/")[0]


def get_group_labels(names: Sequence[str]) -> list[str]:
    """Return each image's group or, if all are in the same group, its own name."""
    groups = [get_group(name) for name in names]
    return groups if len(set(groups)) > 1 else list(names)


def format_group_count(group_count: int) -> str:
    return "one volume" if group_count == 1 else f"{group_count} directories"


def assign_folds(names: Sequence[str]) -> dict[str, int]:
    """Map each group to a fold index below FOLD_COUNT.

    A group with over half of the images is split by image name, since holding it out would leave
    too few to fit to.
    """
    sizes = Counter(map(get_group, names))
    labels = sorted({n if 2 * sizes[get_group(n)] > len(names) else get_group(n) for n in names})
    return {label: index % FOLD_COUNT for index, label in enumerate(labels)}


def get_fold(name: str, folds: dict[str, int]) -> int:
    """Return the fold of the image `name`, or FOLD_COUNT if `folds` does not cover it."""
    return folds.get(name, folds.get(get_group(name), FOLD_COUNT))


def get_class_name(name: str) -> str:
    """Return the top-level subdirectory of the image `name`, or "" if it has none."""
    directory, separator, _ = name.partition("/")
    return directory if separator else ""


def count_classes(names: Sequence[str]) -> dict[str, int]:
    """Return the number of images in each class, sorted by class name."""
    return dict(sorted(Counter(map(get_class_name, names)).items()))


def get_class_indices(names: Sequence[str]) -> list[int]:
    """Return the index of each image's class among the sorted class names."""
    index_by_class = {class_name: index for index, class_name in enumerate(count_classes(names))}
    return [index_by_class[get_class_name(name)] for name in names]
