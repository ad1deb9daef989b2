"""The colours of heat maps and difference images, for their scales and for `viewer.js`."""

from functools import cache

import numpy as np
from matplotlib import colormaps


@cache
def list_heat_colors() -> list[list[int]]:
    """Return 256 RGB colours, for the values from 0 to 1."""
    return colormaps["inferno"](np.arange(256), bytes=True)[:, :3].tolist()


def format_heat_gradient() -> str:
    """Return the colours as a CSS image."""
    stops = ("#{:02x}{:02x}{:02x}".format(*color) for color in list_heat_colors()[::15])
    return f"linear-gradient(to right, {', '.join(stops)})"
