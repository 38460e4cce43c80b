"""A lab's own rig, as the interlock sees it: a stimulator, a sensor and a router that answer over HTTP.

All of this runs on the run's own thread, which takes the requests from a queue whenever it waits for the rig.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from queue import Empty, SimpleQueue
from threading import Event, Lock

from safeopt_devices.capabilities import Capabilities
from safeopt_devices.errors import Interrupted
from safeopt_devices.host import POLL_S, Host
from safeopt_devices.protocols import FIRST, SECOND, Delivery, Identity, Train
from safeopt_hil.domain import records as r
from safeopt_hil.domain.doublets import doublet_signals, larger
from safeopt_hil.domain.observation import usable
from safeopt_hil.domain.study import Study
from safeopt_hil.runs.desk import Desk
from safeopt_hil.service.messages import Answer, Report, Request, error
from safeopt_hil.study.trains import WHOLE_NUMBERS

AT_REST = 0
"""The trial number of readings with no pulse."""
STOP_GRACE_S = 1.0
"""After a stop, how long the rig still has to report its trial, and again to hear that the run has ended."""


class OutsideRig:
    """A trial is permitted only while the rig is asking for one, and is given to that one request alone."""

    def __init__(self, study: Study, host: Host, result_within_s: float, opened: Callable[[], None]) -> None:
        self._study, self._host, self._within_s, self._opened = study, host, result_within_s, opened
        self._inbox: SimpleQueue[Request] = SimpleQueue()
        self._door = Lock()
        self._desk: Desk | None = None
        self._asking: Request | None = None
        self._owed: int | None = None
        self._last_given = 0
        self._wanted: list[str] = []
        self._reported: Request | None = None
        self._readings: dict[str, float] = {}
        self._kept_late: set[int] = set()
        self._ended: Answer | None = None
        self._is_shut = self._has_heard = self._unsure_when_fired = False

    def submit(self, request: Request) -> None:
        """The one method for other threads."""
        with self._door:
            self._answer(request) if self._is_shut else self._inbox.put(request)

    def open(self) -> Identity:
        announce, self._opened = self._opened, lambda: None
        announce()
        return Identity("outside rig")

    def join_run(self, desk: Desk) -> None:
        self._desk, self._last_given = desk, len(desk.state.rows)

    def capabilities(self) -> Capabilities:
        return WHOLE_NUMBERS

    def check(self, train: Train) -> None:
        """Only the rig knows what it can make."""

    def select(self, trial: int, electrode: str) -> None:
        """The rig is told the electrode with the rest of the setting."""

    def arm(self, trial: int, train: Train | None) -> None:
        """The rig arms its own sensors."""

    def program(self, train: Train | None) -> None:
        """Wait for the rig to ask, so that a permit never lies unused.

        A trial that was given up may have fired at any time until then, so a whole rest follows.
        """
        while self._asking is None and not (self._desk and self._desk.state.stopped):
            self._host.idle()
            self._take(POLL_S)
        if train is not None and self._unsure_when_fired and self._study.limits:
            self._unsure_when_fired = False
            self._host.wait(self._study.limits.rest_s)

    def fire(self, abort: Event) -> Delivery:
        assert self._desk is not None
        row = self._desk.state.rows[-1]
        assert row.train is not None
        needed = self._study.needed(row.intent.purpose == "reference")
        wanted = self._sent_for(signal for signal in needed if row.intent.rated or signal not in self._study.rated)
        told = {"setting": row.intent.setting, "train": row.intent.train}
        report = self._exchange(row.number, told, wanted, self._within_s + row.train.duration_us / 1e6)
        return Delivery(current_ua=report.current_ua if report else None)

    def read(self, trial: int) -> Mapping[str, float]:
        if trial == AT_REST:
            self.program(None)
            self._readings = {}
            if self._asking is not None:
                wanted = self._sent_for(signal for signal in self._study.signals if signal not in self._study.rated)
                self._exchange(AT_REST, {"setting": None}, wanted, self._within_s)
                self.keepalive()
        return self._readings

    def keepalive(self) -> None:
        """Acknowledge a result, once it is on disk."""
        request = self._reported
        if request and request.report and (request.report.trial == AT_REST or self._is_saved(request.report.trial)):
            self._reported = None
            request.answer.set_result(Answer({"trial": request.report.trial, "recorded": True}))

    def stop(self) -> bool:
        """All that can be done is to permit no more. Only a train that the rig has yet to report may be going on."""
        return not self._owed

    def close(self) -> None:
        """The service goes on until `shut`, to tell the rig of the end."""

    def tell_end(self, ended: Mapping[str, object]) -> None:
        """Wait for the rig's next request, though no longer than for a result, and answer it with this."""
        self._end(ended)
        self._serve_for(self._within_s, lambda: self._has_heard)

    def shut(self) -> None:
        """From now on every request is answered at once."""
        if self._ended is None:
            self._end({"ended": "interrupted", "reason": "The service was stopped."})
        with self._door:
            self._is_shut = True
            self._take(0)

    def _exchange(self, trial: int, told: Mapping[str, object], wanted: list[str], within_s: float) -> Report | None:
        """Give the rig a trial, and wait for its result. None if that never came."""
        self._take(0)  # a rig that was restarted during the rest has asked again
        asking, self._asking = self._asking, None
        assert asking is not None
        self._owed, self._wanted, self._readings = trial, wanted, {}
        self._last_given = max(self._last_given, trial)
        asking.answer.set_result(Answer({"trial": trial, **told, "signals": wanted}))
        self._serve_for(within_s, lambda: self._reported is not None)
        if self._reported is None and self._host.abort.is_set():
            raise Interrupted
        self._owed = None
        self._unsure_when_fired |= self._reported is None
        if report := self._reported.report if self._reported else None:
            self._readings = {signal: math.nan if each is None else each for signal, each in report.readings.items()}
        return report

    def _serve_for(self, seconds: float, until: Callable[[], bool]) -> None:
        clock = self._host.clock
        end_s = clock.now() + seconds
        while not until() and clock.now() < end_s:
            end_s = min(end_s, clock.now() + STOP_GRACE_S) if self._host.abort.is_set() else end_s
            self._take(POLL_S)

    def _take(self, wait_s: float) -> None:
        """Deal with the requests that have come, up to the result that is owed."""
        with suppress(Empty):
            while self._reported is None:
                request, wait_s = self._inbox.get(timeout=wait_s), 0
                self._answer(request)

    def _answer(self, request: Request) -> None:
        try:
            answer = self._next(request) if request.report is None else self._result(request, request.report)
        except BaseException:
            request.answer.set_result(_NOT_SAVED)
            raise
        if answer is not None:
            request.answer.set_result(answer)

    def _next(self, request: Request) -> Answer | None:
        if self._ended is not None:
            self._has_heard = True
            return self._ended
        if self._owed is not None:
            remedy = f'Send it, or {{"trial": {self._owed}, "lost": true}}. It is never permitted again.'
            return _conflict("owed", f"The result of trial {self._owed} is owed. {remedy}", trial=self._owed)
        if self._asking is not None:
            self._asking.answer.set_result(_conflict("replaced", "A newer request for the next trial has come."))
        self._asking = request
        return None

    def _result(self, request: Request, report: Report) -> Answer | None:
        trial, desk = report.trial, self._desk
        if trial == self._owed:
            if not report.lost and (missing := [name for name in self._wanted if name not in report.readings]):
                remedy = "Nothing was recorded. Send it again, with null for a reading that could not be taken."
                return error(HTTPStatus.BAD_REQUEST, "malformed", f"There is no {', '.join(missing)}. {remedy}")
            self._reported = request
            return None
        if desk is None and trial > AT_REST:
            return _NOT_SAVED
        if desk is None or not AT_REST < trial <= self._last_given:
            return _conflict("not_owed", f"No result of trial {trial} is owed. Nothing was recorded.")
        result = desk.state.rows[trial - 1].result
        if trial in self._kept_late or (result and result.readings and self._is_saved(trial)):
            return _conflict("repeated", f"Trial {trial} already has its result, which stands.")
        return _NOT_SAVED if self._ended else self._keep_late(desk, report)

    def _keep_late(self, desk: Desk, report: Report) -> Answer:
        """It certifies nothing. But a sign of harm is never dropped."""
        trial, readings = report.trial, usable(report.readings)
        self._kept_late.add(trial)
        self._unsure_when_fired = True
        sent = json.dumps({"readings": readings, "current_ua": report.current_ua})
        text = f"The result of trial {trial} came late, and certifies nothing: {sent}"
        for start in range(0, len(text), r.MAX_TEXT):
            desk.write(r.Note(**desk.stamp(), text=text[start : start + r.MAX_TEXT]))
        for each in desk.state.study.constraints:
            value = (readings | larger(readings)).get(each.signal)
            if value is not None and each.excess(value) > each.excess(each.stop_at):
                found = f"{each.signal} read {self._study.level(each.signal, value)}, against '{each}'"
                desk.write(r.Halt(**desk.stamp(), reason=f"In the late result of trial {trial}, {found}."))
        return _conflict(
            "late", f"Trial {trial} had been given up. Its result is in the journal, and certifies nothing."
        )

    def _end(self, ended: Mapping[str, object]) -> None:
        self.keepalive()
        if self._reported is not None:
            self._reported.answer.set_result(_NOT_SAVED)
        asking, self._asking, self._reported, self._owed = self._asking, None, None, None
        self._ended = Answer(dict(ended))
        if asking is not None:
            self._answer(asking)

    def _is_saved(self, trial: int) -> bool:
        records = reversed(self._desk.journal.records) if self._desk else ()
        last = next((each for each in records if isinstance(each, r.Intent | r.Result) and each.trial == trial), None)
        return isinstance(last, r.Result)

    def _sent_for(self, signals: Iterable[str]) -> list[str]:
        """What the rig must send for these signals: of a doublet, each pulse's own reading."""
        muscles = doublet_signals(self._study.doublets) | {muscle: muscle for muscle in self._study.doublets}
        pulses = ([muscles[name] + FIRST, muscles[name] + SECOND] if name in muscles else [name] for name in signals)
        return list(dict.fromkeys(name for names in pulses for name in names))


_NOT_SAVED = error(
    HTTPStatus.SERVICE_UNAVAILABLE,
    "not_saved",
    "The run is not going on, so this result is not in its journal. Keep it, and send it again once the run goes on.",
)


def _conflict(code: str, message: str, **more: object) -> Answer:
    return error(HTTPStatus.CONFLICT, code, message, **more)
