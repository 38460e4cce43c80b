"""Tables of trials as labs save them: one row for each trial, with its setting and its readings."""

from safeopt_hil.study.tables.table import Table, read_trials

__all__ = ["Table", "read_trials"]
