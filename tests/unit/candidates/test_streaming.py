import numpy as np
import torch
from helpers.candidates import RGB_DOMAIN, SOURCE_IMAGES, TRUE_OUTPUTS

from ganbound.candidates.streaming import translate_images
from ganbound.candidates.translations import (
    NO_OUTPUT,
    OUTPUT_NOT_FINITE,
    StoredOutputs,
    TiledNetwork,
)
from ganbound.images.reader import ImageReader
from ganbound.images.settings import ImageSettings
from ganbound.images.sources import open_source
from ganbound.progress import Progress


def test_translate_images_yields_outputs_and_companions_in_order():
    outputs = StoredOutputs(open_source(TRUE_OUTPUTS[:15], "output"), RGB_DOMAIN)
    reader = ImageReader(open_source(SOURCE_IMAGES, "input"), Progress())
    images = [*translate_images(outputs, RGB_DOMAIN, reader, "", list, lambda name, _: int(name))]
    assert [(image.index, image.companion) for image in images] == [(i, i) for i in range(15)]
    np.testing.assert_allclose([x.output for x in images], TRUE_OUTPUTS[:15] / 255, atol=1e-6)
    assert reader.file_counts.skipped_files == {"000015": NO_OUTPUT}


def test_translate_images_skips_only_non_finite_network_outputs():
    def invert_or_fail(batch):
        return torch.where(batch.sum((1, 2, 3), keepdim=True) > 0, 1 - batch, torch.nan)

    pixels = SOURCE_IMAGES[:3].copy()
    pixels[1] = 0
    domains = RGB_DOMAIN, RGB_DOMAIN
    network = TiledNetwork(invert_or_fail, ImageSettings(size=32), domains, domains)
    reader = ImageReader(open_source(list(pixels), "input"), Progress())
    images = [*translate_images(network, RGB_DOMAIN, reader, "", list)]
    np.testing.assert_allclose([x.output for x in images], 1 - pixels[[0, 2]] / 255, atol=1e-6)
    assert reader.file_counts.skipped_files == {"000001": OUTPUT_NOT_FINITE}
