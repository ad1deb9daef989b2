"""The commands and their arguments. Each calls the Python function of the same name."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from ganbound.cli import results
from ganbound.cli.help_layout import CommandGroup
from ganbound.cli.invocation import register_command
from ganbound.schemas.command_settings import (
    CompareSettings,
    GenerateSettings,
    ScoreSettings,
    ValidateSettings,
)
from ganbound.schemas.run_settings import DEMO_DIRECTORY, AuditSettings, TrainSettings
from ganbound.schemas.search_settings import SelectSettings, TuneSettings
from ganbound.version import VERSION

app = typer.Typer(cls=CommandGroup, no_args_is_help=True, pretty_exceptions_enable=False)

_IMAGES_HELP = "A directory, a volume or a quoted glob. Add :left, :right or :2of3 for one panel."
_SOURCE_HELP = f"Example inputs. {_IMAGES_HELP} A directory with trainA and trainB gives both sets."
_TARGET_HELP = "Unrelated examples of what the outputs should look like, given like SOURCE."
_CANDIDATES_HELP = (
    "Directories of outputs, CycleGAN or CUT directories, generator or ONNX files, ganbound runs."
)

# Typer does not resolve `type` statements, so these are plain aliases.
ImagesArgument = Annotated[str, typer.Argument(help=_IMAGES_HELP)]
SourceArgument = Annotated[str, typer.Argument(help=_SOURCE_HELP)]
TargetArgument = Annotated[str | None, typer.Argument(help=_TARGET_HELP)]
RunArgument = Annotated[Path, typer.Argument(help="A run directory.")]
OutputOption = Annotated[Path, typer.Option(help="A new or empty directory.")]
RunOutputOption = Annotated[
    Path, typer.Option(help="The run directory. An unfinished run resumes.")
]
CheckpointOption = Annotated[
    str | None, typer.Option(help="The name of one of the run's candidates. By default, its best.")
]
MaskOption = Annotated[
    str | None, typer.Option(help="Masks under the names of IMAGES, or one image for all.")
]
KeepSuspectTruthOption = Annotated[
    bool,
    typer.Option(
        "--keep-suspect-truth", help="Use true outputs that seem misaligned or of another input."
    ),
]
SpaceOption = Annotated[
    list[str] | None,
    typer.Option(help="A setting's values: depth=1,2,4 or lr=1e-4..1e-2. Repeat it for others."),
]

# What a command prints after Ctrl-C.
_RESUME_HINT = "Repeat the command to resume."
_NO_OUTPUT_HINT = "Nothing was written."


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"ganbound {VERSION}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """A validation loss for unpaired image translation."""


@register_command(app, results.print_run, _RESUME_HINT, TrainSettings)
def train(source: SourceArgument, target: TargetArgument = None, *, out: RunOutputOption) -> None:
    """Train a translator on two unrelated sets, or a generator on one, and choose a checkpoint."""


@register_command(app, results.print_run, _RESUME_HINT, SelectSettings)
def select(
    source: SourceArgument,
    target: TargetArgument = None,
    *,
    out: RunOutputOption,
    space: SpaceOption = None,
) -> None:
    """Train a family of models, by default several depths, and choose one."""


@register_command(app, results.print_run, _RESUME_HINT, TuneSettings)
def tune(
    source: SourceArgument,
    target: TargetArgument = None,
    *,
    out: RunOutputOption,
    space: SpaceOption = None,
) -> None:
    """Search for good settings with Hyperband, guided by the estimate."""


@register_command(app, results.print_run, _RESUME_HINT, AuditSettings)
def audit(
    source: SourceArgument,
    target: Annotated[str, typer.Argument(help=_TARGET_HELP)],
    candidates: Annotated[list[str] | None, typer.Argument(help=_CANDIDATES_HELP)] = None,
    *,
    out: Annotated[Path, typer.Option(help="The run directory. An earlier audit is added to.")],
    inputs: Annotated[
        str | None, typer.Option(help="The images that are translated. By default, SOURCE.")
    ] = None,
    truth: Annotated[
        str | None,
        typer.Option(help="True outputs of some inputs, under their names. The run keeps them."),
    ] = None,
    keep_suspect_truth: KeepSuspectTruthOption = False,
    mask: Annotated[
        str | None, typer.Option(help="Rank within masks: one for each input, or one for all.")
    ] = None,
    watch: Annotated[
        bool,
        typer.Option("--watch", help="Audit the candidates whenever they change, until Ctrl-C."),
    ] = False,
) -> None:
    """Rank models that were trained elsewhere. Without any, fit the references for later use."""


@register_command(app, results.print_scores, _RESUME_HINT, ScoreSettings)
def score(
    run: RunArgument,
    images: ImagesArgument,
    *,
    out: OutputOption,
    outputs: Annotated[
        str | None, typer.Option(help="Another model's outputs for IMAGES, or that model's file.")
    ] = None,
    checkpoint: CheckpointOption = None,
    mask: MaskOption = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Train a second translator for each image. Slow.")
    ] = False,
    curves: Annotated[
        bool, typer.Option("--curves", help="Follow each image through a run's checkpoints.")
    ] = False,
    calibration: Annotated[
        Path | None,
        typer.Option(help="A directory from `validate`, for bounds of a stated coverage."),
    ] = None,
    source: Annotated[str | None, typer.Option(help="With --exact, if SOURCE has moved.")] = None,
    target: Annotated[str | None, typer.Option(help="With --exact, if TARGET has moved.")] = None,
) -> None:
    """Say which outputs to distrust, and where: estimates, anomalies and heat maps."""


@register_command(app, results.print_validation, _NO_OUTPUT_HINT, ValidateSettings)
def validate(
    run: RunArgument,
    images: ImagesArgument,
    truth: Annotated[str, typer.Argument(help="The true outputs of IMAGES, under their names.")],
    *,
    out: OutputOption,
    checkpoint: CheckpointOption = None,
    mask: MaskOption = None,
    keep_suspect_truth: KeepSuspectTruthOption = False,
) -> None:
    """Check a run's estimates against true pairs, and calibrate each image's bound."""


@register_command(app, results.print_comparison, _NO_OUTPUT_HINT, CompareSettings)
def compare(real: ImagesArgument, generated: ImagesArgument, *, out: OutputOption) -> None:
    """Measure how far a set of generated images is from a real one."""


@register_command(app, results.print_translation, _NO_OUTPUT_HINT)
def translate(
    run: RunArgument,
    images: ImagesArgument,
    *,
    out: OutputOption,
    checkpoint: CheckpointOption = None,
    max_error: Annotated[
        float | None, typer.Option(help="Set outputs with a higher estimate apart, in doubtful/.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
) -> None:
    """Translate images with a run's chosen checkpoint."""


@register_command(app, results.print_generation, _NO_OUTPUT_HINT, GenerateSettings)
def generate(run: RunArgument, *, out: OutputOption, checkpoint: CheckpointOption = None) -> None:
    """Draw images from a run of dcgan or adagan."""


@register_command(app, results.print_export, _NO_OUTPUT_HINT)
def export(
    run: RunArgument,
    *,
    out: Annotated[Path, typer.Option(help="A new file that ends in .onnx.")],
    checkpoint: CheckpointOption = None,
) -> None:
    """Write a run's chosen translator as ONNX."""


@register_command(app, results.print_demo, _RESUME_HINT, TrainSettings)
def demo(*, out: RunOutputOption = Path(DEMO_DIRECTORY)) -> None:
    """Train on a generated task, choose a checkpoint, then reveal its true error."""


def main() -> None:
    # On Windows, a log's encoding may lack λ, or the characters of a file name.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A glob is one set, so it must not become several arguments.
    app(prog_name="ganbound", windows_expand_args=False)
