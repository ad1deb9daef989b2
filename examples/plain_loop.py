"""Keep the best checkpoint of your own training loop, with no true pairs."""

import copy
import math

import torch
from small_gan import SOURCE_IMAGES, TARGET_IMAGES, VALIDATION_INPUTS, compute_true_error, train_gan

import ganbound


def select_generator(metric, generators):
    """`generators` yields the model after each epoch."""
    best_estimate, best_generator = math.inf, None
    for generator in generators:
        metric.reset()
        with torch.no_grad():
            for inputs in VALIDATION_INPUTS.split(8):
                metric.update(inputs, generator(inputs))
        if (estimate := metric.compute()) < best_estimate:
            best_estimate, best_generator = estimate, copy.deepcopy(generator)
        print(f"estimate {estimate:.3f}   true error {compute_true_error(generator):.3f}")
    return best_generator


if __name__ == "__main__":
    metric = ganbound.Metric(source=SOURCE_IMAGES, target=TARGET_IMAGES)
    generator = select_generator(metric, train_gan(epoch_count=20))
    print(f"The selected generator has a true error of {compute_true_error(generator):.3f}.")
