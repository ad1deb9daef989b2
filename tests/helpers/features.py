"""Feature matrices for the tests of set metrics."""

import numpy as np
import torch


def sample_normal_features(row_count, column_count, seed, mean=0.0, std=1.0):
    rng = np.random.default_rng(seed)
    return torch.from_numpy(rng.normal(mean, std, (row_count, column_count)))
