import numpy as np
from helpers.images import COLOR_TABLE_ERROR

from ganbound.images.shapes import draw_pairs


def quantize_colors(images):
    """Return the index of each pixel's bin in an 8 × 8 × 8 color histogram."""
    return (images.reshape(-1, 3) // 32).astype(int) @ [64, 8, 1]


def test_draw_pairs_task_is_not_solvable_by_color_lookup_table():
    train_inputs, train_outputs = draw_pairs(400, 0)
    test_inputs, test_outputs = draw_pairs(100, 1)
    train_bins, train_colors = quantize_colors(train_inputs), train_outputs.reshape(-1, 3)
    lookup_table = np.tile(np.median(train_colors, 0), (512, 1))
    for bin_index in np.unique(train_bins):
        lookup_table[bin_index] = np.median(train_colors[train_bins == bin_index], 0)
    predictions = lookup_table[quantize_colors(test_inputs)]
    assert abs(predictions - test_outputs.reshape(-1, 3)).mean() / 255 > COLOR_TABLE_ERROR
