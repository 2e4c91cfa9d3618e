import numpy as np
import pytest
from numpy.testing import assert_allclose

from shoal.kernels.elementary import exp, log
from shoal.kernels.jit import kernel
from shoal.kernels.simd import load, store, width


@kernel
def exp_and_log(values, exps, logs):
    for at in range(0, len(values), width(values)):
        vector = exp(load(values, at, width(values)))
        store(exps, at, vector)
        store(logs, at, log(vector))


@pytest.mark.parametrize(("dtype", "reach"), [(np.float32, 86), (np.float64, 707)])
def test_exp_and_log_are_within_a_few_last_places(dtype, reach):
    values = np.r_[np.linspace(-reach, reach, 4094), -np.inf, -1e4].astype(dtype)
    exps, logs = np.empty_like(values), np.empty_like(values)
    exp_and_log(values, exps, logs)
    assert_allclose(exps, np.exp(values.astype(np.float64)), rtol=4 * np.finfo(dtype).eps)
    assert_allclose(logs[:-2], np.log(exps[:-2].astype(np.float64)), rtol=4 * np.finfo(dtype).eps)
