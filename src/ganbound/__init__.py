"""A validation loss for unpaired image translation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ganbound.errors import InputError
from ganbound.progress import Progress

if TYPE_CHECKING:
    from ganbound.integrations.metric import Metric
    from ganbound.methods.adversarial import AdversarialMethod
    from ganbound.workflows.audit import audit
    from ganbound.workflows.compare import compare
    from ganbound.workflows.demo import demo
    from ganbound.workflows.export import export
    from ganbound.workflows.generate import generate
    from ganbound.workflows.monitor import Monitor
    from ganbound.workflows.score import score
    from ganbound.workflows.select import select
    from ganbound.workflows.train import train
    from ganbound.workflows.translate import translate
    from ganbound.workflows.tune import tune
    from ganbound.workflows.validate import validate

__all__ = [
    "AdversarialMethod",
    "InputError",
    "Metric",
    "Monitor",
    "Progress",
    "audit",
    "compare",
    "demo",
    "export",
    "generate",
    "score",
    "select",
    "train",
    "translate",
    "tune",
    "validate",
]
_CLASS_MODULES = {"AdversarialMethod": "methods.adversarial", "Metric": "integrations.metric"}


def __getattr__(name: str) -> Any:
    # Commands load on first use, so that `--help` need not wait for PyTorch.
    if name not in __all__:
        raise AttributeError(f"module 'ganbound' has no attribute {name!r}")
    module = _CLASS_MODULES.get(name, f"workflows.{name.lower()}")
    return getattr(import_module(f"ganbound.{module}"), name)
