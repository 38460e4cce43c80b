"""A run as an NWB file. docs/export.md says where each part goes."""

import secrets
from importlib.util import find_spec
from pathlib import Path

from safeopt_hil.analysis.export.subject import described
from safeopt_hil.domain.errors import InputError
from safeopt_hil.runs.folder import read_run
from safeopt_hil.runs.paths import Place
from safeopt_hil.runs.sweeps import read_sweeps


def export_nwb(folder: Place, path: Place, *, species: str, sex: str, age: str) -> Path:
    """Write the run in `folder` to a new file. The DANDI archive requires the subject's species, sex and age."""
    path, subject = Path(path), described(species, sex, age)
    if find_spec("pynwb") is None:
        raise InputError('Writing NWB needs pynwb. In a clone of the project, run: pip install ".[nwb]"')
    if path.exists():
        raise InputError(f"{path} already exists, and an export never overwrites anything. Choose another name.")
    state = read_run(folder)
    from safeopt_hil.analysis.export.nwb import write

    draft = path.with_name(f".{secrets.token_hex(4)}.nwb")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write(draft, state, read_sweeps(folder), subject)
        return draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)
