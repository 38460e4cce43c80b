import json
from dataclasses import asdict

import pytest

from tests.safety.journal import A1, A2, Run


@pytest.mark.parametrize("index", [A1, A2])
def test_a_witness_is_plain_json_and_cannot_be_changed(index):
    (witness,) = Run().read(A1, 0.0).supervisor.certificate.witnesses(index)
    assert json.loads(json.dumps(asdict(witness))) == asdict(witness) | {"trials": list(witness.trials)}
    with pytest.raises(AttributeError):
        witness.kind = "seed"
