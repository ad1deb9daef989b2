"""The manual's examples, run unchanged on a generated low-light task, and its links.

Audits use default settings, except for the pixel encoder. Commands that train get tiny networks,
and a threshold that accepts them.
"""

import argparse
import json
import re
import shlex
import shutil
import tomllib
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, get_args

import create_sample
import numpy as np
import pytest
import torch
from helpers.models import (
    INPUTS,
    MODEL_OUTPUTS,
    SOURCE,
    TARGET,
    TRUE_OUTPUTS,
    create_brightening_model,
    darken_images,
    draw_photos,
    to_uint8,
)
from helpers.saving import save_nifti
from helpers.settings import TINY_SEARCH
from typer.main import get_command
from typer.testing import CliRunner

from ganbound.cli.app import app
from ganbound.images.conversion import to_tensor
from ganbound.nets.cyclegan import Architecture, ResnetGenerator
from ganbound.options import Options
from ganbound.schemas.codes import STATUS_BY_REASON, Defect, FlagReason, Flaw, Status
from ganbound.schemas.comparison_results import CompareResult
from ganbound.schemas.results import (
    AuditResult,
    GenerateResult,
    ScoreResult,
    TrainResult,
    TranslateResult,
)
from ganbound.schemas.rows import CandidateResult, ImageResult
from ganbound.schemas.run_settings import AuditSettings, RunSettings
from ganbound.schemas.search_results import SearchResult
from ganbound.schemas.search_settings import SearchSettings, TuneSettings
from ganbound.schemas.validation_results import ValidateResult

REPOSITORY_ROOT = Path(__file__).parents[2]
PAGES = {
    path.name: path
    for path in sorted([*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")])
}
CODE_BLOCK_PATTERN = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# The first line of a block that quotes a file, which another test runs.
EXCERPT_PATTERN = re.compile(r"# From (examples/\S+)\n")
# Commands with these arguments are only parsed. `--watch` runs until Ctrl-C.
PARSE_ONLY_MARKERS = ["--watch"]
if not (HAS_ONNX := find_spec("onnxruntime") is not None):
    PARSE_ONLY_MARKERS.append(".onnx")

# The smallest counts that training, a status for `score --outputs` and a calibration accept.
SET_SIZE, INPUT_COUNT, PAIR_COUNT = 8, 8, 20
GENERATOR_STEP_COUNT = 300
TRAINING_OVERRIDES = TINY_SEARCH | {"minutes": None, "checkpoints": 2, "resource": 3}


class ExpectedResult(NamedTuple):
    """The content of one output directory."""

    # A regular expression for `best`, or None if nothing is selected.
    best: str | None
    # By glob pattern, the number of matching files.
    file_counts: dict[str, int]
    status: str = "ok"


# Tiny networks hardly change, and a tie goes to the later checkpoint.
LAST_CHECKPOINT, ANY_CHECKPOINT = "step-0000004", r"step-\d{7}"
REPORT_FILES = {"report.html": 1, "candidates.csv": 1, "images.csv": 1}
TRAIN_FILES = REPORT_FILES | {"checkpoints/*": 2, "witnesses/*": 2, "estimator.safetensors": 1}
SEARCH_FILES = REPORT_FILES | {"trials.csv": 1, "best.toml": 1}
SCORE_FILES = REPORT_FILES | {"heatmaps/*.png": INPUT_COUNT}
TRAINED_RUN = ExpectedResult(LAST_CHECKPOINT, TRAIN_FILES)
BEST_EPOCH = "my_cyclegan/200_net_G_A"
EPOCH_SCORES = ExpectedResult(BEST_EPOCH, SCORE_FILES)
MODEL_SCORES = ExpectedResult("model_a", SCORE_FILES)
# By page, every directory that its examples write.
EXPECTED_RESULTS = {
    "README.md": {"runs/epochs": EPOCH_SCORES},
    "quick-start.md": {
        "runs/epochs": EPOCH_SCORES,
        "translated": ExpectedResult(BEST_EPOCH, {"*.png": INPUT_COUNT}),
    },
    "results.md": {"runs/epochs": EPOCH_SCORES},
    "evaluating.md": {
        # In each, both alternatives are close to the true outputs.
        "runs/models": ExpectedResult(f"model_a|{BEST_EPOCH}", SCORE_FILES),
        "runs/mine": ExpectedResult("mine|theirs", SCORE_FILES),
        "compared": ExpectedResult(None, {"report.html": 1}),
    },
    "scoring.md": {
        "runs/epochs": EPOCH_SCORES,
        "review": ExpectedResult(BEST_EPOCH, SCORE_FILES | {"review.csv": 1, "overlays/*.png": 1}),
        "scores": MODEL_SCORES,
        "filtered": ExpectedResult(BEST_EPOCH, {"**/*.png": INPUT_COUNT, "doubtful.csv": 1}),
    },
    "true-pairs.md": {
        "runs/labeled": ExpectedResult("model_a", SCORE_FILES | {"true-pairs/*.safetensors": 3}),
        "runs/epochs": EPOCH_SCORES,
        "checked": ExpectedResult(BEST_EPOCH, REPORT_FILES | {"calibration.json": 1}),
        "calibrated": EPOCH_SCORES,
    },
    "training.md": {
        "runs/trained": TRAINED_RUN,
        "day-images": ExpectedResult(LAST_CHECKPOINT, {"*.png": INPUT_COUNT}),
        "runs/methods": ExpectedResult(
            "method-(transport|backgan)", SEARCH_FILES | {"checkpoints/*": 2}
        ),
        "runs/tuned": ExpectedResult(r"default|trial-\d{3}", SEARCH_FILES),
        "runs/final": TRAINED_RUN,
        # An untrained generator does not cover the real images.
        "runs/noise": ExpectedResult(ANY_CHECKPOINT, {"report.html": 1}, "ambiguous"),
        "drawn": ExpectedResult(ANY_CHECKPOINT, {"*.png": 100}, "ambiguous"),
    },
    "data.md": {
        "runs/panels": MODEL_SCORES,
        "runs/ct": ExpectedResult(ANY_CHECKPOINT, TRAIN_FILES),
        "synthetic-ct": ExpectedResult(ANY_CHECKPOINT, {"scan.nii.gz": 1}),
        "checked-ct": ExpectedResult(ANY_CHECKPOINT, REPORT_FILES),
    },
    "how-it-works.md": {"runs/evidence": MODEL_SCORES},
    "reference.md": {},
}
# By page, the files that its examples write outside those directories.
EXPECTED_LOOSE_FILES = {"training.md": {"translator.onnx"} if HAS_ONNX else set()}
# The sample lacks these.
VOLUME_DIRECTORIES = "mr", "ct", "new-mr", "held-out"


def read_page(page_name):
    return PAGES[page_name].read_text(encoding="utf-8")


def list_examples(page_name):
    """Return (language, code) for each `ganbound` command, Python block and search space."""
    examples = []
    for language, code in CODE_BLOCK_PATTERN.findall(read_page(page_name)):
        if EXCERPT_PATTERN.match(code):
            continue
        if language == "sh":
            examples += [(language, line) for line in re.findall(r"^ganbound .*", code, re.M)]
        elif language == "python" or code.startswith("[space]"):
            examples.append((language, code))
    return examples


def list_anchors(path):
    """Return the anchors that GitHub derives from the headings of the Markdown file `path`."""
    prose = CODE_BLOCK_PATTERN.sub("", path.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def run_command(command_line):
    _, command, *arguments = shlex.split(command_line, comments=True)
    if any(marker in command_line for marker in PARSE_ONLY_MARKERS):
        get_command(app).commands[command].make_context(command, arguments)
        return
    invocation = CliRunner().invoke(app, [command, *arguments], catch_exceptions=False)
    assert invocation.exit_code == 0, (command_line, invocation.stderr)


def run_examples(page_name):
    """Return the variables that the page's Python blocks define."""
    namespace = {}
    for language, code in list_examples(page_name):
        if language == "python":
            exec(code, namespace)
        elif language == "toml":
            assert TuneSettings(**tomllib.loads(code)).space.keys() == {"method", "lr"}
        else:
            run_command(code)
    return namespace


def list_output_paths():
    """Return the working directory's result directories, and its own files."""
    directories = {path.parent.as_posix() for path in Path().rglob("result.json")}
    return directories | {path.name for path in Path().iterdir() if path.is_file()}


def write_cyclegan_run(directory):
    """Write an untrained generator as epoch 5, and one fitted to true pairs as epoch 200."""
    directory.mkdir(parents=True)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        generator = ResnetGenerator(Architecture(1, 1, 8, 1, "instance"))
    torch.save(generator.state_dict(), directory / "5_net_G_A.pth")
    optimizer = torch.optim.Adam(generator.parameters(), betas=(0.9, 0.99))
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, GENERATOR_STEP_COUNT)
    for step in range(GENERATOR_STEP_COUNT):
        inputs = to_tensor(SOURCE[None, step % SET_SIZE])
        optimizer.zero_grad()
        (generator(inputs) - create_brightening_model()(inputs)).abs().mean().backward()
        optimizer.step()
        scheduler.step()
    torch.save(generator.state_dict(), directory / "200_net_G_A.pth")


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """The paths of the manual's sample, with fewer images and a better generator, and volumes."""
    root = tmp_path_factory.mktemp("manual")
    source, target = SOURCE[:SET_SIZE], TARGET[:SET_SIZE]
    truth = draw_photos(PAIR_COUNT, seed=5)
    images_by_directories = {
        ("trainA",): source,
        ("trainB",): target,
        ("testA", "new-images"): INPUTS[:INPUT_COUNT],
        ("testA-truth",): TRUE_OUTPUTS[:INPUT_COUNT],
        ("outputs/model_a",): MODEL_OUTPUTS["good"][:INPUT_COUNT],
        ("outputs/model_b",): MODEL_OUTPUTS["dark"][:INPUT_COUNT],
        ("outputs/model_c",): MODEL_OUTPUTS["noisy"][:INPUT_COUNT],
        ("paired",): np.concatenate([darken_images(truth), truth], 2),
    }
    for directories, images in images_by_directories.items():
        for directory in directories:
            create_sample.write_images(root / directory, images[..., 0])
    slices_by_directories = {
        ("mr", "new-mr", "held-out/mr"): to_uint8(INPUTS) * np.uint16(8),
        ("ct",): to_uint8(target) * np.int16(8) - 1200,
        ("held-out/ct",): to_uint8(TRUE_OUTPUTS) * np.int16(8) - 1200,
        ("held-out/body",): to_uint8(TRUE_OUTPUTS) // 128,
    }
    for directories, slices in slices_by_directories.items():
        for directory in directories:
            save_nifti(root / directory / "scan.nii.gz", slices[:SET_SIZE])
    write_cyclegan_run(root / "checkpoints/my_cyclegan")
    return root


@pytest.fixture(scope="module", autouse=True)
def _override_settings():
    from_config = Options.from_config.__func__

    def load_overridden_settings(cls, config, overrides, **defaults):
        if cls is AuditSettings:
            overrides = overrides | {"encoder": "pixels"}
        elif issubclass(cls, RunSettings):
            overrides = overrides | {
                name: value
                for name, value in TRAINING_OVERRIDES.items()
                if name in cls.model_fields and not (name == "method" and overrides.get(name))
            }
            if overrides.get("method") in ("dcgan", "adagan"):
                overrides |= {"encoder": None, "batch_size": 4}
            if issubclass(cls, SearchSettings) and not overrides.get("space"):
                overrides["space"] = {"depth": [1, 2]}
        return from_config(cls, config, overrides, **defaults)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Options, "from_config", classmethod(load_overridden_settings))
        yield


@pytest.mark.parametrize("page_name", [name for name in PAGES if list_examples(name)])
def test_examples_write_expected_results(page_name, data_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(data_directory, tmp_path / "manual"))

    variables = run_examples(page_name)

    expected_results = EXPECTED_RESULTS[page_name]
    expected_paths = {*expected_results, *EXPECTED_LOOSE_FILES.get(page_name, ())}
    assert list_output_paths() == expected_paths
    for name, expected in expected_results.items():
        result = json.loads(Path(name, "result.json").read_text(encoding="utf-8"))
        best = result["best"]
        if best and expected.best and re.fullmatch(expected.best, best):
            best = expected.best
        file_counts = {glob: len([*Path(name).glob(glob)]) for glob in expected.file_counts}
        assert ExpectedResult(best, file_counts, result["status"]) == expected, name
    if page_name == "scoring.md":
        # Each stand-in epoch is closer to the true outputs than the one before.
        first, second, third = variables["history"]
        assert 1 > first > second > third > 0


def test_sample_has_the_paths_that_examples_read(data_directory, tmp_path):
    def list_directories(root):
        paths = (path.relative_to(root) for path in root.rglob("*/"))
        return {path for path in paths if path.parts[0] not in VOLUME_DIRECTORIES}

    with torch.random.fork_rng(devices=[]):
        create_sample.create_sample(tmp_path, 2, create_sample.CHECKPOINT_INTERVAL)

    assert list_directories(tmp_path) == list_directories(data_directory)
    assert len([*tmp_path.glob("paired/*.png")]) >= PAIR_COUNT
    assert [path.name for path in tmp_path.glob("checkpoints/*/*")] == ["3_net_G_A.pth"]


def test_excerpts_quote_their_files():
    blocks = [code for name in PAGES for _, code in CODE_BLOCK_PATTERN.findall(read_page(name))]
    excerpts = [match for code in blocks if (match := EXCERPT_PATTERN.match(code))]
    assert excerpts
    for excerpt in excerpts:
        source = (REPOSITORY_ROOT / excerpt[1]).read_text(encoding="utf-8")
        quoted_lines = {line.strip() for line in excerpt.string.splitlines()[1:]}
        assert quoted_lines <= {line.strip() for line in source.splitlines()}, excerpt[1]


def test_reference_equals_generated_text():
    # Importing Lightning takes seconds, which only the process that runs this test should pay.
    from tools.generate_reference import render_reference

    page = read_page("reference.md")
    assert render_reference(page) == page, "Run: python tools/generate_reference.py"


def test_reference_names_every_stored_key():
    result_types = AuditResult, TrainResult, SearchResult, ScoreResult, ValidateResult
    result_types += CompareResult, TranslateResult, GenerateResult, CandidateResult, ImageResult
    keys = {k for cls in result_types for k, field in cls.model_fields.items() if not field.exclude}
    assert {key for key in keys if f"`{key}`" not in read_page("reference.md")} == set()


def test_manual_explains_every_code():
    text = read_page("results.md") + read_page("scoring.md")
    codes = [code for codes in (Status, Flaw, Defect, FlagReason) for code in get_args(codes)]
    codes += [reason for reason, status in STATUS_BY_REASON.items() if status != "ok"]
    assert [code for code in codes if f"| `{code}` |" not in text] == []


def test_benchmark_commands_parse():
    text = "".join(map(read_page, PAGES))
    parser = argparse.ArgumentParser(exit_on_error=False)
    suite_parsers = parser.add_subparsers(required=True)
    for suite in ("accuracy", "speed", "paper"):
        command_parsers = suite_parsers.add_parser(suite).add_subparsers(required=True)
        import_module(f"benchmarks.{suite}.cli").add_commands(command_parsers)
    command_lines = re.findall(r"^python -m benchmarks (.*)", text, re.MULTILINE)
    assert command_lines
    for command_line in command_lines:
        parser.parse_args(shlex.split(command_line, comments=True))


@pytest.mark.parametrize("page_name", PAGES)
def test_relative_links_resolve(page_name):
    page, broken_links = PAGES[page_name], []
    prose = CODE_BLOCK_PATTERN.sub("", read_page(page_name))
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", prose):
        relative_path, _, anchor = link.partition("#")
        path = page.parent / relative_path if relative_path else page
        if not path.exists() or (anchor and anchor not in list_anchors(path)):
            broken_links.append(link)
    assert broken_links == []
