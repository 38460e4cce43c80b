"""RHX 3.4.0 with an RHS controller, as its command socket and its waveform socket show it."""

import re

import numpy as np
from numpy.typing import NDArray

from safeopt_simulators.firmware import intan_settings as settings
from safeopt_simulators.firmware.base import Emulator
from safeopt_simulators.firmware.inputs import Inputs, Recorder
from safeopt_simulators.firmware.intan_board import Board, Sequencer
from safeopt_simulators.firmware.intan_settings import Items

UPLOAD_US = 20_000
HALT_US = 10_000
TRIGGER_US = 1000
"""No source gives these three delays: of an upload for each channel, of a stop, and of a trigger."""
FRAMES = 128
BOARD_INPUTS = (*(f"analog-in-{n}" for n in range(1, 9)), *(f"digital-in-{n:02d}" for n in range(1, 17)))
WORD_COUNTS = {
    "set": ((3,), "Set commands require a parameter and a value"),
    "get": ((2,), "Get commands require a parameter"),
    "execute": ((2, 3), "Execute commands require an action"),
}
Batch = list[tuple[int, str]]


class WaveformSocket(Emulator):
    """It only sends, and only what the controller puts in its outbox."""

    tcp_port = 5001

    def receive(self, data: bytes) -> None:
        """RHX reads nothing here."""

    def advance(self, until_us: int) -> None:
        self.now_us = until_us

    def next_event_us(self) -> None:
        return None

    def reboot(self) -> None:
        self.outbox.clear()

    @property
    def output_on(self) -> bool:
        return False


class IntanEmulator(Emulator, Recorder):
    """It has the headstages that the study's channels need, or all four.

    Attributes:
        about: What `get` says of the program and the controller.
        items: RHX's settings, by channel name. The hardware's are in `board`.
    """

    tcp_port = 5000

    def __init__(self, config: object) -> None:
        super().__init__()
        self.stream = self.parts["stream"] = WaveformSocket()
        self.rate_hz = int(getattr(config, "sample_rate", 30_000))
        step_ua = getattr(config, "current_step", 10)
        self.about = {"Type": "ControllerStimRecord", "Version": "3.4.0", "Synthetic": "False", "Playback": "False"}
        self.about |= {"HeadstagePresent": "True", "SampleRateHertz": str(self.rate_hz)}
        self.about["StimStepSizeMicroAmps"] = f"{step_ua:g}"
        self.board = Board(self.rate_hz, step_ua)
        self.headstages = dict.fromkeys("abcd", 0)
        self._inputs: Inputs | None = None
        self._recording = False
        self._bursts = 0
        named = getattr(config, "channels", {}) or {"": getattr(config, "channel", 0)}
        for channel in (31, 63, 95, 127) if None in named.values() else named.values():
            self._add_headstage(channel)
        self.reboot()

    def plug_in(self, inputs: Inputs) -> None:
        self._inputs, config = inputs, inputs.config
        for name in (*map(config.channel_of, config.signals), *([config.artifact.channel] if config.artifact else [])):
            self._add_headstage(_number(_native(name)))
        self.reboot()

    def reboot(self) -> None:
        self._halt()
        numbers = [32 * at + n for at, count in enumerate(self.headstages.values()) for n in range(count)]
        self.board.sequencers = {number: Sequencer() for number in numbers}
        self.items = {_name(number): Items(settings.AMPLIFIER) for number in numbers}
        self.items |= {name: Items(settings.BOARD_INPUT) for name in BOARD_INPUTS}
        self.items[""] = Items({"TCPNumberDataBlocksPerWrite": (range(1, 101), "10")})
        self._running = self._listening = False
        self._halt_at_us: int | None = None
        self._upload_until_us: int | None = None
        self._after_upload: Batch = []
        self._after_run: Batch = []
        self._selected: list[tuple[str, str]] = []
        self._sent = 0

    @property
    def output_on(self) -> bool:
        armed = any(each.registers.enabled for each in self.board.sequencers.values())
        return self.in_train or (self.board.stimulates and armed)

    @property
    def in_train(self) -> bool:
        return any(steps for each in self.board.playing.values() for steps, _ in each.registers.phases)

    def receive(self, data: bytes) -> None:
        """Each read is parsed as it is, with no regard to the one before."""
        commands = [command for command in data.decode("latin-1").lower().split(";") if command.strip()]
        self._obey(list(enumerate(commands, 1)))

    def press(self, key: str) -> None:
        """One of F1 to F8, in RHX's window or by a command."""
        if self.board.stimulates and self.about["Synthetic"] == "False":
            self._bursts += 1
            for sequencer in self.board.sequencers.values():
                sequencer.trigger(
                    f"KeyPress{key.upper()}", self.board.sample_at(self.now_us + TRIGGER_US), self._bursts
                )

    def next_event_us(self) -> int | None:
        due = [self._halt_at_us, self._upload_until_us]
        if self.board.began_us is not None:
            due += [self.board.time_of(each.end) for each in self.board.playing.values()]
            if self._selected and self._listening:
                write = self._write_frames
                due.append(self.board.time_of((self.board.sample_at(self.now_us) // write + 1) * write))
        return min((each for each in due if each is not None), default=None)

    def advance(self, until_us: int) -> None:
        while True:
            due = [each for each in (self._halt_at_us, self._upload_until_us) if each is not None]
            self.now_us = min([*due, until_us])
            if self.board.began_us is not None:
                self.pulses += self.board.play(self.now_us, self.load_ohm)
                self._send_frames()
            if self.now_us == self._halt_at_us:
                self._halt()
                held, self._after_run, self._halt_at_us = self._after_run, [], None
            elif self.now_us == self._upload_until_us:
                held, self._after_upload, self._upload_until_us = self._after_upload, [], None
            else:
                return
            self._obey(held)

    def _obey(self, batch: Batch) -> None:
        """A run or an upload holds back the rest of its batch. Later batches are served meanwhile."""
        for at, (number, command) in enumerate(batch, 1):
            was_running, was_uploading = self._running, self._upload_until_us is not None
            self.outbox += self._reply_to(number, command.split()).encode("latin-1")
            if self._running and not was_running:
                self._after_run += batch[at:]
                return
            if self._upload_until_us is not None and not was_uploading:
                self._after_upload = batch[at:]
                return

    def _reply_to(self, number: int, words: list[str]) -> str:
        if words[0] not in WORD_COUNTS:
            return f"Error - Command {number}: Unrecognized command"
        counts, complaint = WORD_COUNTS[words[0]]
        if len(words) not in counts:
            return f"Error - Command {number}: {complaint}"
        if words[0] == "execute":
            return self._execute(words[1], "".join(words[2:]))
        if words[:2] == ["set", "runmode"]:
            return self._set_run_mode(words[2])
        owner, _, name = words[1].rpartition(".")
        if (items := self.items.get(owner)) is None or name not in items.names:
            return self._get(words[1]) if words[0] == "get" else "Unrecognized parameter"
        name = items.names[name]
        if words[0] == "get":
            return f"Return: {name} {items[name]}"
        if not owner and self._running:
            return f"{name} cannot be set while controller is running."
        return items.assign(name, words[2])

    def _get(self, name: str) -> str:
        if name == "currenttimestamp":
            return f"Return: {self.board.sample_at(self.now_us) if self._running else -1}"
        if name[1:] == ".numberamplifierchannels" and name[0] in self.headstages:
            return f"Return: NumberAmplifierChannels {self.headstages[name[0]]}"
        values = self.about | {
            "RunMode": "Run" if self._running else "Stop",
            "UploadInProgress": str(self._upload_until_us is not None),
            "TCPWaveformDataOutputPort": str(self.stream.tcp_port),
            "TCPWaveformDataOutputConnectionStatus": "Pending" if self._listening else "Disconnected",
        }
        found = (f"Return: {each} {value}" for each, value in values.items() if each.lower() == name)
        return next(found, "Unrecognized parameter")

    def _set_run_mode(self, mode: str) -> str:
        if mode not in ("run", "stop"):
            return "Invalid value for SetRunMode command"
        if mode == "stop":
            if not self._running:
                return "Board must be running in order to stop"
            self._running, self._halt_at_us = False, self.now_us + HALT_US
        elif self._running or self._halt_at_us is not None:
            return "Board must be stopped in order to start running"
        elif self._upload_until_us is not None:
            return (
                "Error - To avoid data corruption, controller cannot start running until previously started upload "
                "function completes"
            )
        else:
            self._run()
        return ""

    def _execute(self, action: str, argument: str) -> str:
        if action == "uploadstimparameters":
            return self._upload(argument)
        if action == "manualstimtriggerpulse" and argument:
            self.press(argument)
        elif (action, argument) == ("connecttcpwaveformdataoutput", ""):
            self._listening = True
        elif (action, argument) == ("clearalldataoutputs", ""):
            for items in self.items.values():
                items.update(dict.fromkeys(items.keys() & settings.STREAMS.keys(), "False"))
        else:
            return "Unrecognized action"
        return ""

    def _upload(self, name: str) -> str:
        if self._running and not name:
            return "UploadStimParameters cannot be executed while the board is running"
        if not (chosen := [number for number in self.board.sequencers if not name or name == _name(number)]):
            return ""
        if self._upload_until_us is not None:
            return "Error - Another upload cannot be started until the previous upload completes"
        self.pulses += self.board.freeze(self.now_us, self.load_ohm)
        for number in chosen if self.about["Synthetic"] == "False" else ():
            sequencer, items = self.board.sequencers[number], self.items[_name(number)]
            sequencer.registers = settings.uploaded(items, sequencer.registers, self.rate_hz, self.board.step_ua)
        self._upload_until_us = self.now_us + UPLOAD_US * len(chosen)
        return ""

    def _run(self) -> None:
        self._running, self._sent = True, 0
        self.board.run(self.now_us)
        self._selected = [
            (name, band) for name, items in self.items.items() for band in settings.STREAMS if items.get(band) == "True"
        ]
        if self._inputs and self._selected:
            self._recording = True
            self._inputs.begin(self.now_us, self.rate_hz, at_rest=not self.output_on)

    def _halt(self) -> None:
        self.pulses += self.board.freeze(self.now_us, self.load_ohm)
        self.board.began_us = None
        if self._inputs and self._recording:
            self._recording = False
            self._inputs.end()

    @property
    def _write_frames(self) -> int:
        return FRAMES * int(float(self.items[""]["TCPNumberDataBlocksPerWrite"]))

    def _send_frames(self) -> None:
        """A pulse's frames wait for its end, and with EMG a train's wait for the subject's response."""
        if not (self._selected and self._listening and self._running):
            return
        known = min([self.board.sample_at(self.now_us), *(each.start for each in self.board.playing.values())])
        if known < self._sent + self._write_frames:
            return
        if self._inputs:
            known = min(known, self.board.sample_at(min(self._inputs.known_until_us(), self.now_us)))
        if (count := (known - self._sent) // self._write_frames * self._write_frames) > 0:
            leads = {_native(name): each for name, each in self._inputs.take(count).items()} if self._inputs else {}
            words = np.column_stack([self._words(name, band, count, leads) for name, band in self._selected])
            stamps = np.arange(self._sent, self._sent + count, dtype="<u4")
            frames = np.hstack([stamps.view("<u2").reshape(count, 2), words.astype("<u2")])
            for block in frames.reshape(count // FRAMES, -1):
                self.stream.outbox += bytes.fromhex("087af02e") + block.tobytes()
            self._sent += count

    def _words(self, name: str, band: str, count: int, leads: dict[str, NDArray[np.float64]]) -> NDArray[np.float64]:
        lead = leads.get(name, np.zeros(count))
        if name.startswith("digital"):
            return np.where(lead > 0, 2.0 ** (int(name[-2:]) - 1), 0.0)
        if not band.endswith("Stim"):
            return np.rint(32768 + lead * (3200 if name.startswith("analog") else 1 / 0.195)).clip(0, 65535)
        # On, polarity and compliance are the hardware's. The number of steps is copied from RHX's settings.
        words, items = np.zeros(count), self.items[name]
        first, second = (min(each, 255) for each in settings.steps(items, self.board.step_ua))
        shown = {-1: 256 + first, 1: second} if items["Polarity"] == "NegativeFirst" else {-1: 256 + second, 1: first}
        for pulse in (each for each in self.board.played if each.channel == _number(name)):
            at = pulse.start - self._sent
            for steps, samples in pulse.phases:
                if steps and at + samples > 0:
                    words[max(at, 0) : at + samples] = shown[1 if steps > 0 else -1] + 32768 * pulse.limited
                at += samples
        return words

    def _add_headstage(self, channel: int) -> None:
        port = "abcd"[channel // 32]
        self.headstages[port] = max(self.headstages[port], 16 if channel % 32 < 16 else 32)


def _name(number: int) -> str:
    return f"{'abcd'[number // 32]}-{number % 32:03d}"


def _number(name: str) -> int:
    return 32 * "abcd".index(name[0]) + int(name[2:])


def _native(label: str) -> str:
    """RHX's own name for a channel, from the study's."""
    kind, number = re.sub(r"[^a-z]", "", label.lower()), int(re.sub(r"[^0-9]", "", label))
    return {"analogin": f"analog-in-{number}", "digitalin": f"digital-in-{number:02d}"}.get(
        kind, f"{kind}-{number:03d}"
    )
