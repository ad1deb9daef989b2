"""The reports in a browser."""

import csv
import json
import os
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from helpers.files import write_images
from helpers.models import INPUTS, MODEL_OUTPUTS, TRUE_OUTPUTS, audit_models, to_uint8
from helpers.reports import create_image_result, create_scored_image
from playwright.sync_api import expect, sync_playwright

import ganbound
from ganbound.report.gallery import TILE_SIZE, GalleryBuilder
from ganbound.report.page import write_report
from ganbound.report.viewer import Viewer, ViewerImage
from ganbound.report.viewer_pictures import encode_window
from ganbound.schemas.aggregation import aggregate_groups
from ganbound.schemas.rows import ImageEstimateCurves
from ganbound.version import VERSION

MARKUP_NAME = "=<img src=x onerror=oops()>&100%"
TRUTH_BY_NAME = {f"{index:06}": TRUE_OUTPUTS[index] for index in range(0, len(INPUTS), 2)}
# The outputs differ most for this input.
DISPUTED_INDEX = 4
CHROMIUM_PATH = shutil.which("chromium")
pytestmark = [
    pytest.mark.charts,
    pytest.mark.skipif(CHROMIUM_PATH is None, reason="requires chromium"),
]


@pytest.fixture(scope="module")
def browser():
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM_PATH, chromium_sandbox=not is_root, args=["--disable-quic"]
        )
        yield browser
        browser.close()


@contextmanager
def open_report(browser, directory):
    """Yield the page, and assert that it raised no error and requested no other resource."""
    report_url, errors, requested_urls = (directory / "report.html").as_uri(), [], []
    with browser.new_page(offline=True) as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(report_url)
        yield page
    assert (errors, requested_urls) == ([], [report_url])


@pytest.fixture(scope="module")
def outputs_by_name():
    dim = MODEL_OUTPUTS["dim"].copy()
    dim[DISPUTED_INDEX] *= 0.6
    outputs = {"run/epoch_1": MODEL_OUTPUTS["good"], "run/epoch_2": dim}
    return {k: to_uint8(v) for k, v in (outputs | {MARKUP_NAME: MODEL_OUTPUTS["noisy"]}).items()}


@pytest.fixture(scope="module")
def audit_result(outputs_by_name, tmp_path_factory):
    """Its last candidate is added by a second call, when the others are no longer in memory."""
    out = tmp_path_factory.mktemp("audit")
    *earlier, last = ((name, outputs / 255) for name, outputs in outputs_by_name.items())
    audit_models(dict(earlier), out, truth=TRUTH_BY_NAME)
    return audit_models(dict([last]), out)


@pytest.fixture
def audit_page(browser, audit_result):
    with open_report(browser, audit_result.run) as page:
        wait_for_viewer(page)
        yield page


def wait_for_viewer(page):
    page.wait_for_selector("#viewer-panes[aria-busy=false]")


def press_keys(page, *keys):
    page.focus("#viewer-panes")
    for key in keys:
        page.keyboard.press(key)
    wait_for_viewer(page)


def get_pane_names(page):
    return page.locator("#viewer-panes figure:visible b").all_inner_texts()


def get_pixel_values(page):
    """Return the red value that each pane draws at its centre."""
    return page.eval_on_selector_all(
        "#viewer-panes canvas",
        """canvases => canvases.map(canvas => canvas.getContext("2d")
            .getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data[0])""",
    )


def get_gallery_names(page):
    return page.locator("#gallery tbody b").all_inner_texts()


def get_picture_widths(page):
    return page.eval_on_selector_all("#gallery img", "images => images.map(i => i.naturalWidth)")


@pytest.mark.parametrize("result_fixture", ["train_result", "tune_result"])
def test_run_report_shows_ranking_and_reference_outputs(result_fixture, browser, request):
    result = request.getfixturevalue(result_fixture)
    ranked_names = [c.name for c in sorted(result.candidates, key=lambda c: c.rank)]
    reference_names = [witness.name for witness in result.witnesses]
    with open_report(browser, result.run) as page:
        assert page.locator(".ranking td:nth-child(2)").all_inner_texts() == ranked_names
        states = page.locator(".ranking td:nth-child(3)").all_inner_texts()
        assert (states[0], states.count("tied")) == ("best", len(result.tied_candidates) - 1)
        headers = page.locator("#gallery .columns div").all_inner_texts()
        assert [header.splitlines()[0] for header in headers[3:]] == reference_names
        assert get_picture_widths(page) == [TILE_SIZE * len(headers)] * 16


def test_gallery_sorts_filters_and_escapes_names(browser, train_result, source_images, tmp_path):
    input_directory = write_images(tmp_path / "inputs", source_images)
    (input_directory / "<").mkdir()
    markup_name = "</script><img src=x onerror=oops()>.png"
    (input_directory / "00.png").rename(input_directory / markup_name)
    result = ganbound.score(train_result, input_directory, out=tmp_path / "out", curves=True)

    def assert_sorted(page, field, descending):
        # The page has four significant digits, so closer values may be in either order.
        values = {image.image: float(f"{getattr(image, field):.4g}") for image in result.images}
        actual = [values[name] for name in get_gallery_names(page)]
        assert actual == sorted(values.values(), reverse=descending)

    with open_report(browser, tmp_path / "out") as page:
        flagged_names = get_gallery_names(page)[: len(result.review)]
        assert sorted(flagged_names) == sorted(result.review)
        page.click("[data-key=bound]")
        page.click("[data-key=estimate]")
        assert_sorted(page, "estimate", descending=True)
        assert markup_name in get_gallery_names(page)
        column_count = page.locator("#gallery .columns div").count()
        assert get_picture_widths(page) == [TILE_SIZE * column_count] * 16
        assert page.locator("#gallery svg circle").count() == 16
        page.click("[data-key=mismatch]")
        assert_sorted(page, "mismatch", descending=True)
        page.click("[data-key=mismatch]")
        assert_sorted(page, "mismatch", descending=False)
        page.fill("#filter", "07")
        assert get_gallery_names(page) == ["07.png"]


def test_viewer_zooms_all_panes_to_same_native_pixel(audit_page, outputs_by_name):
    page, images = audit_page, [to_uint8(INPUTS), to_uint8(TRUE_OUTPUTS), *outputs_by_name.values()]
    for checkbox in page.locator("#viewer-layers input").all():
        checkbox.check()
    press_keys(page, *"++++", "ArrowRight", "ArrowRight", "ArrowUp")
    assert page.input_value("#viewer-image") == f"1. {DISPUTED_INDEX:06} (true pair)"
    expect(page.locator("#viewer-status")).to_contain_text("zoom 6400% · pixel at x 26, y 23")
    pixels = [int(image[DISPUTED_INDEX, 23, 26]) for image in images]
    expected = dict(zip(["input", "true output", *outputs_by_name], pixels, strict=True))
    assert dict(zip(get_pane_names(page), get_pixel_values(page), strict=True)) == expected

    page.locator("#viewer-panes canvas").first.hover()
    page.mouse.down()
    box = page.locator("#viewer-panes canvas").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2 + 64, box["y"] + box["height"] / 2)
    page.mouse.up()
    assert sorted(get_pixel_values(page)) == sorted(i[DISPUTED_INDEX, 23, 25] for i in images)
    press_keys(page, "p", "n", "n")
    assert page.input_value("#viewer-image").startswith("2. ")


def test_viewer_compares_best_with_last_epoch(audit_page, outputs_by_name):
    page, names = audit_page, ["run/epoch_1", "run/epoch_2"]
    assert "Choosing the last epoch gives run/epoch_2" in page.inner_text(".summary")
    alternative = page.locator(".alternative[data-name='run/epoch_2']")
    assert alternative.locator("b").all_inner_texts() == ["input", "true output", *names]
    alternative.locator("button").click()
    press_keys(page, "d")
    errors = [abs(outputs_by_name[n] / 255 - to_uint8(TRUE_OUTPUTS) / 255) for n in names]
    assert page.locator("#viewer-panes figcaption .note").all_inner_texts() == [
        f"mean difference {error[DISPUTED_INDEX].mean():#.3g}" for error in errors
    ]
    assert page.inner_text("#viewer .color-scale").split() == ["0", "0.2", "or", "more"]

    press_keys(page, "f")
    expect(page.locator("#viewer-panes figure:visible b")).to_have_text(names[0])
    cycle = []
    for _ in range(3):
        press_keys(page, "Space")
        cycle += get_pane_names(page)
    assert sorted(cycle) == [*names, "true output"]


def test_ranking_sorts_and_fits_narrow_window(audit_page, audit_result):
    page, rows = audit_page, [*audit_result.candidates, *audit_result.baselines]
    names = [row.name for row in sorted(rows, key=lambda row: row.kid)]
    for expected in (names, names[::-1]):
        page.get_by_role("button", name="KID").press("Enter")
        assert page.locator(".ranking td:nth-child(2)").all_inner_texts() == expected
    page.set_viewport_size({"width": 320, "height": 640})
    page.wait_for_function("document.documentElement.scrollWidth <= 320")
    boxes = [i.bounding_box() for i in page.locator(".track .interval, #viewer canvas").all()]
    assert len(boxes) > 4 and all(0 < box["x"] < box["x"] + box["width"] < 320 for box in boxes)


def test_exports_download_with_names_as_text(audit_page, audit_result):
    files = {}
    for link in audit_page.locator("#exports a").all():
        with audit_page.expect_download() as event:
            link.click()
        files[event.value.suggested_filename] = event.value.path().read_bytes()
    assert files.pop("ranking.pdf").startswith(b"%PDF")
    texts = {name: content.decode() for name, content in files.items()}
    assert "=&lt;img src=x onerror=oops()&gt;&amp;100%" in texts["ranking.svg"]
    assert r"oops()\textgreater{}\&100\%" in texts["ranking.tex"]
    rows = [*csv.DictReader(texts["ranking.csv"].splitlines())]
    assert (rows[0]["name"], float(rows[0]["estimate"])) == ("run/epoch_1", audit_result.estimate)
    assert f"'{MARKUP_NAME}" in [row["name"] for row in rows]
    assert f"ganbound {VERSION}" in texts["method.txt"] and "encoder=pixels" in texts["method.txt"]
    assert "1712.07886" in texts["method.txt"] and "1712.07886" in texts["citation.bib"]
    assert json.loads((audit_result.run / "result.json").read_bytes())["version"] == VERSION
    assert str(audit_result.run.parent) not in audit_page.content() + "".join(texts.values())


@pytest.mark.slow
def test_report_of_10000_images_is_small_and_paginated(browser, train_result, tmp_path):
    rng, builder = np.random.default_rng(0), GalleryBuilder()
    noise = rng.random((TILE_SIZE, TILE_SIZE, 3), np.float32)  # Nothing compresses worse.
    for index, values in enumerate(rng.random((10_000, 4)).tolist()):
        fields = dict(zip(("estimate", "bound", "mismatch", "novelty"), values, strict=True))
        row = create_image_result(f"patient-{index // 10}/slice-{index}.png", **fields)
        builder.add_image(create_scored_image(row, noise, reference_names="abcdef"))
    gallery = builder.build_gallery()
    estimates = {image.image: rng.random(24).tolist() for image in gallery.images}
    changes = {
        "images": gallery.images,
        "groups": aggregate_groups(gallery.images),
        "curves": ImageEstimateCurves(candidates=[*map(str, range(24))], estimates=estimates),
    }
    image = ViewerImage(name="a", disagreement=0, shape=(96, 96), window=(0, 0, 96, 96))
    image.input = encode_window(noise, image)
    keys = {candidate.name: candidate.name for candidate in train_result.candidates}
    image.outputs = dict.fromkeys(keys, image.input)
    # The gallery leaves no room for all of it.
    viewer = Viewer(images=[image] * (10_000_000 // image.count_bytes()), keys_by_name=keys)
    write_report(tmp_path, train_result.model_copy(update=changes), gallery, viewer=viewer)
    assert (tmp_path / "report.html").stat().st_size < 20_000_000
    with open_report(browser, tmp_path) as page:
        assert page.inner_text("#page-range") == "1–20 of 10000"
        assert 0 < page.locator("#viewer-image option").count() < len(viewer.images)
        for field in ("estimate", "mismatch"):
            worst_name = max(gallery.images, key=lambda image: getattr(image, field)).image
            assert worst_name in get_gallery_names(page)[:3]
            assert page.locator("#gallery img").count() == 20
            page.click("[data-key=mismatch]")
        page.click("#next")
        assert page.inner_text("#page-range") == "21–40 of 10000"
        assert page.locator("*").count() < 5000
