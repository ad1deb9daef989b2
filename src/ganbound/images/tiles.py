"""One tile of files that contain a grid of images, such as input, output and reconstruction."""

import re
from typing import NamedTuple, Self

from ganbound.errors import InputError
from ganbound.formats.pixels import Pixels, UnreadableImageError

TILE_PATTERN = re.compile(
    r"left|right|(?P<number>\d{1,4})of(?P<columns>\d{1,4})(x(?P<rows>\d{1,4}))?"
    r"(\+(?P<padding>\d{1,4}))?"
)


class Tile(NamedTuple):
    # From 1, row by row.
    number: int
    column_count: int
    row_count: int = 1
    # Pixels around and between the tiles, as torchvision's `make_grid` leaves.
    padding: int = 0
    # For `left` and `right`, which omit the middle column of an odd width.
    allows_remainder: bool = False

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse `left`, `right` or `NofCOLUMNS[xROWS][+PADDING]`, which match TILE_PATTERN."""
        match = TILE_PATTERN.fullmatch(text)
        assert match
        if not match["number"]:
            return cls(1 if text == "left" else 2, 2, allows_remainder=True)
        tile = cls(int(match["number"]), int(match["columns"]), int(match["rows"] or 1))
        if not 1 <= tile.number <= tile.column_count * tile.row_count:
            raise InputError(
                f"The layout :{text} has no panel {tile.number}; expected 1 to "
                f"{tile.column_count * tile.row_count}."
            )
        return tile._replace(padding=int(match["padding"] or 0))

    def crop_pixels(self, pixels: Pixels) -> Pixels:
        """Return this tile of `pixels` (H, W, C). Raises UnreadableImageError if they misfit."""
        row, column = divmod(self.number - 1, self.column_count)
        height, width = pixels.shape[:2]
        slices = []
        for index, count, length in (
            (row, self.row_count, height),
            (column, self.column_count, width),
        ):
            step, remainder = divmod(length - self.padding, count)
            if remainder and not self.allows_remainder:
                raise UnreadableImageError(
                    f"{width}x{height} px do not divide into {self.column_count} columns and "
                    f"{self.row_count} rows with a padding of {self.padding} px"
                )
            start = index * (step + remainder)
            slices.append(slice(start + self.padding, start + step))
        return pixels[*slices]
