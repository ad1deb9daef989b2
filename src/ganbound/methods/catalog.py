"""The available methods, with their defaults and limits. This module must not import PyTorch."""

from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Self

from ganbound.options import format_suggestion

ENTRY_POINT_GROUP = "ganbound.methods"
# The default of the commands that train a translator.
DEFAULT_METHOD = "transport"
# The default where a GAN is required: with the paper preset, and for witnesses that are pushed.
DEFAULT_GAN_BY_PRESET = {"default": "backgan", "paper": "discogan"}


class UnknownMethodError(ValueError):
    """The name is neither a built-in method nor an installed plug-in."""


@dataclass(frozen=True)
class PresetSpec:
    """The defaults and limits of one method under one preset.

    Attributes:
        defaults: The default of each setting. The method supports no other settings.
        search_depths: The depths that `select` tries if it is given no space.
        search_space: The space that `tune` searches if it is given none.
        search_resource: Hyperband's R in `tune`, if it is given none.
        min_size: The smallest image side, in pixels.
    """

    defaults: dict[str, Any]
    search_depths: list[int]
    search_space: dict[str, Any]
    search_resource: int = 9
    max_depth: int = 16
    min_size: int = 16
    min_batch_size: int = 1

    def extend_defaults(self, **defaults: Any) -> Self:
        """Return a copy that also supports the settings in `defaults`."""
        return replace(self, defaults=self.defaults | defaults)


@dataclass(frozen=True)
class MethodSpec:
    """The description of a method, available without importing it.

    Attributes:
        import_path: The method's class, as "module:class".
        preset_specs: The supported presets by name.
        from_noise: Whether it generates images from noise instead of translating them.
        has_teacher: Whether it regresses on `Domains.teacher_data`. Its steps then cost the same at
            any resolution, and translate no whole image that could be pushed or reweighted.
    """

    import_path: str
    preset_specs: dict[str, PresetSpec]
    from_noise: bool = False
    has_teacher: bool = False


_LR_SPACE = {"lr": {"low": 3e-4, "high": 2e-3}}
_PAPER_LR_SPACE = {"lr": {"low": 5e-5, "high": 1e-3}}
_ARCHITECTURE_SPACE = {"halvings": [2, 3, 4], "depth": [1, 2, 3, 4, 6]}
_FROM_NOISE_DEFAULTS = {"gan_loss": "non-saturating", "classes": False}

_COMPACT_SPEC = PresetSpec(
    {"depth": 2, "width": 32, "batch_size": 2, "lr": 1e-3, "halvings": 2, "tones": "unknown"},
    search_depths=[1, 2, 3, 4, 6, 8],
    search_space=_ARCHITECTURE_SPACE | {"batch_size": [1, 2, 4]} | _LR_SPACE,
)
_TRANSPORT_SPEC = PresetSpec(
    _COMPACT_SPEC.defaults | {"depth": 1, "batch_size": 4, "lr": 3e-3, "task": "auto"},
    search_depths=[1, 2, 4],
    search_space={
        "halvings": [2, 3],
        "width": [16, 32, 48],
        "batch_size": [2, 4],
        "lr": {"low": 1e-3, "high": 6e-3},
    },
    # With 9, a few minutes leave no trial the steps to become admissible.
    search_resource=3,
)
_PAPER_DISCOGAN_SPEC = PresetSpec(
    {"depth": 4, "width": 64, "batch_size": 64, "lr": 2e-4},
    search_depths=[1, 2, 3, 4, 5, 6, 7, 8],
    search_space={"depth": [2, 3, 4, 5, 6], "batch_size": [16, 32, 64]} | _PAPER_LR_SPACE,
    max_depth=8,
    min_size=32,
    min_batch_size=2,
)
_RESNET_SPECS = {
    "default": _COMPACT_SPEC,
    "paper": PresetSpec(
        {"depth": 9, "width": 64, "batch_size": 1, "lr": 2e-4},
        search_depths=[3, 6, 9, 12],
        search_space={"depth": [3, 6, 9, 12], "batch_size": [1, 2, 4]} | _PAPER_LR_SPACE,
        min_size=32,
    ),
}
_UNIT_SPECS = {
    "default": replace(_COMPACT_SPEC, search_space=_ARCHITECTURE_SPACE | _LR_SPACE),
    "paper": PresetSpec(
        {"depth": 3, "width": 64, "batch_size": 1, "lr": 1e-4, "halvings": 2},
        search_depths=_ARCHITECTURE_SPACE["depth"],
        search_space=_ARCHITECTURE_SPACE | _PAPER_LR_SPACE,
    ),
}
_DTN_SPECS = {
    "default": _COMPACT_SPEC.extend_defaults(features="edges"),
    "paper": PresetSpec(
        {"depth": 4, "width": 64, "batch_size": 128, "lr": 2e-4, "features": "resnet-50"},
        search_depths=[2, 3, 4],
        search_space={"depth": [2, 3, 4], "batch_size": [32, 64, 128]} | _PAPER_LR_SPACE,
        max_depth=5,
        min_size=32,
        min_batch_size=2,
    ),
}
_DCGAN_SPECS = {
    "default": PresetSpec(
        {"depth": 3, "width": 16, "batch_size": 16, "lr": 1e-3} | _FROM_NOISE_DEFAULTS,
        search_depths=[2, 3, 4],
        search_space={"depth": [2, 3, 4], "batch_size": [8, 16, 32]} | _LR_SPACE,
        max_depth=8,
        min_batch_size=2,
    ),
    "paper": PresetSpec(
        {"depth": 4, "width": 128, "batch_size": 128, "lr": 2e-4} | _FROM_NOISE_DEFAULTS,
        search_depths=[2, 3, 4],
        search_space={"depth": [2, 3, 4], "batch_size": [32, 64, 128]} | _PAPER_LR_SPACE,
        max_depth=8,
        min_batch_size=2,
    ),
}

BUILTIN_METHODS = {
    "transport": MethodSpec(
        "ganbound.methods.transport:Transport", {"default": _TRANSPORT_SPEC}, has_teacher=True
    ),
    "backgan": MethodSpec("ganbound.methods.backgan:BackGAN", {"default": _COMPACT_SPEC}),
    "discogan": MethodSpec(
        "ganbound.methods.discogan:DiscoGAN",
        {"default": _COMPACT_SPEC, "paper": _PAPER_DISCOGAN_SPEC},
    ),
    "distancegan": MethodSpec(
        "ganbound.methods.distancegan:DistanceGAN",
        {
            "default": _COMPACT_SPEC.extend_defaults(distance="centred"),
            "paper": _PAPER_DISCOGAN_SPEC.extend_defaults(distance="pair"),
        },
    ),
    "cyclegan": MethodSpec("ganbound.methods.cyclegan:CycleGAN", _RESNET_SPECS),
    "cut": MethodSpec("ganbound.methods.cut:CUT", _RESNET_SPECS),
    "fastcut": MethodSpec("ganbound.methods.cut:FastCUT", _RESNET_SPECS),
    "unit": MethodSpec("ganbound.methods.unit:UNIT", _UNIT_SPECS),
    "dtn": MethodSpec("ganbound.methods.dtn:DTN", _DTN_SPECS),
    "dcgan": MethodSpec("ganbound.methods.dcgan:DCGAN", _DCGAN_SPECS, from_noise=True),
    "adagan": MethodSpec(
        "ganbound.methods.adagan:AdaGAN",
        {preset: spec.extend_defaults(components=3) for preset, spec in _DCGAN_SPECS.items()},
        from_noise=True,
    ),
}


def get_method_spec(name: str) -> MethodSpec:
    """Look up a built-in method or a plug-in, or raise UnknownMethodError.

    Only an installed package can add a method, so a run directory cannot name code to execute.
    """
    if name in BUILTIN_METHODS:
        return BUILTIN_METHODS[name]
    plugins = _discover_plugins()
    if name not in plugins:
        known_names = [*BUILTIN_METHODS, *sorted(plugins)]
        raise UnknownMethodError(
            f"Unknown method {name!r}. {format_suggestion(name, known_names)}Use one of "
            f"{', '.join(known_names)}, or install the package that adds it."
        )
    return MethodSpec(plugins[name], {"default": _COMPACT_SPEC})


def get_preset_spec(method: str, preset: str) -> PresetSpec:
    """Look up `preset` for `method`. Raise ValueError if the method does not have it."""
    preset_specs = get_method_spec(method).preset_specs
    if preset not in preset_specs:
        raise ValueError(
            f"method={method!r} has no {preset} preset. Omit preset, or use another method."
        )
    return preset_specs[preset]


@cache
def _discover_plugins() -> dict[str, str]:
    """Return the import path of each installed plug-in method, by name."""
    return {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
