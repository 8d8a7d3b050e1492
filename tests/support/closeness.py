"""Comparing arrays as numpy 2 does with `strict`, which numpy 1.26 lacks."""

import numpy as np


def assert_close(found, expected, *options):
    """The options are those of `assert_allclose`. Shapes and dtypes must be equal too."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, *options)
