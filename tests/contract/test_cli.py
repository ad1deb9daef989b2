"""The documented commands, options and exit statuses."""

import json
from importlib.metadata import version
from unittest import mock

import pytest
import typer
from helpers.settings import TINY_DEMO_CONSTANTS
from typer.testing import CliRunner

from ganbound.cli.app import app

COMMON_OPTIONS = "--out --json --quiet -q"
RUN_OPTIONS = """--config --size --fit --mri --minutes --epochs --seed --device --tensorboard
    --witnesses --pool-size --push --threshold --loss --preset --method --depth --halvings --width
    --batch-size --lr --tones --distance --features"""
NOISE_OPTIONS = "--gan-loss --classes --components"
TRAIN_OPTIONS = f"{RUN_OPTIONS} --witness-epochs --boost --checkpoints --patience"
SEARCH_OPTIONS = f"{RUN_OPTIONS} {NOISE_OPTIONS} --space --workers --ray"
CANDIDATE_OPTIONS = "--direction --candidate-size --value-range"
OPTIONS = {
    "train": f"{TRAIN_OPTIONS} {NOISE_OPTIONS}",
    "demo": TRAIN_OPTIONS,
    "select": SEARCH_OPTIONS,
    "tune": f"{SEARCH_OPTIONS} --resource --eta",
    "audit": f"{RUN_OPTIONS} {CANDIDATE_OPTIONS} --inputs --sample --encoder --truth",
    "translate": "--checkpoint --max-error --device",
    "generate": "--config --checkpoint --count --seed --only",
    "export": "--checkpoint",
    "score": f"""{CANDIDATE_OPTIONS} --config --outputs --checkpoint --exact --curves --calibration
        --mask --source --target --epochs --minutes --push""",
    "validate": "--config --checkpoint --coverage --no-groups --mask --sample --keep-suspect-truth",
    "compare": "--config --features --size --mri --no-groups --sample",
}
# Command -> its arguments, in which a field is an attribute of `images` or the name of a run.
ARGUMENTS = {
    "train": "{source} {target}",
    "select": "{source} {target} --space depth=1,2",
    "tune": "{source} {target} --space lr=5e-4..4e-3",
    "demo": "",
    "audit": "{source} {target} {truth} {dark} --inputs {source}",
    "translate": "{train} {source}",
    "generate": "{noise} --count 1",
    "score": "{train} {source} --outputs {truth}",
    "validate": "{train} {source} {truth} --no-groups",
    "compare": "{target} {dark}",
}


def run_cli(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def get_option_names(command):
    return {name for p in command.params for name in (*p.opts, *p.secondary_opts)}


def format_options(settings):
    return [f"--{k.replace('_', '-')}={v}" for k, v in settings.items() if k != "space"]


@pytest.mark.parametrize("command", OPTIONS)
def test_command_has_documented_options(command):
    option_names = get_option_names(typer.main.get_command(app).commands[command])
    assert {*COMMON_OPTIONS.split(), *OPTIONS[command].split()} - option_names == set()


def test_cli_has_completion_option():
    assert "--install-completion" in get_option_names(typer.main.get_command(app))


def test_version_option_prints_installed_version():
    invocation = run_cli("--version")
    assert (invocation.exit_code, invocation.stdout) == (0, f"ganbound {version('ganbound')}\n")


@pytest.mark.parametrize("command", ARGUMENTS)
@pytest.mark.usefixtures("train_result", "noise_result")
def test_json_option_prints_keys_of_result_file(
    command, get_result, settings, images, output_root, tmp_path
):
    paths = vars(images) | {"train": output_root / "train", "noise": output_root / "noise"}
    arguments = [argument.format(**paths) for argument in ARGUMENTS[command].split()]
    output_directory = tmp_path
    if command in ("train", "select", "tune", "demo"):
        # A finished run is returned without training, and only if the options equal its settings.
        get_result(command)
        output_directory = output_root / command
    options = format_options(settings.get(command, {}))
    with mock.patch.multiple("ganbound.workflows.demo", **TINY_DEMO_CONSTANTS):
        invocation = run_cli(command, *arguments, *options, "--out", output_directory, "--json")
    assert invocation.exit_code == 0, invocation.stderr
    stored_result = json.loads((output_directory / "result.json").read_bytes())
    assert stored_result.items() <= json.loads(invocation.stdout).items()


def test_quiet_option_prints_nothing_on_success(images, tmp_path):
    invocation = run_cli("compare", images.target, images.truth, "--out", tmp_path, "-q")
    assert (invocation.exit_code, invocation.output) == (0, "")


def test_cli_exits_with_status_2_on_bad_input(images, tmp_path):
    invocation = run_cli("compare", images.target, tmp_path / "missing", "--out", tmp_path / "out")
    assert (invocation.exit_code, invocation.stdout) == (2, "")
    assert "missing" in invocation.stderr
