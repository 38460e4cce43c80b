"""The audit must count exactly the trials that the run counted: one more can take evidence away."""

import math
from types import SimpleNamespace

import pytest

from safeopt_hil.audit.certificate import Certificate
from tests.study.samples import rat


@pytest.mark.parametrize(("time_s", "counted"), [(math.nextafter(1.0, 0.0), False), (1.0, True)])
def test_a_train_that_starts_a_rounding_error_before_its_epoch_is_not_in_it(time_s, counted):
    certificate = Certificate(rat())
    certificate.lapsed_in_trial = False
    certificate.epochs.begin(1.0, 120.0)
    certificate.enter(SimpleNamespace(t=time_s, trial=1, rated=True), 0, {"trunk": 0.0}, valid=True)
    assert bool(certificate.epochs.open.evidence) == counted
