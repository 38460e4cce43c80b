"""Everything about a run that is settled before a port is opened: from the options, or from the run to resume."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import InputError, StudyError
from safeopt_hil.domain.study import Study
from safeopt_hil.engine import events
from safeopt_hil.engine.engine import Engine, replay
from safeopt_hil.runs import earlier, folder
from safeopt_hil.runs.backends import with_ports
from safeopt_hil.runs.journal import Journal
from safeopt_hil.search.feasibility import growth_problems
from safeopt_hil.study import size
from safeopt_hil.study.reference import check_reference


@dataclass(frozen=True)
class Options:
    """None leaves a choice to the study, or to the run that is resumed."""

    backend: r.Backend | None
    ports: r.Ports
    trials: int | None
    seed: int | None
    recording: str | None
    after: tuple[Path, ...]
    confirm: bool = False

    def __post_init__(self) -> None:
        if self.trials is not None and not 1 <= self.trials <= size.TRIALS:
            raise InputError(f"A run has from 1 to {size.TRIALS:,} trials, not {self.trials}. Change --trials.")
        if self.seed is not None and self.seed < 0:
            raise InputError(f"A seed is a whole number from 0 up, not {self.seed}. Change --seed.")


@dataclass(frozen=True)
class Plan:
    """`opening` is the header or the resume record, still without its time and its devices.

    `given` is the study as it was given for a resume, since its ports may differ from the stored one's.
    """

    state: Engine
    opening: r.Header | r.Resume
    guides: list[r.Guide | r.Note] = field(default_factory=list)
    given: Study | None = None

    @property
    def wired(self) -> Study:
        """The study on the ports that this run uses."""
        return with_ports(replace(self.given or self.state.study, trials=self.opening.trials), self.opening.ports)

    @property
    def trials_left(self) -> int:
        return max(self.opening.trials - len(self.state.rows), 0)


def new_plan(study: Study, options: Options) -> Plan:
    if options.backend is None:
        raise InputError("Say what to run on: --device sim for the simulator, or --device serial for a stimulator.")
    if options.recording is not None and options.backend not in r.SIMULATED:
        raise InputError("A recording stands in for the subject, so --recording needs --device sim or --port virtual.")
    if study.limits is None:
        raise StudyError(
            "This study serves the Python API alone. To run it, add limits: amplitude, charge_per_phase and rest."
        )
    if problems := growth_problems(study):
        raise StudyError(f"{' '.join(problems)} No pulse was sent.")
    check_reference(study)
    chosen = {"trials": options.trials or study.trials, "ports": options.ports, "recording": options.recording}
    chosen["confirm"] = options.confirm
    header = folder.signed(events.header(study, options.backend, options.seed or 0), study).model_copy(update=chosen)
    inherited = [earlier.inherit(study, each, options.backend in r.SIMULATED) for each in options.after]
    header = header.model_copy(update={"ceilings": inherited[-1].ceilings if inherited else []})
    guides = [record for each in inherited for record in each.records]
    return Plan(Engine(folder.as_run(study, header, header.trials), header), header, guides)


def resumed_plan(
    path: Path, stored: Study, journal: Journal, options: Options, given: Study | None, each: Callable[[Engine], None]
) -> Plan:
    """`each` is called after every record that is replayed."""
    if (header := folder.header_of(path, stored, journal.records)) is None:
        return new_plan(stored, options)
    if header.backend == "optimizer":
        raise InputError("An Optimizer kept that journal. Go on with Optimizer(study, journal=FOLDER).")
    if (options.backend, options.ports.stimulator, header.backend) != ("serial", None, "virtual"):
        earlier.require_same("device", options.backend, header.backend)
    earlier.require_same("seed", options.seed, header.seed)
    earlier.require_same("recording", options.recording, header.recording)
    if options.after:
        raise InputError("A resumed run keeps the guidance that it began with. Leave out --after.")
    was = [record for record in journal.records if isinstance(record, r.Opening)][-1]
    ports = was.ports.model_copy(update=options.ports.model_dump(exclude_defaults=True))
    resume = r.Resume(
        t=0.0, wall=0.0, software=folder.software(), trials=options.trials or was.trials, devices={}, ports=ports
    )
    resume = resume.model_copy(update={"confirm": options.confirm or was.confirm})
    return Plan(replay(folder.as_run(stored, header, resume.trials), journal.records, each), resume, given=given)
