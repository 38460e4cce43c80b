from safeopt_hil.engine.engine import Engine as RunState
from safeopt_hil.runs.folder import read_run

__all__ = ["RunState", "read_run"]
