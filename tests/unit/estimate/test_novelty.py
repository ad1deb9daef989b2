from helpers.tensors import draw_uniform, to_batch

from ganbound.estimate.novelty import NoveltyDetector, extract_novelty_features
from ganbound.images.shapes import draw_pairs


def test_compute_novelty_exceeds_one_only_for_images_unlike_source():
    features = extract_novelty_features(to_batch(draw_pairs(64, seed=0)[0]))
    detector = NoveltyDetector.fit([str(index) for index in range(64)], features)
    new_inputs, target_images = map(to_batch, draw_pairs(32, seed=1))
    source_novelty, target_novelty, noise_novelty = (
        detector.compute_novelty(extract_novelty_features(images))
        for images in (new_inputs, target_images, draw_uniform(0, 4, 3, 32, 32))
    )
    assert (source_novelty > 1).float().mean() < 0.1
    assert target_novelty.min() > 1
    assert noise_novelty.min() > 1
