"""Remake the pictures in docs/, and the quick start's transcript, from the generated sample.

Usage: python tools/update_doc_pictures.py [DIRECTORY]

DIRECTORY keeps the sample and its runs for a later call. Delete its runs/ after a change to the
estimate. The script requires Chromium and the encoder.
"""

import contextlib
import io
import os
import re
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

import cv2
import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright

import ganbound
from ganbound.cli.results import print_run
from ganbound.runs.stored_run import StoredRun

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
RUN_DIRECTORY = Path("runs/epochs")
INPUT_NAME = "000.png"
TERMINAL_WIDTH = 100
SCREEN_SIZE = {"width": 1100, "height": 620}


def read_image(path):
    return np.array(Image.open(path))


def draw_tiles(matplotlib_figure, images_by_title):
    all_axes = matplotlib_figure.subplots(1, len(images_by_title))
    for axes, (title, image) in zip(all_axes, images_by_title.items(), strict=True):
        axes.imshow(image, interpolation="nearest")
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()


def update_transcript(result):
    """Replace the quick start's text block with what the command prints."""
    os.environ["COLUMNS"] = str(TERMINAL_WIDTH)
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        print_run(result, RUN_DIRECTORY)
    lines = [textwrap.fill(line, TERMINAL_WIDTH) for line in stdout.getvalue().splitlines()]
    block = "\n".join(["```text", *lines, "```"])
    path = DOCS_DIRECTORY / "quick-start.md"
    page = re.sub(r"```text\n.*?```", lambda _: block, path.read_text("utf-8"), flags=re.DOTALL)
    path.write_text(page, "utf-8")


def capture_report():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport=SCREEN_SIZE)
        page.goto((RUN_DIRECTORY / "report.html").resolve().as_uri())
        page.locator("section.verdict").screenshot(path=DOCS_DIRECTORY / "report.png")
        browser.close()


def draw_epochs(result):
    candidates = sorted(result.candidates, key=lambda candidate: candidate.step)
    epochs, true_errors = [candidate.step for candidate in candidates], []
    images_by_title = {"input": read_image(Path("testA", INPUT_NAME))}
    for candidate in candidates:
        outputs = ganbound.translate(result, "testA", checkpoint=candidate.name).outputs
        differences = [
            x / 255 - read_image(Path("testA-truth", n)) / 255 for n, x in outputs.items()
        ]
        true_errors.append(np.abs(differences).mean())
        images_by_title[f"epoch {candidate.step}"] = outputs[INPUT_NAME]
    images_by_title["correct"] = read_image(Path("testA-truth", INPUT_NAME))

    matplotlib_figure = Figure((9, 4), layout="constrained")
    chart, tiles = matplotlib_figure.subfigures(2, height_ratios=(2.4, 1))
    axes, best = chart.subplots(), result.candidate(result.best)
    axes.plot(epochs, [c.estimate for c in candidates], "o-", label="estimate")
    axes.plot(epochs, true_errors, "s--", color="black", label="true error")
    axes.axvline(best.step, color="tab:green", linewidth=8, alpha=0.3, label="chosen")
    axes.set(xlabel="epoch", ylabel="mean pixel error", xticks=epochs, ylim=(0, None))
    axes.legend(loc="lower left", ncols=3, frameon=False)
    draw_tiles(tiles, images_by_title)
    matplotlib_figure.savefig(DOCS_DIRECTORY / "epochs.png")


def draw_references(result):
    estimator = StoredRun.from_path(result, "cpu").load_estimator(None, ganbound.Progress())
    image = read_image(Path("testA", INPUT_NAME))
    predictions = estimator.estimator.predict_outputs([torch.tensor(image).permute(2, 0, 1) / 255])
    images_by_title = {"input": image, "model_a": read_image(Path("outputs/model_a", INPUT_NAME))}
    for name, [output] in predictions.outputs.items():
        images_by_title[name] = output.permute(1, 2, 0).clamp(0, 1).numpy()
    images_by_title["correct output"] = read_image(Path("testA-truth", INPUT_NAME))
    matplotlib_figure = Figure((9, 2.1), layout="constrained")
    draw_tiles(matplotlib_figure, images_by_title)
    matplotlib_figure.savefig(DOCS_DIRECTORY / "references.png")


def draw_overlay(result):
    """Plant a spot in one output of model_a, and copy the overlay that `score` writes for it."""
    with tempfile.TemporaryDirectory() as directory:
        outputs, scores = Path(directory, "outputs"), Path(directory, "scores")
        shutil.copytree("outputs/model_a", outputs)
        image = cv2.circle(read_image(outputs / INPUT_NAME), (34, 12), 3, (70, 60, 60), -1)
        Image.fromarray(image).save(outputs / INPUT_NAME)
        ganbound.score(result, "testA", outputs=outputs, out=scores)
        shutil.copyfile(scores / "overlays" / INPUT_NAME, DOCS_DIRECTORY / "overlay.png")


def update_pictures(sample_directory):
    if not sample_directory.exists():
        sys.path.append(str(REPOSITORY_ROOT / "examples"))
        from create_sample import create_sample

        create_sample(sample_directory)
    with contextlib.chdir(sample_directory):
        result = ganbound.audit(
            *("trainA", "trainB", "checkpoints/my_cyclegan"),
            inputs="testA",
            # Named, so that a failed download is an error.
            encoder="dinov2-small",
            out=RUN_DIRECTORY,
        )
        update_transcript(result)
        capture_report()
        draw_epochs(result)
        draw_references(result)
        draw_overlay(result)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        update_pictures(Path(sys.argv[1] if sys.argv[1:] else f"{temporary_directory}/sample"))
