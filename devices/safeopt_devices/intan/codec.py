"""RHX's commands and replies, and the settings that make a train. No I/O."""

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction

from safeopt_devices.capabilities import Capabilities, Steps
from safeopt_devices.errors import ProtocolError
from safeopt_devices.protocols import ContactShare, Train

Settings = dict[str, str]
"""Values by RHX's name for them, such as "a-000.stimenabled"."""

MODEL = "ControllerStimRecord"
VERSIONS = "3.4."
"""Those whose source was read. Earlier ones name the controller otherwise, and later ones the sockets."""
HEADSTAGE_PORTS = "abcd"
PORT_CHANNELS = 32
MOST_STEPS = 255
"""RHX accepts a phase of more steps than this, and then uploads it as 0."""
LONGEST_PHASE_US = 5000
LONGEST_PERIOD_US = 1_000_000
MOST_PULSES = 256
REFRACTORY_US = 5000
"""After a train, the controller ignores its trigger for this long."""

TRIGGER = "execute manualstimtriggerpulse f8"
RUN = b"set runmode run;"
"""This goes alone: whatever shares its packet is held back until the run has ended."""
STOP = b"set runmode stop;get currenttimestamp;"
_STOPPED = b"Return: -1"
_RUN_MODE = re.compile(rb"Return: RunMode (Stop|Run|Record|Trigger)$")

SILENT = {"stimenabled": "False", "firstphaseamplitudemicroamps": "0", "secondphaseamplitudemicroamps": "0"}
"""Disabling only blocks new triggers. With no amplitude, a train that was cut short cannot go on either."""
RUN_OUT = SILENT | {
    "pulseortrain": "PulseTrain",
    "pulsetrainperiodmicroseconds": "1000",
    "posttriggerdelaymicroseconds": "0",
    "firstphasedurationmicroseconds": "100",
    "secondphasedurationmicroseconds": "100",
    "shape": "Biphasic",
}
"""With these, what is left of a train that was cut short passes quickly, and with no current."""


def run_out_samples(rate_hz: int) -> int:
    """A channel's 16-bit counter may first have to wrap round, and then come all but one of the most pulses."""
    return 2**16 + MOST_PULSES * (rate_hz // 1000 + 1)


def channel_name(number: int) -> str:
    return f"{HEADSTAGE_PORTS[number // PORT_CHANNELS]}-{number % PORT_CHANNELS:03d}"


def channel_number(name: str) -> int | None:
    """From a name such as A-007 or b3. None if it is none."""
    match = re.fullmatch(r"([a-d])[- ]?([0-9]{1,3})", name.strip().lower())
    if match is None or int(match[2]) >= PORT_CHANNELS:
        return None
    return HEADSTAGE_PORTS.index(match[1]) * PORT_CHANNELS + int(match[2])


def capabilities(rate_hz: int, step_ua: Fraction) -> Capabilities:
    """RHX rounds each time to samples and each current to steps, so only what needs no rounding is offered."""
    tick_us, least_ua = Fraction(10**6, rate_hz).numerator, max(step_ua, Fraction(1))
    channels = len(HEADSTAGE_PORTS) * PORT_CHANNELS
    return Capabilities(
        channels=Steps(0, channels - 1),
        amplitude_ua=Steps(int(least_ua), math.floor(MOST_STEPS * step_ua), least_ua),
        width_us=Steps(tick_us, LONGEST_PHASE_US, tick_us),
        gap_us=Steps(0, LONGEST_PHASE_US, tick_us),
        period_us=Steps(3 * tick_us, LONGEST_PERIOD_US, tick_us),
        pulses=Steps(1, MOST_PULSES),
        measures_current=False,
        monophasic=True,
        asymmetry=Steps(1, LONGEST_PHASE_US // tick_us),
        contacts=channels,
        phase_step_ua=least_ua,
    )


def shares(train: Train) -> list[ContactShare]:
    """By rising channel, which is their order in the stream."""
    return sorted(train.contacts) or [ContactShare(train.channel, 100)]


def lead_ua(train: Train, percent: int) -> Fraction:
    """The leading phase at a contact with this share. Cathodic current is negative."""
    return Fraction(train.amplitude_ua * percent, -100 if train.polarity == "cathodic" else 100)


def train_settings(train: Train, percent: int) -> Settings:
    """For one contact. They all listen to one trigger, and so start on the same sample."""
    lead, second = lead_ua(train, percent), 0 if train.monophasic else 1
    return {
        "source": "KeyPressF8",
        "triggeredgeorlevel": "Edge",
        "triggerhighorlow": "High",
        "posttriggerdelaymicroseconds": "0",
        "shape": "BiphasicWithInterphaseDelay" if train.gap_us else "Biphasic",
        "polarity": "NegativeFirst" if lead < 0 else "PositiveFirst",
        "firstphaseamplitudemicroamps": f"{float(abs(lead)):g}",
        "secondphaseamplitudemicroamps": f"{float(second * abs(lead) / train.asymmetry):g}",
        "firstphasedurationmicroseconds": f"{train.width_us:d}",
        "interphasedelaymicroseconds": f"{train.gap_us:d}",
        "secondphasedurationmicroseconds": f"{second * train.asymmetry * train.width_us:d}",
        "pulseortrain": "PulseTrain" if train.pulses > 1 else "SinglePulse",
        "numberofstimpulses": f"{train.pulses:d}",
        "pulsetrainperiodmicroseconds": f"{train.period_us:d}",
        "refractoryperiodmicroseconds": f"{REFRACTORY_US:d}",
        "stimenabled": "True",
    }


def on_channel(channel: int, settings: Mapping[str, str]) -> Settings:
    return {f"{channel_name(channel)}.{name}": value for name, value in settings.items()}


def batch(commands: Iterable[str]) -> bytes:
    """Replies have no terminator, so each batch ends with a question whose whole answer can be recognised."""
    return "".join(f"{command};" for command in (*commands, "get runmode")).encode("ascii")


def take_replies(names: list[str], buffer: bytearray) -> tuple[list[str], str] | None:
    """The value of each name that a batch asked for, and the run mode. Any other text is an error."""
    if (mode := _RUN_MODE.search(buffer)) is None:
        return None
    text, run_mode = buffer[: mode.start()].decode("latin-1"), mode[1].decode()
    buffer.clear()
    labels = ["" if name == "currenttimestamp" else f"{name.rpartition('.')[2]} " for name in names]
    unasked, *replies = text.split("Return: ")
    values = [reply[len(label) :] for reply, label in zip(replies, labels, strict=False)]
    fits = len(replies) == len(names) and all(map(str.startswith, map(str.lower, replies), labels))
    if unasked or not fits or any(" " in value for value in values):
        raise ProtocolError(
            f"RHX answered {text[-300:]!a}, which is not what was asked. Close any dialog in its window, and check "
            "that the study's channels are on the headstage."
        )
    return values, run_mode


def take_stopped(buffer: bytearray) -> bool | None:
    """Other replies may come first, and so does a complaint if the board was not running."""
    if _STOPPED not in buffer:
        return None
    buffer.clear()
    return True


def same(held: str, wanted: str) -> bool:
    """RHX prints a million as 1e+06."""
    try:
        return float(held) == float(wanted)
    except ValueError:
        return held == wanted
