"""True pairs: true errors, their agreement with the estimates, and calibration."""
