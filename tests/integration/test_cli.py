"""What the command line passes to each command, and what it prints."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.files import snapshot_directory, write_images
from helpers.interruption import CallAfterSteps, raise_interrupt
from helpers.settings import TINY_AUDIT, TINY_SEARCH, TINY_TRAINING
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.main import get_command
from typer.testing import CliRunner

import ganbound
from ganbound.cli.app import app
from ganbound.cli.results import print_run
from ganbound.images.shapes import draw_pairs
from ganbound.report.formatting import format_estimate_interval, format_metric
from ganbound.runs.stored_run import read_result
from ganbound.schemas.results import AuditResult, TrainResult
from ganbound.schemas.run_settings import TrainSettings
from ganbound.schemas.search_results import SearchResult
from ganbound.storage.run_directory import RunDirectory

REPOSITORY_ROOT = Path(__file__).parents[2]


def run_cli(*arguments, exit_code=0):
    invocation = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert invocation.exit_code == exit_code, invocation.output
    return invocation


def format_options(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def read_result_json(directory):
    return json.loads((directory / "result.json").read_bytes())


def parse_summary(stdout):
    """Return the values of the last paragraph, by label."""
    lines = stdout.rstrip().rpartition("\n\n")[2].splitlines()
    return dict(re.split(r" {2,}", line, maxsplit=1) for line in lines)


def parse_ranking(stdout):
    """Return the header and the ranked rows of the table, each as a list of cells."""
    lines = re.findall(r"^(?:#|\d+) {2,}.*", stdout, re.MULTILINE)
    return [re.split(r" {2,}", line.strip()) for line in lines]


def test_train_prints_verdict_ranking_and_summary(train_result, image_directories, tmp_path):
    invocation = run_cli(
        "train", *image_directories, "--out", tmp_path, *format_options(TINY_TRAINING)
    )
    assert invocation.stdout.startswith(f"{train_result.status}: ")
    assert "size=16" in invocation.stderr
    header, *rows = parse_ranking(invocation.stdout)
    assert header[:5] == ["#", "checkpoint", "estimate", "90% interval", "bound"]
    assert [row[:4] for row in rows] == [
        [str(c.rank), c.name, format_metric(c.estimate), format_estimate_interval(c)]
        for c in sorted(train_result.candidates, key=lambda candidate: candidate.rank)
    ]
    assert [row[1] for row in rows if row[-1] in ("best", "tied")] == train_result.tied_candidates
    summary = parse_summary(invocation.stdout)
    assert summary["Checkpoint"] == train_result.best
    assert summary["Estimated error"] == (
        f"{train_result.estimate:#.3g} ({255 * train_result.estimate:#.3g} levels)"
    )
    assert summary["Report"] == str(tmp_path / "report.html")


def test_train_without_admissible_checkpoint_exits_with_0(image_directories, tmp_path):
    options = format_options(TINY_TRAINING | {"threshold": 0.001, "epochs": 1, "checkpoints": 1})
    stdout = run_cli("train", *image_directories, "--out", tmp_path, *options).stdout
    assert stdout.startswith("no_admissible_candidate: No checkpoint is fit for use")
    assert [*parse_summary(stdout)] == ["Report"]


def test_train_from_noise_and_generate_print_results(image_directories, tmp_path):
    options = format_options({"method": "dcgan", "size": 16, "width": 4, "threshold": 50})
    run, out = tmp_path / "run", tmp_path / "out"
    stdout = run_cli("train", image_directories[1], "--out", run, "--epochs=1", *options).stdout
    header = parse_ranking(stdout)[0]
    assert header == ["#", "checkpoint", "Fréchet", "discrepancy", "precision", "recall"]
    best = read_result_json(run)["best"]
    assert parse_summary(stdout)["Checkpoint"] == best
    stdout = run_cli("generate", run, "--out", out, "--count=3").stdout
    assert stdout == f"Drew 3 images with {best} into {out}\n"


def test_translate_prints_counts(train_result, image_directories, tmp_path):
    arguments = train_result.run, image_directories[0], "--out", tmp_path
    stdout = run_cli("translate", *arguments, "--max-error=0.0001").stdout
    assert stdout.startswith(f"Translated 16 of 16 images with {train_result.best} into")
    assert "16 are doubtful" in stdout
    assert len(list((tmp_path / "doubtful").glob("*.png"))) == 16


def test_tune_parses_range_and_choice_options(image_directories, tmp_path):
    options = ["--space", "lr=1e-4..3e-3", "--space", "batch-size=2, 4", "--resource=3"]
    options += format_options(TINY_SEARCH)
    stdout = run_cli("tune", *image_directories, "--out", tmp_path, *options).stdout
    result = read_result_json(tmp_path)
    settings = {trial["name"]: trial["settings"] for trial in result["trials"]}
    best_settings = "batch_size={batch_size}, lr={lr}".format(**settings[result["best"]])
    assert parse_summary(stdout)["Settings"] == best_settings
    sampled = [values for name, values in settings.items() if name != "default"]
    assert {values["batch_size"] for values in sampled} == {2, 4}
    assert len({values["lr"] for values in sampled if 1e-4 <= values["lr"] <= 3e-3}) == len(sampled)


def test_select_accepts_data_root_and_method_space(image_directories, tmp_path):
    options = ["--space", "method=discogan,distancegan", *format_options(TINY_SEARCH)]
    stdout = run_cli("select", image_directories[0].parent, "--out", tmp_path, *options).stdout
    names = {row[1] for row in parse_ranking(stdout)}
    assert names == {"trial", "method-discogan", "method-distancegan"}


def test_audit_and_score_print_names_verbatim(image_directories, true_outputs, tmp_path):
    good = write_images(tmp_path / "[bold]good", true_outputs)
    flat = write_images(tmp_path / "flat", 0 * true_outputs)
    run, source = tmp_path / "run", image_directories[0]
    options = format_options(TINY_AUDIT)
    stdout = run_cli("audit", source.parent, flat, good, "--out", run, *options).stdout
    states = [(row[1], row[-1]) for row in parse_ranking(stdout)[1:]]
    assert states == [("[bold]good", "best"), ("flat", "constant")]
    assert re.search(r"unchanged input .* baseline", stdout)
    assert "flat is constant" in stdout
    assert parse_summary(stdout)["Candidate"] == "[bold]good"

    arguments = "score", run, source, "--out", tmp_path / "scores"
    assert "--outputs" in run_cli(*arguments, exit_code=2).stderr
    stdout = run_cli(*arguments, "--outputs", good).stdout
    estimate = read_result_json(tmp_path / "scores")["estimate"]
    assert parse_summary(stdout)["Estimated error"].startswith(format_metric(estimate))
    assert len(list((tmp_path / "scores" / "heatmaps").iterdir())) == 16


def test_validate_prints_calibration_that_score_applies(train_result, tmp_path):
    inputs, truth = map(write_images, (tmp_path / "a", tmp_path / "b"), draw_pairs(24, seed=5))
    run, calibration = train_result.run, tmp_path / "calibration"
    stdout = run_cli("validate", run, inputs, truth, "--out", calibration, "--coverage=0.8").stdout
    for text in ("is a bound at 80%", "over 24 images", "Pearson r", "regret", "95% interval"):
        assert text in stdout
    true_error = read_result_json(calibration)["true_error"]
    assert parse_summary(stdout)["True error"].startswith(format_metric(true_error))
    invocation = run_cli(
        "score", run, inputs, "--out", tmp_path / "s", "--calibration", calibration
    )
    assert "calibrated on 24 true pairs" in invocation.stdout


def test_compare_prints_defect_and_metrics(image_directories, tmp_path):
    source, target = image_directories
    stdout = run_cli("compare", target, source, "--out", tmp_path).stdout
    assert "drops modes" in stdout.splitlines()[0]
    metrics = read_result_json(tmp_path)["features"]["pixels"]
    recalls = [format_metric(row["recall"]) for row in (metrics, metrics["real_halves"])]
    assert ["recall", *recalls] in [line.split() for line in stdout.splitlines()]


@pytest.mark.parametrize(("count", "row_count"), [(12, 12), (23, 20)])
def test_print_run_lists_or_counts_every_audited_candidate(
    count, row_count, train_result, tmp_path, capsys
):
    best = train_result.candidate(train_result.best)
    others = [best.replace_fields(name=f"model-{rank}", rank=rank) for rank in range(2, count + 1)]
    fields = {"command": "audit", "candidates": [best, *others]}
    print_run(train_result.model_copy(update=fields), tmp_path)
    stdout = capsys.readouterr().out
    assert len(parse_ranking(stdout)) == 1 + row_count
    assert (f"has the other {count - row_count}." in stdout) == (count > row_count)


@pytest.mark.parametrize(
    ("name", "result_type"),
    [
        ("run", TrainResult),
        ("train-paper", TrainResult),
        ("noise", TrainResult),
        ("audit", AuditResult),
        ("select", SearchResult),
        ("tune", SearchResult),
    ],
)
def test_print_run_accepts_format_1_result(name, result_type, tmp_path, capsys):
    run = shutil.copytree(REPOSITORY_ROOT / "tests" / "data" / "format-1" / name, tmp_path / name)
    print_run(read_result(RunDirectory(run), result_type), run)
    stored, stdout = read_result_json(run), capsys.readouterr().out
    assert stdout.startswith(stored["status"])
    assert stored["explanation"] in stdout
    header, first_row, *_ = parse_ranking(stdout)
    assert "90% interval" not in header
    assert (first_row[1], first_row[-1]) == (stored["best"], "best")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train missing B --out run", "missing does not exist"),
        ("train empty B --out run", "contains no images"),
        ("train few B --out run", "Too few images in few: 3 can be read"),
        ("train A --out run", "TARGET is missing"),
        ("train A A --out run", "SOURCE and TARGET are both"),
        ("train A B --out few", "is not empty"),
        ("train A B --out A/run", "is inside the input directory"),
        ("train A B --out typo.toml", "is a file"),
        ("train A B --out typo.toml/run", "typo.toml is a file"),
        ("train A B --out run --config typo.toml", "setting 'minuts'. Did you mean 'minutes'?"),
        ("train A B --out run --config broken.toml", "line 2"),
        ("train A B --out run --config absent.toml", "Cannot read absent.toml"),
        ("train A B --out run --size 3", "Invalid setting size=3"),
        ("train A B --out run --minutes nan", "Invalid setting minutes=nan"),
        ("train A B --out run --method pix2pix", "discogan"),
        ("train A B --out run --distance self", "has no setting distance"),
        ("train A B --out run --preset paper --size 16", "expected 32 or more"),
        ("train A B --out run --device tpu", "not available"),
        ("tune A B --out run --space depth", "as in depth=1,2,4"),
        ("tune A B --out run --space depth=1 --space depth=2", "Name each setting once"),
        ("tune A B --out run --space depth=1,x", "depth='x'"),
    ],
)
def test_invalid_input_names_cause_and_writes_nothing(
    arguments, message, source_images, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    images_by_name = {"A": source_images, "B": source_images, "few": source_images[:3], "empty": []}
    for name, images in images_by_name.items():
        write_images(tmp_path / name, images)
    Path("typo.toml").write_text("minuts = 3")
    Path("broken.toml").write_text("size = 32\nmethod = discogan")
    snapshot = snapshot_directory(tmp_path)
    assert message in run_cli(*arguments.split(), exit_code=2).stderr
    assert snapshot_directory(tmp_path) == snapshot
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("error", "exit_code", "message"),
    [
        (KeyboardInterrupt(), 130, "Interrupted. Repeat the command to resume."),
        (RuntimeError("CUDA out of memory"), 2, "Try a smaller --size"),
        (OSError("No space left on device"), 2, "No space left on device. Check the path"),
    ],
)
def test_expected_error_exits_without_traceback(error, exit_code, message, tmp_path, monkeypatch):
    def raise_error(**_):
        raise error

    monkeypatch.setitem(vars(ganbound), "demo", raise_error)
    assert message in run_cli("demo", "--out", tmp_path, exit_code=exit_code).stderr


def test_quiet_option_prints_status_and_skipped_count(image_directories, source_images, tmp_path):
    (write_images(tmp_path / "inputs", source_images) / "empty.png").touch()
    options = format_options(TINY_TRAINING | {"threshold": 0.001, "epochs": 1, "checkpoints": 1})
    arguments = tmp_path / "inputs", image_directories[1], "--out", tmp_path / "run"
    status_line, skipped_line = run_cli("train", *arguments, "-q", *options).output.splitlines()
    assert status_line.startswith("no_admissible_candidate: ")
    assert skipped_line.startswith("1 images were skipped")


@pytest.mark.parametrize("command", ["translate", "score"])
def test_json_option_prints_only_result(command, train_result, source_images, tmp_path):
    (write_images(tmp_path / "inputs", source_images[:2]) / "\x1b[2J.png").touch()
    arguments = train_result.run, tmp_path / "inputs", "--out", tmp_path / "out"
    invocation = run_cli(command, *arguments, "--json")
    assert json.loads(invocation.stdout) == read_result_json(tmp_path / "out")
    assert "Skipped %1B[2J.png" in invocation.stderr


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("train --help", "minutes"),
        ("train . . --out run --size 3", "Invalid setting size=3"),
        ("audit . . . --out run --lr 0", "Invalid setting lr=0"),
        ("tune nowhere:left . --out run", "nowhere does not exist"),
        ("translate nowhere . --out run", "nowhere does not exist"),
    ],
)
def test_help_and_invalid_arguments_do_not_import_pytorch(arguments, expected_text, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "ganbound", *arguments.split()]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert expected_text in process.stdout + process.stderr
    assert "typer" in process.stderr
    assert "torch" not in process.stderr


def test_shell_completion_suggests_option():
    environment = os.environ | {
        "_GANBOUND_COMPLETE": "complete_bash",
        "COMP_WORDS": "ganbound score --mas",
        "COMP_CWORD": "2",
    }
    stdout = subprocess.check_output([sys.executable, "-m", "ganbound"], env=environment, text=True)
    assert stdout.split() == ["--mask"]


def test_options_override_config_with_bom_and_crlf(tmp_path):
    config = tmp_path / "config.toml"
    config.write_bytes(b'\xef\xbb\xbfsize = 96\r\nseed = 3\r\npreset = "paper"\r\n')
    settings = TrainSettings.from_config(config, {"seed": 4, "size": None})
    assert (settings.size, settings.seed, settings.batch_size) == (96, 4, 64)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (rb"features = 'C:\new\Users'", r"C:\new\Users"),
        (rb'features = "C:\\new" # or "C:\old"', r"C:\new"),
    ],
)
def test_config_preserves_windows_path(line, expected, tmp_path):
    (config := tmp_path / "config.toml").write_bytes(b'method = "dtn"\r\n' + line + b"\r\n")
    assert TrainSettings.from_config(config, {}).features == expected


@pytest.mark.parametrize(
    "line", [rb'features = "C:\Users"', rb'features = "C:\new\test"', b"features = 'caf\xe9'"]
)
def test_config_error_names_line_of_unreadable_path(line, tmp_path):
    (config := tmp_path / "config.toml").write_bytes(b'method = "dtn"\r\n' + line + b"\r\n")
    with pytest.raises(ganbound.InputError, match="Line 2 of"):
        TrainSettings.from_config(config, {})


def parse_help(command):
    """Return the options that `--help` shows, by the title of their group."""
    stdout = CliRunner().invoke(app, [command, "--help"], env={"COLUMNS": "200"}).stdout
    groups = re.findall(r"^╭─ (.*?) ─+╮\n(.*?)^╰", stdout, re.DOTALL | re.MULTILINE)
    return {title: re.findall(r"^│[ *]+(--[\w-]+)", body, re.MULTILINE) for title, body in groups}


@pytest.mark.parametrize("command", get_command(app).commands)
def test_help_shows_each_option_in_one_short_group(command):
    groups = parse_help(command)
    shown = [name for names in groups.values() for name in names]
    parameters = get_command(app).commands[command].params
    expected = [p.opts[0] for p in parameters if p.opts[0].startswith("--") and not p.hidden]
    assert sorted(shown) == sorted([*expected, "--help"])
    assert groups["Options"][0] == "--out"
    assert len(groups["Options"]) <= 8
    assert [*groups][-1] == "General"


@pytest.mark.parametrize(
    ("command", "shown", "omitted"),
    [
        ("audit", "--depth", "--gan-loss --classes --components"),
        ("demo", "--lr", "--gan-loss --classes --components --mri --pages"),
        ("score", "--max-error", "--size"),
    ],
)
def test_help_omits_options_that_do_not_apply(command, shown, omitted):
    options = {name for names in parse_help(command).values() for name in names}
    assert options & {shown, *omitted.split()} == {shown}


def test_help_lists_every_command_from_audit_on():
    names = re.findall(r"^│ ([a-z]+) ", run_cli("--help").stdout, re.MULTILINE)
    assert (names[0], sorted(names)) == ("audit", sorted(get_command(app).commands))


@pytest.mark.parametrize(("width", "has_diagnostics"), [(80, False), (120, True)])
def test_print_run_omits_diagnostics_to_fit_names(
    width, has_diagnostics, train_result, tmp_path, capsys, monkeypatch
):
    monkeypatch.setenv("COLUMNS", str(width))
    name = "horse2zebra_cyclegan/200_net_G_A"
    renamed = train_result.candidate(train_result.best).replace_fields(name=name, rank=2)
    print_run(
        train_result.model_copy(update={"candidates": [*train_result.candidates, renamed]}),
        tmp_path,
    )
    header, *rows = parse_ranking(capsys.readouterr().out)
    assert ("KID" in header) == has_diagnostics
    assert name in [row[1] for row in rows]


def test_tensorboard_receives_curves_during_and_after_training(image_directories, tmp_path):
    def read_curve(tag):
        events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
        return {event.step: event.value for event in events.Scalars(tag)}

    settings = TINY_TRAINING | {"out": tmp_path, "tensorboard": True}
    with pytest.raises(KeyboardInterrupt):
        ganbound.train(*image_directories, progress=CallAfterSteps(10, raise_interrupt), **settings)
    assert [*read_curve("losses/edges")] == [4, 8]
    result = ganbound.train(*image_directories, **settings)
    assert read_curve("estimate") == pytest.approx({c.step: c.estimate for c in result.candidates})
