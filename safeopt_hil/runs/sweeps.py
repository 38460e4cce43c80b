"""A run's raw sweeps: sweeps/000017.npz holds those of trial 17. docs/journal.md gives the layout."""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from safeopt_devices.protocols import Sensor
from safeopt_devices.sweeps import HasSweeps, Sweeps
from safeopt_hil.domain.errors import InputError
from safeopt_hil.runs.files import JOURNAL, SWEEPS
from safeopt_hil.runs.folder import replace_file
from safeopt_hil.runs.journal import WriteError
from safeopt_hil.runs.paths import Place


class SweepKeeper:
    """Each trial has a file of its own, which appears whole. So a kill spoils none, and a resume only adds to them."""

    def __init__(self, sensors: Sequence[Sensor]) -> None:
        self._sensors = [sensor for sensor in sensors if isinstance(sensor, HasSweeps) and callable(sensor.raw_sweeps)]
        self._unwritten: dict[int, dict[str, Sweeps]] = {}

    def collect(self, trial: int) -> None:
        """Copy this trial's sweeps from the sensors. It does not wait for the disk."""
        for sensor in self._sensors:
            for signal, sweeps in sensor.raw_sweeps(trial).items():
                if not isinstance(sweeps, Sweeps):
                    raise InputError(f"raw_sweeps gave no Sweeps for {signal}. Use safeopt_devices.sweeps.Sweeps.")
                self._unwritten.setdefault(trial, {})[str(signal)] = sweeps.bounded()

    def write(self, folder: Path) -> None:
        while self._unwritten:
            trial, by_signal = self._unwritten.popitem()
            path = _path(folder, trial)
            try:
                path.parent.mkdir(exist_ok=True)
                replace_file(path, _encode(by_signal))
            except OSError as error:
                raise WriteError(
                    f"Cannot write {path} ({error.strerror}). Free some disk space, then resume."
                ) from error


class StoredSweeps(Mapping[int, dict[str, Sweeps]]):
    """By trial and then by signal. A trial's file is read when that trial is asked for."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._trials = dict.fromkeys(
            sorted(int(path.stem) for path in (folder / SWEEPS).glob("*.npz") if path.stem.isdecimal())
        )

    def __len__(self) -> int:
        return len(self._trials)

    def __iter__(self) -> Iterator[int]:
        return iter(self._trials)

    def __contains__(self, trial: object) -> bool:
        return trial in self._trials

    def __getitem__(self, trial: int) -> dict[str, Sweeps]:
        if trial not in self._trials:
            raise KeyError(trial)
        path = _path(self._folder, trial)
        try:
            with path.open("rb") as raw, np.load(raw, allow_pickle=False) as file:
                about = json.loads(str(file["about"]))
                return {name: Sweeps(file[each.pop("array")], **each).bounded() for name, each in about.items()}
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged. Restore it from a copy, or remove it.") from error


def read_sweeps(folder: Place) -> StoredSweeps:
    """The raw sweeps of a run, as `read_sweeps(folder)[trial][signal]`. It is empty if no sensor had any."""
    if not (Path(folder) / JOURNAL).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {JOURNAL}. Give the folder that `run` made.")
    return StoredSweeps(Path(folder))


def _path(folder: Path, trial: int) -> Path:
    return folder / SWEEPS / f"{trial:06d}.npz"


def _encode(by_signal: Mapping[str, Sweeps]) -> bytes:
    """Arrays are numbered, since a signal's name may be any text."""
    about = {signal: {**vars(sweeps), "array": f"arr_{k}"} for k, (signal, sweeps) in enumerate(by_signal.items())}
    arrays = [each.pop("samples") for each in about.values()]
    data = io.BytesIO()
    np.savez(data, *arrays, about=json.dumps(about))
    return data.getvalue()
