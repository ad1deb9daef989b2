"""What the candidates of one set of inputs share, so that each is verified once."""

import weakref
from collections.abc import Hashable
from dataclasses import dataclass, field

from ganbound.candidates.alignment.aligned_outputs import CorrectionLog
from ganbound.candidates.alignment.descriptors import DescriptorCache
from ganbound.candidates.alignment.pairing import Pairing
from ganbound.images.sources import ImageSource


@dataclass
class VerificationCache:
    input_descriptors: DescriptorCache = field(default_factory=DescriptorCache)
    # These are by a key that changes with the candidate's content. Each sample has a pairing.
    pairings: dict[Hashable, list[Pairing]] = field(default_factory=dict)
    logs: dict[Hashable, CorrectionLog] = field(default_factory=dict)
    # None until it is tested.
    has_transparent_inputs: bool | None = None


# By the id of an ImageSource, which is not hashable.
_caches: dict[int, VerificationCache] = {}


def get_verification_cache(inputs: ImageSource) -> VerificationCache:
    """Return the cache that lives as long as `inputs`, which is for one command."""
    if id(inputs) not in _caches:
        weakref.finalize(inputs, _caches.pop, id(inputs), None)
    return _caches.setdefault(id(inputs), VerificationCache())
