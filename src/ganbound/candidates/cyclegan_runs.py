"""The run directories of CycleGAN and CUT: generator files, options and the loss log."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from ganbound.errors import InputError
from ganbound.schemas.candidate_spec import GeneratorOptions

# The mean of each loss, by epoch and name.
type LossLog = dict[int, dict[str, float]]

_GENERATOR_PATTERN = re.compile(r"(?P<label>.+)_net_(?P<network>G|G_A|G_B)\.pth", re.IGNORECASE)
_OPTION_PATTERN = re.compile(r"^\s*(\w+): *(\S+)", re.MULTILINE)
_LOG_LINE_PATTERN = re.compile(r"\(epoch: (\d+), iters: (\d+)[^)\n]*\)(.*)")
_LOSS_PATTERN = re.compile(r"(\w+): (-?\d+\.\d+)")
_OPTION_NAMES_BY_OLD_NAME = {
    "fineSize": "crop_size",
    "loadSize": "load_size",
    "resize_or_crop": "preprocess",
    "which_direction": "direction",
}
# Up to this multiple of crop_size, load_size only adds a margin for random crops (286 for 256),
# and test.py resizes to crop_size.
_MAX_CROP_MARGIN_RATIO = 1.2


@dataclass(frozen=True)
class GeneratorFile:
    path: Path
    # An epoch number, `latest`, `iter_N` or nothing.
    label: str
    # Where the generator is in a file with several.
    key: str = ""
    # Its name without the step and the direction, if a directory can have several networks.
    family: str = ""


@dataclass(frozen=True)
class RunOptions:
    """The options that a run was trained with. `values` is empty if it has no options file."""

    file_name: str
    values: dict[str, str]
    is_tested_in_eval_mode: bool

    @property
    def direction(self) -> str:
        return self.values.get("direction", "AtoB")

    def get_scaling_options(self) -> GeneratorOptions:
        """Return how test.py resizes whole images to the scale that the run was trained at."""
        preprocess = self.values.get("preprocess", "resize_and_crop")
        load_text, crop_text = (self.values.get(name, "") for name in ("load_size", "crop_size"))
        crop_size = int(crop_text) if crop_text.isdecimal() else 0
        load_size = int(load_text) if load_text.isdecimal() else crop_size
        is_cut = "CUT_mode" in self.values or self.values.get("model") == "cut"
        options = GeneratorOptions(load_size=load_size, is_cut=is_cut)
        # The projects also test `preprocess` for substrings, in this order.
        if "resize" in preprocess:
            options.scaling = "resize"
            if "crop" in preprocess and load_size <= _MAX_CROP_MARGIN_RATIO * crop_size:
                options.load_size = crop_size
            if is_cut and "gta2cityscapes" in self.values.get("dataroot", ""):
                options.load_height = options.load_size // 2
        elif "scale_width" in preprocess:
            options.scaling = "scale_width"
            if self.file_name != "opt.txt":
                options.min_height = crop_size
            elif "crop" not in preprocess:
                options.load_size = crop_size
        elif "scale_shortside" in preprocess:
            options.scaling = "scale_shortside"
        elif "scale" in preprocess:
            raise InputError(
                f"preprocess={preprocess!r} in {self.file_name} is not an option of CycleGAN or "
                "CUT. Pass --candidate-size, or a directory of the model's outputs."
            )
        else:
            return GeneratorOptions(scaling="none")
        return options if options.load_size else GeneratorOptions()


def find_generator_files(directory: Path) -> dict[str, list[GeneratorFile]]:
    """Return the generator files in `directory` by direction (AtoB or BtoA), oldest first."""
    files_by_direction = defaultdict(list)
    for path in directory.iterdir():
        if not path.name.startswith(".") and (match := _GENERATOR_PATTERN.fullmatch(path.name)):
            direction = "BtoA" if match["network"].upper() == "G_B" else "AtoB"
            files_by_direction[direction].append(GeneratorFile(path, match["label"]))
    return {
        direction: sorted(files, key=get_sort_key)
        for direction, files in sorted(files_by_direction.items())
    }


def read_run_options(directory: Path) -> RunOptions:
    """Read the options files in `directory`, under today's option names."""
    # Old versions write opt.txt for both training and testing.
    options_by_file = {
        name: _read_options(directory / name)
        for name in ("train_opt.txt", "opt.txt", "test_opt.txt")
    }
    file_name = next((name for name, values in options_by_file.items() if values), "")
    is_eval = options_by_file["test_opt.txt"].get("eval") == "True"
    return RunOptions(file_name, options_by_file.get(file_name, {}), is_eval)


def read_loss_log(directory: Path) -> LossLog:
    """Parse the loss_log.txt in `directory`. The result is empty if there is none."""
    path = directory / "loss_log.txt"
    text = _read_text(path) if path.is_file() else ""
    losses_by_epoch: dict[int, dict[str, list[float]]] = {}
    previous_position = (0, 0)
    for epoch_text, iteration_text, loss_text in _LOG_LINE_PATTERN.findall(text):
        epoch = int(epoch_text)
        position = epoch, int(iteration_text)
        # A restarted run appends to the log, and overwrites the epochs that it repeats.
        if position <= previous_position:
            losses_by_epoch = {e: losses for e, losses in losses_by_epoch.items() if e < epoch}
        previous_position = position
        for name, value in _LOSS_PATTERN.findall(loss_text):
            losses_by_epoch.setdefault(epoch, {}).setdefault(name, []).append(float(value))
    return {
        epoch: {name: fmean(values) for name, values in losses.items()}
        for epoch, losses in losses_by_epoch.items()
    }


def get_sort_key(file: GeneratorFile) -> tuple[str, bool, str, int]:
    """Order generator files from the oldest to the newest."""
    prefix = file.label.rstrip("0123456789")
    return file.family, file.label == "latest", prefix, int(file.label[len(prefix) :] or 0)


def _read_options(path: Path) -> dict[str, str]:
    options = _OPTION_PATTERN.findall(_read_text(path)) if path.is_file() else []
    return {_OPTION_NAMES_BY_OLD_NAME.get(name, name): value for name, value in options}


def _read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")
