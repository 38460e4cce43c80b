"""The parts of the NWB file. Its core schema has no type for this stimulation or for EMG, so plain ones are used."""

import hashlib
import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from hdmf.common import DynamicTable, VectorData
from pynwb import NWBHDF5IO, H5DataIO, NWBFile, TimeSeries
from pynwb.epoch import TimeIntervals
from pynwb.file import Subject

from safeopt_devices.signal_units import factor
from safeopt_devices.sweeps import Sweeps
from safeopt_hil.domain.records import SIMULATED
from safeopt_hil.domain.space import Floats
from safeopt_hil.engine.engine import Engine
from safeopt_hil.runs.folder import STUDY
from safeopt_hil.runs.outputs import Cell, summarise, trial_table
from safeopt_hil.runs.thresholds import threshold_table

RESERVED = ("id", "name", "description", "colnames", "columns", "tags", "timeseries", "fields", "parent", "children")
"""A table has its own use for these names, and for those that end as below."""
RESERVED_ENDINGS = ("_time", "_index")
SHORTEST_S = 1e-6
"""The length that is given to a trial with no train, since NWB wants it to end after it starts."""
NO_UNIT = "n.a."


def write(path: Path, state: Engine, sweeps: Mapping[int, Mapping[str, Sweeps]], subject: Mapping[str, str]) -> None:
    study, header = state.study, state.header
    simulated = " of a simulated subject" if header.backend in SIMULATED else ""
    file = NWBFile(
        session_description=f"Closed-loop stimulation{simulated}, with safeopt-hil {header.software}.",
        identifier=hashlib.sha256(header.model_dump_json().encode()).hexdigest(),
        session_start_time=datetime.fromtimestamp(header.wall - header.t, UTC),
        subject=Subject(subject_id=_name(study.subject or "unnamed"), description=_text(study.subject), **subject),
        notes=json.dumps(summarise(state), indent=2),
        source_script=study.text,
        source_script_file_name=STUDY,
    )
    for role, device in header.devices.items():
        file.create_device(name=_name(role), description=_text(f"{device.model} {device.detail}".strip()))
    if state.rows:
        _add_trials(file, state)
        _add_sweeps(file, state, sweeps)
    headers, *thresholds = threshold_table(state)
    if thresholds:
        columns = _columns(list(map(str, headers)), thresholds, {})
        file.add_analysis(DynamicTable(name="thresholds", description="As thresholds.csv.", columns=columns))
    with NWBHDF5IO(path, "w") as io:
        io.write(file)


def _add_trials(file: NWBFile, state: Engine) -> None:
    rows, units = state.rows, state.study.units
    starts = np.array([row.intent.t for row in rows])
    stops = np.add(starts, [row.train.duration_us / 1e6 if row.train else SHORTEST_S for row in rows])
    file.trials = _intervals("trials", "As trials.csv.", starts, stops, _columns(*trial_table(state), units))
    readings = file.create_processing_module(name="misc", description="Each signal's reading in each trial.")
    for signal in dict.fromkeys(signal for row in rows for signal in row.readings):
        values = np.array([row.readings.get(signal, math.nan) for row in rows])
        about = f"The readings of {signal}. `trials` says which are valid."
        readings.add(_series(_name(signal, readings.data_interfaces), about, values, units.get(signal, ""), starts))
    if fields := list(dict.fromkeys(name for row in rows for name in row.intent.train)):
        trains = _columns(fields, [[row.intent.train.get(name) for name in fields] for row in rows], {})
        file.add_time_intervals(_intervals("trains", "Each train as it was commanded.", starts, stops, trains))
        currents: dict[str, list[float | None]] = {
            "commanded": [row.train.amplitude_ua if row.train else None for row in rows],
            "measured": [row.result.current_ua if row.result else None for row in rows],
        }
        for kind, values_ua in currents.items():
            if any(each is not None for each in values_ua):
                about = f"The {kind} amplitude of each train. `trains` has the waveform."
                file.add_stimulus(_series(f"{kind}_amplitude", about, np.array(values_ua, float), "uA", starts))


def _add_sweeps(file: NWBFile, state: Engine, sweeps: Mapping[int, Mapping[str, Sweeps]]) -> None:
    """A signal's sweeps are joined in one series. Where two overlap, the samples that they share stand once."""
    pieces: dict[tuple[str, str], list[tuple[Floats, Floats]]] = {}
    windows: list[tuple[float, float, int, str]] = []
    for row in state.rows:
        for signal, each in sweeps.get(row.number, {}).items():
            for samples, pulse_s in zip(each.samples, each.pulses_s or (0.0,), strict=True):
                at_s = row.intent.t + pulse_s
                pieces.setdefault((signal, each.unit), []).append((at_s + each.times_ms / 1e3, samples))
                if each.window_s and each.pulses_s:
                    windows.append((at_s + each.window_s[0], at_s + each.window_s[1], row.number, signal))
    for (signal, unit), parts in pieces.items():
        times, samples = map(np.concatenate, zip(*parts, strict=True))
        new = np.append(True, times[1:] > np.maximum.accumulate(times)[:-1] + 1e-9)
        about = f"The raw sweeps of {signal}, placed by the time at which each train was permitted."
        file.add_acquisition(_series(_name(signal, file.acquisition), about, samples[new], unit, times[new]))
    if windows:
        starts, stops, *cells = zip(*sorted(windows), strict=True)
        columns = _columns(["trial", "signal"], list(zip(*cells, strict=True)), {})
        file.add_time_intervals(_intervals("windows", "The stretches that were measured.", starts, stops, columns))


def _series(name: str, about: str, values: Floats, unit: str, times: Floats) -> TimeSeries:
    """In SI units where it can be, and with a rate in place of times that are evenly spaced."""
    steps = np.unique(np.diff(times).round(9))
    timing = {"timestamps": H5DataIO(times, compression="gzip", compression_opts=1, shuffle=True)}
    if len(times) > 2 and len(steps) == 1 and steps[0] > 0:
        timing = {"starting_time": times[0], "rate": 1 / steps[0]}
    scaled = ((si, factor(unit, symbol)) for si, symbol in (("volts", "V"), ("amperes", "A")))
    unit, conversion = next(((si, size) for si, size in scaled if size), (unit or NO_UNIT, 1.0))
    return TimeSeries(name=name, description=_text(about), data=values, unit=unit, conversion=conversion, **timing)


def _intervals(name: str, about: str, starts: Any, stops: Any, columns: list[VectorData]) -> TimeIntervals:
    times = [
        VectorData(name=f"{end}_time", description="In seconds from the start of the run.", data=np.asarray(values))
        for end, values in (("start", starts), ("stop", stops))
    ]
    return TimeIntervals(name=name, description=about, columns=[*times, *columns])


def _columns(headers: list[str], rows: Sequence[Sequence[Cell]], units: Mapping[str, str]) -> list[VectorData]:
    """An empty cell is NaN among numbers. A description has the header as it was, and a reading's unit."""
    columns: dict[str, VectorData] = {}
    for header, cells in zip(headers, zip(*rows, strict=True), strict=True):
        is_text = any(isinstance(cell, str) for cell in cells)
        data = [_text(cell) for cell in cells] if is_text else np.array([math.nan if c is None else c for c in cells])
        name = _name(header, [*RESERVED, *columns])
        about = f"{header}, in {units[header]}" if header in units else header
        columns[name] = VectorData(name=name, description=_text(about), data=data)
    return list(columns.values())


def _name(wanted: str, taken: Collection[str] = ()) -> str:
    """The nearest name that NWB allows."""
    name = re.sub(r"[/\\:\0]|^\.|^$", "_", wanted)
    while name in taken or name.endswith(RESERVED_ENDINGS):
        name += "_"
    return name


def _text(cell: Cell) -> str:
    return "" if cell is None else str(cell).replace("\0", " ")
