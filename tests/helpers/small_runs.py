"""The cheapest complete runs, for tests that must start many."""

import ganbound
from ganbound.images.shapes import draw_pairs
from helpers.settings import TINY_TRAINING

SOURCE_IMAGES, TRUE_OUTPUTS = draw_pairs(8, seed=1)
TARGET_IMAGES = draw_pairs(8, seed=2)[1]
# On these images, an epoch has 2 steps.
ONE_EPOCH = TINY_TRAINING | {"epochs": 1, "checkpoints": 1}


def train_small_run(out, image_sets=(SOURCE_IMAGES, TARGET_IMAGES), **settings):
    """Train with `ONE_EPOCH`, which `settings` override."""
    return ganbound.train(*image_sets, out=out, **ONE_EPOCH | settings)
