"""Settings for the working resolution, TIFF pages and MRI normalization."""

from typing import Literal

from pydantic import Field

from ganbound.options import Options


class ImageSettings(Options):
    size: int = Field(
        64,
        ge=16,
        le=1024,
        description="Side of the networks' input, in pixels. By default the target images' own, up "
        "to 512; for a GAN, 64, or 128 on CUDA.",
    )
    fit: Literal["scale", "crop"] = Field(
        "scale",
        description="Scale each image's shorter side to the size, or crop at full resolution.",
    )
    mri: Literal["auto", "source", "target", "both", "neither"] = Field(
        "auto", description="The sets that are MRI, which is normalized per volume."
    )
    pages: Literal["slices", "channels"] = Field(
        "slices", description="What the pages of a TIFF file without a channel axis are."
    )

    def is_mri(self, role: str) -> bool | None:
        """Return whether the "source" or "target" set is MRI, or None to detect it from files."""
        return None if self.mri == "auto" else self.mri in (role, "both")

    def get_working_shape(self, height: int, width: int) -> tuple[int, int]:
        """Return the (height, width) at which the networks process an image of the given shape."""
        scale_factor = self.size / min(height, width)
        if self.fit == "crop":
            scale_factor = max(scale_factor, 1)
        return round(height * scale_factor), round(width * scale_factor)
