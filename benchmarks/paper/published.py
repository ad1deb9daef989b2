"""The paper's Table 1: Pearson r with the true error, as published."""

PAPER_DATASETS = ("shoes2edges", "bags2edges", "cityscapes", "facades", "maps")
PAPER_METHODS = ("discogan", "distancegan")

# By algorithm and method, a row per dataset: the bound, GAN_A, GAN_B, Cycle_A or L_D, Cycle_B.
TABLE_1 = {
    (1, "discogan"): [
        (1.00, -0.15, -0.28, 0.76, 0.79),
        (1.00, -0.26, -0.57, 0.85, 0.84),
        (0.94, -0.66, -0.69, -0.26, 0.80),
        (0.85, -0.46, 0.66, 0.92, 0.66),
        (1.00, -0.81, 0.58, 0.20, -0.14),
    ],
    (1, "distancegan"): [
        (0.98, None, -0.25, -0.14, None),
        (0.93, None, -0.08, 0.34, None),
        (0.59, None, 0.22, -0.41, None),
        (0.48, None, 0.03, -0.01, None),
        (1.00, None, -0.73, 0.39, None),
    ],
    (2, "discogan"): [
        (0.95, 0.73, 0.51, 0.05, 0.05),
        (0.99, 0.64, 0.54, -0.26, -0.20),
        (0.99, 0.69, 0.85, -0.53, -0.42),
        (0.94, -0.33, 0.88, 0.66, -0.45),
        (1.00, 0.62, 0.54, 0.60, 0.07),
    ],
    (2, "distancegan"): [
        (0.96, None, 0.33, -0.87, None),
        (0.98, None, -0.11, 0.23, None),
        (0.92, None, 0.66, -0.49, None),
        (0.84, None, 0.75, 0.37, None),
        (0.95, None, -0.43, -0.15, None),
    ],
    (3, "discogan"): [
        (0.92, -0.12, 0.02, 0.29, 0.15),
        (0.96, 0.25, 0.08, 0.08, 0.05),
        (0.78, 0.24, -0.16, -0.04, 0.03),
        (0.80, 0.13, 0.16, 0.20, 0.09),
        (0.66, 0.08, 0.12, 0.17, -0.25),
    ],
    (3, "distancegan"): [
        (0.98, None, -0.05, 0.84, None),
        (0.92, None, -0.28, 0.45, None),
        (0.51, None, 0.10, 0.28, None),
        (0.72, None, -0.01, 0.08, None),
        (0.94, None, 0.20, 0.30, None),
    ],
}


def get_published_correlations(
    algorithm: int, method: str, dataset: str
) -> tuple[float | None, ...]:
    return TABLE_1[algorithm, method][PAPER_DATASETS.index(dataset)]
