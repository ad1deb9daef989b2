"""The networks that draw an image anew, as a distribution over a palette of target colours."""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from ganbound.images.domain import Domain
from ganbound.nets.compact import Standardize, normalize_contrast
from ganbound.nets.layers import make_thumbnails
from ganbound.nets.local_energy import ORIENTATION_COUNT, LocalEnergy, compute_mean_gradients
from ganbound.nets.translator import Translator
from ganbound.nets.unet import LEAKY_RELU_SLOPE, UNet, list_detail_widths

PALETTE_SIZE = 32
# The side of the layout network's input is a multiple of this.
LAYOUT_STRIDE = 32
# Pixels of that input along each side of one cell of its output.
LAYOUT_CELL_SIZE = 4
# In the state dict.
THUMBNAIL_SIZE_KEY = "stored_thumbnail_size"

_EMBEDDING_CHANNELS, _PIXEL_CHANNELS = 4, 8
_MIN_PROBABILITY = 0.003
# The detail network trains on target images only, and is too confident on source images. The
# layout's distribution keeps this weight beside its own.
_LAYOUT_WEIGHT = 0.1
# Relative to the lowest expected error. Above 0, colours between the palette's occur too.
_DECODING_TEMPERATURE = 0.03


class Redrawer(Translator):
    """One network places regions, from a thumbnail. Another aligns them with the input's edges.

    Attributes:
        palette: (PALETTE_SIZE, target channels).
        energy_scale: Gives the source set's local energy the scale that the detail network expects.
        polarity: -1 translates each input's negative, after the same training. Where negatives are
            plausible inputs too, that is another mapping that fits as well.
    """

    palette: Tensor
    energy_scale: Tensor
    polarity: Tensor

    def __init__(
        self,
        source: Domain,
        target: Domain,
        depth: int,
        width: int,
        downsample_count: int,
        thumbnail_size: int,
    ) -> None:
        super().__init__()
        self.stride, self.thumbnail_size = 2**downsample_count, thumbnail_size
        self.register_buffer(THUMBNAIL_SIZE_KEY, torch.tensor(thumbnail_size))
        self.register_buffer("palette", torch.zeros(PALETTE_SIZE, target.channels))
        self.register_buffer("energy_scale", torch.ones(()))
        self.register_buffer("polarity", torch.ones(()))
        self.source_scale, self.target_scale = Standardize(source), Standardize(target)
        self.local_energy = LocalEnergy()
        layout_widths = [width * factor // 2 for factor in (1, 2, 3, 4, 4)]
        self.layout_network = nn.Sequential(
            UNet(2 * source.channels, layout_widths, depth, output_level=1, has_context=True),
            nn.Conv2d(width, PALETTE_SIZE, 1),
        )
        self.layout_shortcut = nn.Conv2d(2 * source.channels, PALETTE_SIZE, 1)
        self.embedding = nn.Conv2d(PALETTE_SIZE, _EMBEDDING_CHANNELS, 1)
        widths = list_detail_widths(width, downsample_count)
        self.detail_network = nn.Sequential(
            UNet(target.channels + _EMBEDDING_CHANNELS + ORIENTATION_COUNT, widths, depth),
            nn.Conv2d(widths[0], 4 * _PIXEL_CHANNELS, 3, padding=1),
            nn.LeakyReLU(LEAKY_RELU_SLOPE, inplace=True),
            nn.PixelShuffle(2),
            nn.Conv2d(_PIXEL_CHANNELS, PALETTE_SIZE, 1),
        )

    @override
    def translate(self, images: Tensor) -> Tensor:
        return self._decode_colors(self._predict_colors(images))

    @override
    def estimate_errors(self, images: Tensor, power: int) -> Tensor:
        """The distance between two colours drawn for a pixel: the true one, and a plausible one."""
        probabilities = self._predict_colors(self.pad_to_stride(images))
        distances = self._compute_color_distances(power)
        return (probabilities @ distances * probabilities).sum(3).mean((1, 2))

    def _predict_colors(self, images: Tensor) -> Tensor:
        """Return the probability (N, H, W, PALETTE_SIZE) of each colour."""
        thumbnails = self.polarity * self.source_scale(make_thumbnails(images, self.thumbnail_size))
        layouts = self.predict_layout_logits(thumbnails).softmax(1)
        layouts = layouts.contiguous(memory_format=torch.channels_last)
        layouts = functional.interpolate(layouts, images.shape[2:], mode="bilinear")
        energy = self.local_energy(images, compute_mean_gradients(images)) * self.energy_scale
        logits = self.predict_pixel_logits(layouts, energy)
        probabilities = logits.permute(0, 2, 3, 1).softmax(3)
        return probabilities.lerp_(layouts.permute(0, 2, 3, 1), _LAYOUT_WEIGHT)

    def predict_layout_logits(self, thumbnails: Tensor) -> Tensor:
        """Return (N, PALETTE_SIZE, S / 4, S / 4) for standardized `thumbnails` (N, C, S, S)."""
        features = compute_color_features(thumbnails)
        shortcut = self.layout_shortcut(functional.avg_pool2d(features, LAYOUT_CELL_SIZE))
        return shortcut + self.layout_network(features)

    def predict_pixel_logits(self, layouts: Tensor, energy: Tensor) -> Tensor:
        """`layouts` (N, PALETTE_SIZE, H, W) holds probabilities. The result has its shape."""
        colors = functional.conv2d(layouts, self.palette.T[..., None, None])
        inputs = torch.cat([self.target_scale(colors), self.embedding(layouts), energy], 1)
        return self.detail_network(inputs).add_((layouts + _MIN_PROBABILITY).log_())

    def _decode_colors(self, probabilities: Tensor) -> Tensor:
        """Return the colours (N, C, H, W) of least expected L1 error under (N, H, W, palette).

        Unlike the mean, they are colours that the target set has, so borders stay sharp.
        """
        errors = probabilities @ self._compute_color_distances(1)
        lowest = errors.amin(3, keepdim=True)
        # Without the limit, the weights underflow to subnormal numbers, which are slow.
        logits = errors.sub_(lowest).div_(-_DECODING_TEMPERATURE * lowest - 3e-5).clamp_(min=-20)
        return (logits.softmax(3) @ self.palette).permute(0, 3, 1, 2)

    def _compute_color_distances(self, power: int) -> Tensor:
        return (self.palette[:, None] - self.palette).abs().pow(power).mean(2)


def compute_color_features(standardized: Tensor) -> Tensor:
    """Exposure varies between images, so each is also given at unit contrast."""
    return torch.cat([standardized, normalize_contrast(standardized)], 1)
