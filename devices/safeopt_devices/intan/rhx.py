"""The two connections to RHX: checked commands on one, and frames on the other."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import partial

from safeopt_devices.errors import DeviceError, LinkError
from safeopt_devices.host import POLL_S, Host
from safeopt_devices.intan import codec
from safeopt_devices.intan.stream import FrameDecoder, Stream, Words
from safeopt_devices.link import ANSWERED_BEFORE, Link, connect
from safeopt_devices.port import Port, PortSettings
from safeopt_devices.protocols import Identity
from safeopt_devices.session import heed

REPLY_S = 2.0
STOP_S = 1.0
UPLOAD_S = 5.0
UPLOAD_ALL_S = 60.0
HALT_S = 0.1
"""RHX says that the board has stopped before it has. No source says how long it takes; other clients wait this long."""
STOP_TRIES = 3
BLOCKS_PER_WRITE = 2
"""RHX's default of 10 would hold each sample back for up to 64 ms."""
PRESS_CONNECT = "In RHX choose Network > Remote TCP Control and press Connect. It listens for one client, once."


class Rhx:
    """The board runs only while a train or a recording needs it. While it is stopped, no trigger can fire.

    Attributes:
        idle: Runs in every wait but a stop's.
        channels: The numbers of the amplifier channels that are plugged in.
        armed: Those that this program has given a train, or has begun to.
    """

    link: Link  # these three are set by `connect` and `take_over`
    rate_hz: int
    step_ua: Fraction

    def __init__(self, host: Host, port: str | None) -> None:
        self.idle: Callable[[], None] = partial(heed, host.abort)
        self.channels: list[int] = []
        self.armed: set[int] = set()
        self.running = False
        self._host = host
        self._url = f"socket://{port}" if re.fullmatch(r"[\w.-]+:[0-9]+", port or "") else port
        self._data: Port | None = None
        self._streams: list[Stream] | None = None
        self._decoder = FrameDecoder(0)
        self._halted_s = 0.0
        self._stopping = False

    def connect(self) -> Link:
        try:
            self.link = connect(self._host, "Intan's RHX", self._url, 115200)
        except LinkError as error:
            raise LinkError(f"{error} {PRESS_CONNECT}") from error
        return self.link

    def take_over(self) -> Identity:
        """Stop the board, silence every channel, and open the waveform stream."""
        identity = self._identify()
        if not self.stop():
            raise self.link.fault or LinkError(f"The board of {self.link.name} does not stop. Stop it in its window.")
        counts = self.get([f"{port}.numberamplifierchannels" for port in codec.HEADSTAGE_PORTS])
        self.channels = [
            at * codec.PORT_CHANNELS + number
            for at, count in enumerate(counts)
            for number in range(min(self._whole(count), codec.PORT_CHANNELS))
        ]
        self._open_stream()
        for channel in self.channels:
            self.configure(codec.on_channel(channel, codec.RUN_OUT))
        self._upload(["execute uploadstimparameters"], UPLOAD_ALL_S)
        return identity

    def require_channels(self, channels: Iterable[int]) -> None:
        if missing := sorted(set(channels) - set(self.channels)):
            raise DeviceError(
                f"The Intan has no channel {codec.channel_name(missing[0]).upper()}. Check the headstage and its port, "
                "and rescan the ports in RHX."
            )

    def ask(self, commands: list[str], timeout_s: float = REPLY_S) -> list[str]:
        """Send one batch, and give the value of each `get` in it. The board must be in the mode that it was left in."""
        values, mode = self._exchange(commands, timeout_s)
        if mode != ("Run" if self.running else "Stop"):
            self.link.reject(
                f"The run mode of {self.link.name} has changed to {mode}. "
                "It has restarted, or someone has used its window."
            )
        return values

    def get(self, names: Iterable[str]) -> list[str]:
        return self.ask([f"get {name}" for name in names])

    def configure(self, settings: Mapping[str, str]) -> None:
        """Set those that differ, and read them all back. RHX is slow to set one."""
        if differences := self._differences(settings):
            self.ask([f"set {name} {settings[name]}" for name in differences])
            self.verify(settings)

    def verify(self, settings: Mapping[str, str]) -> None:
        for name, held in self._differences(settings).items():
            self.link.reject(
                f"In {self.link.name}, {name} is {held!a} but {settings[name]} was sent. Nothing was fired. "
                "Leave RHX's stimulation settings alone during a run."
            )

    def load(self, channel: int, settings: Mapping[str, str]) -> None:
        """Give the hardware these settings for one channel.

        Nothing tells whether an upload took place, and one for a mistaken name is ignored. So it is sent twice.
        """
        self.configure(codec.on_channel(channel, settings))
        self._upload([f"execute uploadstimparameters {codec.channel_name(channel)}"] * 2, UPLOAD_S)

    def run_out(self) -> None:
        """A stop only freezes a train, and the next run takes it up again. Let any such train pass, silenced."""
        self.run([])
        wanted = codec.run_out_samples(self.rate_hz)
        self._wait(wanted / self.rate_hz)
        self._until(lambda: self._whole(self.get(["currenttimestamp"])[0]) >= wanted, REPLY_S, "run its clock")
        self.halt()

    def select(self, streams: Iterable[Stream]) -> list[Stream]:
        """Choose the next run's streams, and give them in the order of a frame's words."""
        ordered = sorted(set(streams))
        if ordered != self._streams:
            self.ask(["execute clearalldataoutputs"])
            self.configure({stream.switch: "True" for stream in ordered})
            self._streams = ordered
        return ordered

    def run(self, streams: Iterable[Stream]) -> list[Stream]:
        """Start the board. Send nothing more until it shows that it runs."""
        ordered = self.select(streams)
        self._await_halt()
        self._read(0.0)  # the end of the last run
        self._decoder = FrameDecoder(len(ordered))
        self.link.expect_silence()
        self._heed()
        self.running = True
        self.link.send(codec.RUN)
        return ordered

    def pull(self, timeout_s: float = 0.0) -> Words:
        """The frames that have come since the last call."""
        try:
            return self._decoder.feed(self._read(timeout_s))
        except DeviceError as error:
            self.link.fail(error)

    def halt(self) -> None:
        """Stop the board after a train or a recording."""
        if self.running:
            self.running = False
            self.ask(["set runmode stop"])
            self._halted_s = self._host.clock.now() + HALT_S

    def stop(self) -> bool:
        """Stop the board, even after a fault, and silence the armed channels. Says whether RHX confirmed it all."""
        self._stopping = True
        try:
            for _ in range(STOP_TRIES):  # a stop that shared a packet with the start is held back, for one
                with suppress(DeviceError):
                    self._try_to_stop()
                    return True
            return False
        finally:
            self._stopping = False

    def close(self) -> None:
        if self._data is not None:
            self._data.close()
        self._data = self._streams = None

    def _try_to_stop(self) -> None:
        with suppress(DeviceError):
            self.link.discard()
        self.link.send_stop(codec.STOP)
        self.link.receive(codec.take_stopped, STOP_S, "confirmation of the stop")
        self.running = False
        self.link.drain(HALT_S, REPLY_S)
        self._await_upload(UPLOAD_S)
        for channel in sorted(self.armed):
            self.load(channel, codec.RUN_OUT)
        self.armed.clear()

    def _identify(self) -> Identity:
        (model, version), _ = self._exchange(["get type", "get version"], REPLY_S)
        self.link.why_silent = ANSWERED_BEFORE
        if model != codec.MODEL:
            self.link.reject(f"RHX has a {model!a}, and this driver knows only the RHS controller, {codec.MODEL}.")
        if not version.startswith(codec.VERSIONS):
            self.link.reject(f"This is RHX {version!a}, and this driver knows only {codec.VERSIONS}x. Install that.")
        names = ("synthetic", "playback", "headstagepresent", "sampleratehertz", "stimstepsizemicroamps")
        (synthetic, playback, headstage, rate, step), _ = self._exchange([f"get {name}" for name in names], REPLY_S)
        if (synthetic, playback) != ("False", "False"):
            self.link.reject("RHX is in its demonstration or playback mode. Start it with the controller plugged in.")
        if headstage != "True":
            self.link.reject("RHX finds no headstage. Plug it in, and rescan the ports in RHX.")
        if rate not in ("20000", "25000", "30000") or not re.fullmatch(r"(0\.0?)?[125]0?", step):
            self.link.reject(f"RHX reports {rate!a} samples a second and steps of {step!a} uA, which no RHS has.")
        self.rate_hz, self.step_ua = int(rate), Fraction(step)
        return Identity("Intan RHS", f"RHX {version}, {rate} Hz, steps of {step} uA")

    def _open_stream(self) -> None:
        self.configure({"tcpnumberdatablocksperwrite": str(BLOCKS_PER_WRITE)})
        number, status = self.get(["tcpwaveformdataoutputport", "tcpwaveformdataoutputconnectionstatus"])
        if status == "Disconnected":
            self.ask(["execute connecttcpwaveformdataoutput"])
        url = f"{re.sub(r':[0-9]+/?$', '', self._url or '')}:{self._whole(number)}"
        self._data = self._host.open_port(PortSettings(url))

    def _exchange(self, commands: list[str], timeout_s: float) -> tuple[list[str], str]:
        self.link.expect_silence()
        (self.link.send_stop if self._stopping else self.link.send)(codec.batch(commands))
        names = [command.removeprefix("get ") for command in commands if command.startswith("get ")]
        return self.link.receive(partial(codec.take_replies, names), timeout_s, "reply", self._heed)

    def _differences(self, settings: Mapping[str, str]) -> dict[str, str]:
        pairs = zip(settings, self.get(settings) if settings else [], strict=True)
        return {name: held for name, held in pairs if not codec.same(held, settings[name])}

    def _upload(self, commands: list[str], timeout_s: float) -> None:
        """An upload while the board runs would take it out of its stimulation mode."""
        self._await_halt()
        self.ask(commands, timeout_s)
        self._await_upload(timeout_s)

    def _await_upload(self, timeout_s: float) -> None:
        self._until(lambda: self.get(["uploadinprogress"]) == ["False"], timeout_s, "finish its upload")

    def _await_halt(self) -> None:
        self._wait(self._halted_s - self._host.clock.now())

    def _until(self, done: Callable[[], bool], timeout_s: float, what: str) -> None:
        deadline = self._host.clock.now() + timeout_s
        while not done():
            if self._host.clock.now() > deadline:
                self.link.fail(LinkError(f"Within {timeout_s:g} s {self.link.name} did not {what}. Restart RHX."))
            self._wait(POLL_S)

    def _wait(self, seconds: float) -> None:
        if seconds > 0:
            self.link.attempt(self.link.take_nothing, seconds, self._heed)

    def _read(self, timeout_s: float) -> bytes:
        assert self._data is not None
        chunks = [self._data.read(timeout_s)]
        while chunks[-1]:
            self._heed()
            chunks.append(self._data.read(0.0))
        return b"".join(chunks)

    def _whole(self, text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,10}", text):
            self.link.reject(f"A count from {self.link.name} is {text!a}. It has restarted, or its board has stopped.")
        return int(text)

    def _heed(self) -> None:
        if not self._stopping:
            self.idle()
