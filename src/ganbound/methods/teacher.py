"""What the method `transport` learns from. It is computed once for a run, from its two sets."""

from typing import NamedTuple

from torch import Tensor


class RestorationTeacher(NamedTuple):
    # The buffers of `ToneMap`. The second table is for inverted tones.
    exposure: Tensor
    tone_tables: Tensor
    # The tone-mapped source set's power over the target set's, for `degrade_crops`.
    power_ratios: Tensor


class RedrawingTeacher(NamedTuple):
    """A layout (palette, rows, columns) holds each colour's probability, from 0 to 255."""

    palette: Tensor
    thumbnail_size: Tensor
    # Each row is the index of an image, and the top, left, height and width of a window in it.
    source_windows: Tensor
    target_windows: Tensor
    # For each window, the colours of the target cells that its cells were matched to. A target
    # window is matched to other images, so that its layout errs as a source window's does.
    source_layouts: Tensor
    target_layouts: Tensor
    # A linear classifier from a source cell's colour to its layout, from which training starts.
    color_weights: Tensor
    color_biases: Tensor
    # `compute_mean_gradients` of each target window.
    target_gradients: Tensor
    # The source and the target set's factors for their local energy.
    energy_scales: Tensor
