"""The paper's experiments, at each scale."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from benchmarks.paper.published import PAPER_DATASETS, PAPER_METHODS


@dataclass(frozen=True)
class ModelSpec:
    """One candidate's training run.

    Attributes:
        matches_tones: Whether its loss includes the tone distance, unlike the published one.
        overrides: The settings in which it differs from its scale, as (name, value).
    """

    dataset: str
    method: str
    matches_tones: bool
    overrides: tuple[tuple[str, float], ...] = ()

    @property
    def loss_name(self) -> str:
        return "with tones" if self.matches_tones else "published"

    @property
    def name(self) -> str:
        parts = [self.method, self.loss_name, *(f"{k} {v}" for k, v in self.overrides)]
        return "-".join(parts).replace(" ", "-")


@dataclass(frozen=True)
class Experiment:
    algorithm: int
    # Algorithms 2 and 4 vary its settings.
    model: ModelSpec


@dataclass(frozen=True)
class Scale:
    """The size of every experiment.

    Attributes:
        size: The images' side, in pixels.
        settings: Those of every model, besides the paper preset. Includes `batch_size`.
        epoch_count: The length of a full run. Each epoch has `image_count` images of each set,
            so that runs on a smaller set are as long.
        methods: Those of Algorithms 2 to 4. Algorithm 1 uses both of the paper's.
        depths: What Algorithm 2 selects from.
        space: The choices of each setting, from which Algorithm 4 draws.
        image_step_count: Of the witness from which those of Algorithm 3 start.
        witness_image_count: The number of images that get such a witness.
        image_count: The maximum size of the source set and of the target set.
        input_count: The number of source images on which errors and bounds are measured.
        resource: Hyperband's R.
        datasets: By algorithm, those that it runs on. By default, all of the paper's.
    """

    size: int
    settings: dict[str, Any]
    epoch_count: int
    methods: tuple[str, ...]
    depths: tuple[int, ...]
    space: dict[str, tuple[float, ...]]
    image_step_count: int
    witness_image_count: int
    image_count: int = 500
    input_count: int = 128
    resource: int = 9
    datasets: dict[int, tuple[str, ...]] = field(default_factory=dict)

    def list_experiments(self) -> list[Experiment]:
        first = product([1], PAPER_METHODS, (False, True), PAPER_DATASETS)
        # With the published loss, few candidates are admissible, which these algorithms require.
        others = product([2, 3, 4], self.methods, [True], PAPER_DATASETS)
        return [
            Experiment(algorithm, ModelSpec(dataset, method, matches_tones))
            for algorithm, method, matches_tones, dataset in (*first, *others)
            if dataset in self.datasets.get(algorithm, PAPER_DATASETS)
        ]

    def vary_model(self, model: ModelSpec, **settings: float) -> ModelSpec:
        """Omit settings that equal the scale's, so that equal runs have one cache entry."""
        overrides = tuple((k, v) for k, v in settings.items() if v != self.settings[k])
        return replace(model, overrides=overrides)


SCALES = {
    # An eighth of the published width, with eight times the learning rate. Three layers give
    # the published 4x4 bottleneck at this size.
    "cpu": Scale(
        size=32,
        settings={"depth": 3, "width": 8, "batch_size": 16, "lr": 1.6e-3},
        epoch_count=27,
        methods=("distancegan",),
        depths=(1, 2, 3, 4, 5, 6),
        space={"depth": (1, 2, 3, 4), "batch_size": (8, 16, 32), "lr": (8e-4, 1.6e-3, 3.2e-3)},
        image_step_count=600,
        witness_image_count=16,
        datasets={4: ("shoes2edges", "cityscapes", "maps")},
    ),
    # The published networks and the authors' number of epochs.
    "gpu": Scale(
        size=64,
        settings={"depth": 4, "width": 64, "batch_size": 64, "lr": 2e-4},
        epoch_count=500,
        methods=PAPER_METHODS,
        depths=(2, 3, 4, 5, 6, 7, 8),
        space={
            "depth": (2, 3, 4, 5, 6),
            "batch_size": (16, 32, 64),
            "lr": (1e-4, 2e-4, 4e-4, 8e-4),
        },
        image_step_count=2000,
        witness_image_count=40,
    ),
}
# Only Algorithm 1.
SCALES["gpu-short"] = replace(SCALES["gpu"], epoch_count=250, methods=())
