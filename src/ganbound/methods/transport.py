"""The default method: regression on synthetic pairs, with no discriminator.

If tone curves explain the task, a network learns to undo a degradation of real targets.
Otherwise one network is distilled from an optimal transport between the two sets' features, and
another learns to redraw real targets from a coarse layout and the positions of their edges.
"""

from collections.abc import Iterator, Mapping
from typing import Any, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from ganbound.images.batches import Batch, Domains
from ganbound.images.domain import Domain
from ganbound.methods.base import RegisteredMethod, Update
from ganbound.methods.degradation import degrade_crops
from ganbound.methods.settings import MethodSettings
from ganbound.methods.teacher import RedrawingTeacher, RestorationTeacher
from ganbound.nets.layers import make_thumbnails
from ganbound.nets.local_energy import compute_mean_gradients
from ganbound.nets.redrawing import THUMBNAIL_SIZE_KEY, Redrawer
from ganbound.nets.restoration import Restorer
from ganbound.nets.translator import Translator
from ganbound.tensor_dicts import extract_prefixed

RESTORATION, REDRAWING = "restoration", "redrawing"
# The sides of the crops that train each route's full-resolution network, if `size` allows them.
RESTORATION_CROP_SIZE, _REDRAWING_CROP_SIZE = 64, 40

# Phase names.
_LAYOUT, _DETAIL = "layout", "detail"
# Without it, long training learns cues that only the target images' edges have.
_DETAIL_WEIGHT_DECAY = 0.7
_CROPS_PER_IMAGE = 2
# Of the crop's side. The degradation wraps around a crop's border, so that is cut off.
_MARGIN_FRACTION = 1 / 8
# A source image has edges that its true output lacks. Those of unrelated ones stand in for them.
_CLUTTER_WEIGHT = 0.5
_WARMUP_FRACTION = 0.02


class Transport[Network: Translator](RegisteredMethod):
    """`from_settings` returns the subclass for the task."""

    ema_decay = 0.995

    def __init__(self, settings: MethodSettings, network: Network) -> None:
        super().__init__()
        self.batch_size, self._learning_rate = settings.batch_size, settings.lr
        self.network = network

    @classmethod
    @override
    def from_settings(
        cls, settings: MethodSettings, domains: Domains, polarity: int
    ) -> "Transport[Any]":
        task: str = settings.task
        if task == "auto":
            task = RESTORATION if domains.teacher_data["is_restoration"] else REDRAWING
        tensors = extract_prefixed(task, domains.teacher_data)
        if task == RESTORATION:
            return _Restoration(settings, domains, RestorationTeacher(**tensors), polarity)
        return _Redrawing(settings, domains, RedrawingTeacher(**tensors), polarity)

    @classmethod
    @override
    def build_translator(
        cls, settings: MethodSettings, source: Domain, target: Domain, weights: Mapping[str, Tensor]
    ) -> Translator:
        if THUMBNAIL_SIZE_KEY in weights:
            return Redrawer(source, target, *_get_shape(settings), int(weights[THUMBNAIL_SIZE_KEY]))
        return Restorer(target, *_get_shape(settings))

    @property
    @override
    def translator(self) -> nn.Module:
        return self.network

    @override
    def build_optimizer(self, phase: str, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        decay = _DETAIL_WEIGHT_DECAY if phase == _DETAIL else 0
        return torch.optim.AdamW(
            parameters, self._learning_rate, betas=(0.9, 0.99), weight_decay=decay, fused=True
        )

    @override
    def get_lr_factor(self, progress: float) -> float:
        return max(min(progress / _WARMUP_FRACTION, 2 * (1 - progress), 1), 0.1)


class _Restoration(Transport[Restorer]):
    power_ratios: Tensor

    def __init__(
        self, settings: MethodSettings, domains: Domains, teacher: RestorationTeacher, polarity: int
    ) -> None:
        super().__init__(settings, Restorer(domains.target.domain, *_get_shape(settings)))
        self.network.tone_map.load_state_dict(
            {"exposure": teacher.exposure, "table": teacher.tone_tables[int(polarity < 0)]}
        )
        self.register_buffer("power_ratios", teacher.power_ratios, persistent=False)

    @override
    def get_phase_parameters(self) -> dict[str, list[nn.Parameter]]:
        return {RESTORATION: list(self.parameters())}

    @override
    def compute_updates(self, batch: Batch, step: int) -> Iterator[Update]:
        restorer, rng, side = (
            self.network,
            self.create_rng(step),
            len(self.power_ratios[0]),
        )
        targets = _sample_crops(batch.target, side, rng)
        sources = _sample_crops(restorer.tone_map(batch.source), side, rng)
        margin = int(side * _MARGIN_FRACTION)
        degraded, targets = (
            self.network.pad_to_stride(crops[..., margin:-margin, margin:-margin])
            for crops in (degrade_crops(targets, sources, self.power_ratios), targets)
        )
        error = functional.l1_loss(restorer.correct_details(degraded), targets)
        loss = error / restorer.target_scale.std
        yield Update(RESTORATION, loss, {RESTORATION: loss})


class _Redrawing(Transport[Redrawer]):
    def __init__(
        self, settings: MethodSettings, domains: Domains, teacher: RedrawingTeacher, polarity: int
    ) -> None:
        arguments = domains.source.domain, domains.target.domain, *_get_shape(settings)
        super().__init__(settings, Redrawer(*arguments, int(teacher.thumbnail_size)))
        self._domains, self._teacher = domains, teacher
        self._crop_size = min(_REDRAWING_CROP_SIZE, domains.target.size)
        self._thumbnails: dict[int, Tensor] = {}
        self.network.palette.copy_(teacher.palette)
        self.network.layout_shortcut.load_state_dict(
            {"weight": teacher.color_weights[..., None, None], "bias": teacher.color_biases}
        )
        if settings.tones == "unknown":  # Known tones are part of the teacher's layouts.
            self.network.polarity.fill_(polarity)
        self.network.energy_scale.copy_(teacher.energy_scales[0])

    @override
    def get_phase_parameters(self) -> dict[str, list[nn.Parameter]]:
        network = self.network
        return {
            _LAYOUT: [*network.layout_network.parameters(), *network.layout_shortcut.parameters()],
            _DETAIL: [*network.detail_network.parameters(), *network.embedding.parameters()],
        }

    @override
    def compute_updates(self, batch: Batch, step: int) -> Iterator[Update]:
        rng = self.create_rng(step)
        loss = self._compute_layout_loss(rng, batch.source.device, is_mirrored=step % 2 > 0)
        yield Update(_LAYOUT, loss, {_LAYOUT: loss})
        loss = self._compute_detail_loss(rng, batch.source)
        yield Update(_DETAIL, loss, {_DETAIL: loss})

    def _compute_layout_loss(
        self, rng: torch.Generator, device: torch.device, is_mirrored: bool
    ) -> Tensor:
        teacher = self._teacher
        rows = torch.randint(len(teacher.source_windows), (self.batch_size,), generator=rng)
        thumbnails = torch.cat([self._get_thumbnail(row) for row in rows.tolist()]).to(device)
        layouts = teacher.source_layouts[rows].to(device) / 255
        if is_mirrored:
            thumbnails, layouts = thumbnails.flip(3), layouts.flip(3)
        logits = self.network.predict_layout_logits(self.network.source_scale(thumbnails))
        return _compute_cross_entropy(logits, layouts)

    def _compute_detail_loss(self, rng: torch.Generator, sources: Tensor) -> Tensor:
        redrawer, teacher, side = self.network, self._teacher, self._crop_size
        count, device = _CROPS_PER_IMAGE * len(sources), sources.device
        rows = torch.randint(len(teacher.target_windows), (count,), generator=rng)
        crops, layouts = self._sample_target_crops(rows, rng, device)
        energy = redrawer.local_energy(crops, teacher.target_gradients[rows].to(device))
        source_gradients = compute_mean_gradients(sources).repeat(_CROPS_PER_IMAGE, 1, 1, 1)
        clutter = redrawer.local_energy(_sample_crops(sources, side, rng), source_gradients)
        source_scale, target_scale = teacher.energy_scales.tolist()
        energy = (energy * target_scale).hypot(clutter * source_scale * _CLUTTER_WEIGHT)
        logits = redrawer.predict_pixel_logits(*map(self.network.pad_to_stride, (layouts, energy)))
        labels = find_palette_indices(self.network.pad_to_stride(crops), redrawer.palette)
        return _compute_cross_entropy(logits, labels)

    def _sample_target_crops(
        self, rows: Tensor, rng: torch.Generator, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """Return a crop of each of the target windows `rows`, and its layout at each pixel."""
        side, windows = self._crop_size, self._teacher.target_windows[rows]
        shapes = windows[:, 3:]
        corners = (torch.rand(len(rows), 2, generator=rng) * (shapes - side + 1)).long()
        crops = [
            self._domains.target.read_window(index, top, left, side, side)
            for index, (top, left) in zip(
                windows[:, 0].tolist(), (windows[:, 1:3] + corners).tolist(), strict=True
            )
        ]
        pixel_centers = torch.cartesian_prod(*[torch.arange(side) + 0.5] * 2).view(side, side, 2)
        grid = (corners[:, None, None] + pixel_centers) / shapes[:, None, None] * 2 - 1
        layouts = functional.grid_sample(
            self._teacher.target_layouts[rows].to(device) / 255,
            grid.flip(3).to(device),
            padding_mode="border",
            align_corners=False,
        )
        return torch.cat(crops).to(device), layouts.contiguous(memory_format=torch.channels_last)

    def _get_thumbnail(self, row: int) -> Tensor:
        if row not in self._thumbnails:
            image = self._domains.source.read_window(*self._teacher.source_windows[row].tolist())
            self._thumbnails[row] = make_thumbnails(image, self.network.thumbnail_size)
        return self._thumbnails[row]


def find_palette_indices(images: Tensor, palette: Tensor) -> Tensor:
    """Return the index (N, H, W) of the nearest colour to each pixel of `images` (N, C, H, W)."""
    return (2 * images.movedim(1, 3) @ palette.T - palette.square().sum(1)).max(3).indices


def _get_shape(settings: MethodSettings) -> tuple[int, int, int]:
    return settings.depth, settings.width, settings.halvings


def _compute_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """With the classes last, which is several times faster for channels-last `logits`."""
    labels = labels.movedim(1, 3) if labels.is_floating_point() else labels
    return functional.cross_entropy(logits.movedim(1, 3).flatten(0, 2), labels.flatten(0, 2))


def _sample_crops(images: Tensor, side: int, rng: torch.Generator) -> Tensor:
    """Return a random crop of each of the square `images`, `_CROPS_PER_IMAGE` times over."""
    count = _CROPS_PER_IMAGE * len(images)
    corners = torch.randint(images.shape[2] - side + 1, (count, 2), generator=rng).tolist()
    return torch.stack(
        [
            images[index % len(images), :, top : top + side, left : left + side]
            for index, (top, left) in enumerate(corners)
        ]
    )
