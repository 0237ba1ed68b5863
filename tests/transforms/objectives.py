"""A test point and a test function for the transforms."""

import numpy as np

X = np.array([0.3, -1.2, 0.7])


def compute_rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
