"""Running a CycleGAN or CUT generator file as its project's test.py does."""

from pathlib import Path

from torch import Tensor, nn

from ganbound.candidates.generator_files import load_generator
from ganbound.candidates.generator_inputs import GeneratorInputSpec
from ganbound.candidates.loaders.context import LoadContext
from ganbound.candidates.network import NetworkMapping
from ganbound.candidates.translations import WholeImageModel
from ganbound.nets.cyclegan import ResnetGenerator, UnetGenerator
from ganbound.schemas.candidate_spec import GeneratorOptions

# The default crop size of CycleGAN and CUT.
DEFAULT_TRAINING_SIZE = 256


def load_generator_model(
    path: Path, options: GeneratorOptions, context: LoadContext
) -> WholeImageModel:
    """Load the generator file `path`. Raises CandidateError if it is unusable."""
    generator = load_generator(path, context.device, options)
    mapping = NetworkMapping(_UnpaddedGenerator(generator))
    input_spec = create_input_spec(generator, options)
    return WholeImageModel(mapping, input_spec, context.preprocessor.target)


def create_input_spec(
    generator: ResnetGenerator | UnetGenerator, options: GeneratorOptions
) -> GeneratorInputSpec:
    # CycleGAN's loader rounds only the sides of unscaled images, and CUT's those of all images.
    accepts_any_shape = (
        isinstance(generator, ResnetGenerator)
        and options.scaling in ("resize", "scale_width")
        and not (options.is_cut or generator.architecture.antialias_downsampling)
    )
    return GeneratorInputSpec(
        generator.architecture.input_channels,
        max_short_side=DEFAULT_TRAINING_SIZE if options.scaling is None else None,
        stride=1 if accepts_any_shape else generator.stride,
        options=options,
    )


class _UnpaddedGenerator(nn.Module):
    """A ResNet rounds the sides up to multiples of 4. The excess lies outside the input."""

    def __init__(self, generator: ResnetGenerator | UnetGenerator) -> None:
        super().__init__()
        self.generator = generator

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        return self.generator.translate(images)[..., :height, :width]
