"""The base class of image-to-image generators."""

from torch import Tensor, nn
from torch.nn import functional


class Translator(nn.Module):
    """Maps images (N, C, H, W) in 0..1, of any height and width, to the other domain."""

    # `translate` requires a height and a width that are multiples of this.
    stride: int = 1

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        padded_images = self.pad_to_stride(images)
        outputs = self.translate(padded_images)
        return outputs if padded_images is images else outputs[..., :height, :width]

    def estimate_errors(self, images: Tensor, power: int) -> Tensor | None:
        """Return, for each image, the mean of |error|^`power` that the network itself expects."""
        return None

    def pad_to_stride(self, images: Tensor) -> Tensor:
        """Replicate the bottom and right edges until both sides are multiples of `stride`."""
        padding = (0, -images.shape[3] % self.stride, 0, -images.shape[2] % self.stride)
        return functional.pad(images, padding, "replicate") if any(padding) else images

    def translate(self, images: Tensor) -> Tensor:
        """Run the network on `images` whose sides are multiples of `stride`."""
        raise NotImplementedError
