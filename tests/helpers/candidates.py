"""Candidates in each format, and the objects that discover and load them."""

import torch
from PIL import Image

from ganbound.candidates.discovery import CandidateDiscovery
from ganbound.candidates.input_sample import InputSample
from ganbound.candidates.preprocessor import Preprocessor
from ganbound.estimate.admissibility import AdmissibilityCheck
from ganbound.images.domain import Domain
from ganbound.images.settings import ImageSettings
from ganbound.images.shapes import draw_pairs
from ganbound.images.sources import open_source
from ganbound.nets.cyclegan import Architecture, ResnetGenerator
from ganbound.progress import Progress
from ganbound.schemas.run_settings import CandidateSettings

CPU = torch.device("cpu")
RGB_DOMAIN = Domain(channels=3, dtype="uint8", low=0, high=255, mean=(0.5,) * 3, spread=0.25)
# Each is uint8 (16, 32, 32, 3).
SOURCE_IMAGES, TRUE_OUTPUTS = draw_pairs(16, seed=1)
TARGET_IMAGES = draw_pairs(16, seed=2)[1]


def create_preprocessor(size=16, fit="scale"):
    return Preprocessor(ImageSettings(size=size, fit=fit), RGB_DOMAIN, RGB_DOMAIN)


def create_sample(images, **image_settings):
    preprocessor = create_preprocessor(**image_settings)
    return InputSample.from_images(preprocessor, open_source(images, "input"), Progress())


def create_discovery(preprocessor=None, **candidate_settings):
    """Return a `CandidateDiscovery` whose target set is TARGET_IMAGES."""
    admissibility = AdmissibilityCheck.fit(create_sample(TARGET_IMAGES).crops, threshold=0.6)
    settings = CandidateSettings(**candidate_settings)
    return CandidateDiscovery(settings, preprocessor or create_preprocessor(), admissibility, CPU)


def create_generator(
    generator_class=ResnetGenerator, seed=0, output_channels=3, depth=1, norm="instance", **options
):
    """Return an untrained CycleGAN generator of width 2. `options` go to `Architecture`."""
    torch.manual_seed(seed)
    return generator_class(Architecture(3, output_channels, 2, depth, norm, **options)).eval()


def write_cyclegan_run(directory, matching_domain="A", labels=("5", "10", "latest")):
    """Write G_A and G_B files for each label, and return `directory`.

    The generator of `matching_domain` has about the target's brightness. The other is black.
    """
    directory.mkdir(parents=True)
    for seed, label in enumerate(labels):
        for domain in "AB":
            generator = create_generator(seed=seed)
            generator.model[-2].bias.data.fill_(0.5 if domain == matching_domain else -3)
            torch.save(generator.state_dict(), directory / f"{label}_net_G_{domain}.pth")
    return directory


def write_visuals(directory, pattern, **images_by_role):
    """Write each image at `pattern`, formatted with `index` and `role`, and return `directory`."""
    for role, images in images_by_role.items():
        for index, pixels in enumerate(images):
            path = directory / pattern.format(index=index, role=role)
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)
    return directory


def write_onnx_model(path, shape="N,3,H,W", operator="Identity"):
    """Write a model that applies a unary `operator` to a batch of `shape`, and return `path`."""
    import onnx

    header = '<ir_version: 9, opset_import: ["": 17]>'
    graph = f"graph (float[{shape}] x) => (float[{shape}] y) {{ y = {operator}(x) }}"
    onnx.save(onnx.parser.parse_model(f"{header} {graph}"), path)
    return path
