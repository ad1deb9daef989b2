"""The results directories and training samples of CycleGAN and CUT, which they call visuals."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import product

from ganbound.images.name_patterns import get_numeric_sort_key
from ganbound.images.sources import ImageSource

# CUT has a directory for each role, and CycleGAN appends the role to the file name.
_CUT_PATTERN = re.compile(
    r"(?:(?P<directory>.*)/)?(?P<role>(real|fake)(_[ABab]|_\d+)?)/(?P<stem>[^/]+)(?P<suffix>\.\w+)"
)
_CYCLEGAN_PATTERN = re.compile(
    r"(?:(?P<directory>.*)/)?(?P<stem>[^/]+)_(?P<role>(real|fake)(_[AB])?)(?P<suffix>\.\w+)"
)
# The roles of an input and its output. `real_B` is unrelated to `real_A`, never its true output.
_ROLE_PAIRS_BY_DIRECTION = {
    # A model that refines its output in steps has one numbered role for each.
    "AtoB": [("real_a", "fake_b"), ("real", r"fake(_\d+)?")],
    "BtoA": [("real_b", "fake_a")],
}


@dataclass(frozen=True)
class Visuals:
    """The inputs and outputs in one directory, under the same names."""

    # Relative to the searched images; "" for their root.
    directory: str
    # Such as `fake_B`.
    output_role: str
    inputs: ImageSource
    outputs: ImageSource
    # The file of each output, relative to the searched images.
    output_files: list[str]

    @property
    def are_training_samples(self) -> bool:
        return all(re.fullmatch(r"epoch\d+\.\w+", name) for name in self.inputs.names)


def find_visuals(images: ImageSource) -> dict[str, list[Visuals]]:
    """Return, by direction, each set of outputs in `images` that is stored with its inputs.

    `--model cycle_gan` and `--model test` write different roles, so a directory can have two.
    """
    # Directory -> role -> name without the role -> name in `images`.
    files: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for name in images.names:
        if match := _CUT_PATTERN.fullmatch(name) or _CYCLEGAN_PATTERN.fullmatch(name):
            files[match["directory"] or ""][match["role"]][match["stem"] + match["suffix"]] = name
    visuals_by_direction = defaultdict(list)
    for directory, files_by_role in files.items():
        for direction, role_pairs in _ROLE_PAIRS_BY_DIRECTION.items():
            for input_role, output_role in _find_role_pairs([*files_by_role], role_pairs):
                input_files, output_files = files_by_role[input_role], files_by_role[output_role]
                if names := sorted(input_files.keys() & output_files.keys()):
                    inputs = images.select_images({name: input_files[name] for name in names})
                    outputs = images.select_images({name: output_files[name] for name in names})
                    paths = [output_files[name] for name in names]
                    visuals = Visuals(directory, output_role, inputs, outputs, paths)
                    visuals_by_direction[direction].append(visuals)
    return dict(sorted(visuals_by_direction.items()))


def _find_role_pairs(roles: list[str], patterns: list[tuple[str, str]]) -> list[tuple[str, ...]]:
    # The last step comes first, since it is the model's result.
    roles = sorted(roles, key=get_numeric_sort_key, reverse=True)
    return [
        pair
        for pair_patterns in patterns
        for pair in product(
            *([r for r in roles if re.fullmatch(p, r, re.I)] for p in pair_patterns)
        )
    ]
