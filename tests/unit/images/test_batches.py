import torch
from helpers.images import create_image_set

from ganbound.images.batches import Domains


def test_sample_batch_covers_each_image_per_epoch_and_shuffles_sets_independently(source_images):
    with create_image_set(source_images) as source, create_image_set(source_images) as target:
        batches = [Domains(source, target).sample_batch(0, step, 4) for step in range(4)]
    source_epoch = torch.cat([batch.source for batch in batches])
    target_epoch = torch.cat([batch.target for batch in batches])
    assert len(source_epoch.flatten(1).unique(dim=0)) == 16
    assert not torch.equal(source_epoch, target_epoch)
