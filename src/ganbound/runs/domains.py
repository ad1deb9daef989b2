"""Reads a run's source and target sets."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ganbound.images.batches import Domains
from ganbound.images.image_set import ImageSet
from ganbound.images.sources import ImageSource
from ganbound.methods.registry import load_method_class
from ganbound.progress import Progress
from ganbound.schemas.run_settings import RunSettings


@contextmanager
def read_domains(
    sources: tuple[ImageSource, ImageSource], settings: RunSettings, progress: Progress
) -> Iterator[Domains]:
    """Data that one of the run's methods cannot take is refused here, before training."""
    with ExitStack() as stack:
        source = target = stack.enter_context(ImageSet(sources[0], settings, progress))
        if sources[1] is not sources[0]:
            target = stack.enter_context(ImageSet(sources[1], settings, progress, "target"))
        domains = Domains(source, target)
        for method in {(m.method, m.features): m for m in settings.list_methods()}.values():
            load_method_class(method).validate_domains(method, domains)
        yield domains
