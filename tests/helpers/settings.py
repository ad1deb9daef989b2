"""Settings for tests of plumbing, whose runs are too short to learn.

Their threshold accepts any network. Tests of results use default settings: see `accuracy/`.
"""

TINY_AUDIT = {"size": 16, "threshold": 50, "encoder": "pixels"}
# A GAN needs no teacher, whose fitting would take most of such a run's time.
_TINY_GAN = TINY_AUDIT | {"method": "backgan", "width": 4}
TINY_WITNESS_AUDIT = _TINY_GAN | {"pool_size": 4, "batch_size": 4, "epochs": 1}
TINY_TRAINING = _TINY_GAN | {"batch_size": 4, "epochs": 4, "checkpoints": 4}
TINY_SEARCH = _TINY_GAN | {"epochs": 1, "workers": 0}

# For `mock.patch.multiple("ganbound.workflows.demo", ...)`.
TINY_DEMO_CONSTANTS = {"_IMAGE_COUNT": 32, "_TEST_IMAGE_COUNT": 8}
