"""What must be agreed and shown before the first pulse of a run, or of a resume, that can reach a subject."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from safeopt_devices.clock import VirtualClock
from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import InputError
from safeopt_hil.runs.plan import Plan
from safeopt_hil.runs.signal_check import check_signals

GoAhead = Callable[[Plan, Mapping[str, r.Device], Host], None]
NO_STATED_RISK = (
    "certificate: lipschitz has no stated risk. It trusts a GP's bounds, and a subject who is steeper or noisier than "
    "the GP expects can be taken past a limit. certificate: measured has a stated risk."
)
ACCEPTANCE = "no stated risk"
_IN_A_SCRIPT = "give --accept-no-stated-risk, or accept_no_stated_risk=True to run_study"


@dataclass(frozen=True)
class Consent:
    """The caller's part of the go-ahead. `run_study` describes each field."""

    go_ahead: GoAhead | None
    attended: bool
    accept_no_stated_risk: bool

    def require_possible(self, plan: Plan, host: Host) -> None:
        """Refuse, before a port is opened, a run that needs a consent which nobody is there to give."""
        if _has_no_stated_risk(plan, host) and not (self.accept_no_stated_risk or self.attended):
            raise InputError(f"{NO_STATED_RISK} No pulse was sent. To use it all the same, {_IN_A_SCRIPT}.")

    def obtain(
        self, plan: Plan, devices: Mapping[str, r.Device], host: Host, read_at_rest: Callable[[], dict[str, float]]
    ) -> dict[str, object]:
        """Go through the go-ahead with the devices open. Returns what the journal's opening record says of it."""
        if self.go_ahead is not None:
            self.go_ahead(plan, devices, host)
        has_no_stated_risk = _has_no_stated_risk(plan, host)
        if has_no_stated_risk and not self.accept_no_stated_risk:
            answer = _ask(host, f'{NO_STATED_RISK}\nTo use it all the same, type "{ACCEPTANCE}":', _IN_A_SCRIPT)
            if answer.strip('"').split() != ACCEPTANCE.split():
                raise InputError(f'The answer was not "{ACCEPTANCE}", so no pulse was sent.')
        checked = []
        if self.attended and _may_fire_for_real(plan):
            checked = check_signals(plan.state.study, read_at_rest, host, partial(_wait_for, host))
        return {"signals_checked": checked, "no_stated_risk_accepted": has_no_stated_risk}


def _may_fire_for_real(plan: Plan) -> bool:
    return plan.state.header.backend not in r.SIMULATED and plan.trials_left > 0


def _has_no_stated_risk(plan: Plan, host: Host) -> bool:
    """On a virtual clock no rest takes any time, so the caller's own devices must be simulated ones."""
    is_real = _may_fire_for_real(plan) and not isinstance(host.clock, VirtualClock)
    return is_real and plan.state.study.certificate == "lipschitz"


def _wait_for(host: Host, instruction: str) -> None:
    if _ask(host, instruction, "add --yes, which leaves out the check of the signals") not in ("", "y", "yes"):
        raise InputError("The answer was not Enter alone, so no pulse was sent.")


def _ask(host: Host, question: str, in_a_script: str) -> str:
    nobody = InputError(f"Nobody answered at the go-ahead, so no pulse was sent. In a script, {in_a_script}.")
    if host.operator is None:
        raise nobody
    try:
        return host.operator.ask(question, host.idle).strip().casefold()
    except DeviceError as error:
        host.idle()  # raises again if the error was the stimulator's
        raise nobody from error
