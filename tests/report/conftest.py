import pytest

from safeopt_hil import run_study
from tests.report.pages import HOSTILE
from tests.runs.rigs import small_study, study_dict


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A finished run on the simulator. Tests leave its journal as it is."""
    return run_study(small_study(), device="sim", trials=60, out=tmp_path_factory.mktemp("report") / "monday")


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """A run in which every name is markup, mathtext, or in a script that the font lacks."""
    study = study_dict(subject=HOSTILE, objective={"maximize": "$x^^$", "scale": 1.0})
    study["space"]["electrode"] = ["<i>$a_$&", "_左", "</svg><b>"]
    return run_study(study, device="sim", trials=90, out=tmp_path_factory.mktemp("report") / "_$^^$&").folder
