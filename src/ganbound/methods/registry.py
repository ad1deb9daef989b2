"""Construction of methods from settings."""

from pkgutil import resolve_name

from ganbound.errors import InputError
from ganbound.images.batches import Domains
from ganbound.methods.adversarial import AdversarialMethod
from ganbound.methods.base import Method, RegisteredMethod
from ganbound.methods.catalog import BUILTIN_METHODS, get_method_spec
from ganbound.methods.settings import MethodSettings


def load_method_class(settings: MethodSettings) -> type[RegisteredMethod]:
    """Import the class of `settings.method`. Raise InputError if it is missing or not a method."""
    import_path = get_method_spec(settings.method).import_path
    try:
        method_class = resolve_name(import_path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot load method={settings.method!r} from {import_path}: {error}. "
            "Check the entry point, or reinstall its package."
        ) from None
    base_class = RegisteredMethod if settings.method in BUILTIN_METHODS else AdversarialMethod
    if not (isinstance(method_class, type) and issubclass(method_class, base_class)):
        raise InputError(
            f"Cannot load method={settings.method!r}: {import_path} is not a method class. "
            "Make it a subclass of ganbound.AdversarialMethod."
        )
    return method_class


def build_method(settings: MethodSettings, domains: Domains, invert_tones: bool = False) -> Method:
    """Build an untrained method for `domains`, using PyTorch's global random generator.

    `invert_tones` initializes the generators to invert brightness. It applies only if
    `settings.tones` is "unknown".
    """
    is_inverted = invert_tones if settings.tones == "unknown" else settings.tones == "inverted"
    polarity = -1 if is_inverted else 1
    return load_method_class(settings).from_settings(settings, domains, polarity)
