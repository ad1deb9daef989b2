"""Image sets for tests."""

import numpy as np

from ganbound.images.image_set import ImageSet
from ganbound.images.settings import ImageSettings
from ganbound.images.sources import open_source
from ganbound.progress import Progress

# On the demo task, a color lookup table fitted to true pairs has a mean absolute error above this
# value, and a trained translator has one below it.
COLOR_TABLE_ERROR = 0.12


def create_image_set(images, size=16, fit="scale", **options):
    """Return an `ImageSet` of `images`, which the caller closes. `options` go to `ImageSet`."""
    settings = ImageSettings(size=size, fit=fit)
    return ImageSet(open_source(images, "source"), settings, Progress(), **options)


def get_all_views(image_set):
    """Return one crop of each image (N, C, size, size) in 0..1, at reproducible positions."""
    return image_set.sample_crops(range(len(image_set)), np.random.default_rng(0))
