"""The study's devices: their sections, each electrode's channel, and the evidence that they must give."""

from collections.abc import Sequence
from typing import Any

from safeopt_devices import registry
from safeopt_devices.config import StimulatorConfig
from safeopt_hil.domain.doublets import doublet_signals, paired
from safeopt_hil.domain.space import Space
from safeopt_hil.domain.study import Contact, Study
from safeopt_hil.study.problems import Keys, Problem, at, choose, hint, listed, repeated, spelled
from safeopt_hil.study.schema import ContactPart
from safeopt_hil.study.validation import validate


def build_config(kind: registry.Kind, section: dict[str, Any], keys: Keys) -> Any:
    """A device's section, checked by its driver's own config class."""
    key = spelled("driver", section)
    with at(*keys, "driver"):
        if key is None or section[key] is None:
            raise ValueError(f"say which {kind} this is: {listed(registry.names(kind))}")
        name = choose(section[key], registry.names(kind), kind)
        config = registry.find(kind, name)
    return validate(config, {**section, key: name}, keys)


def build_contact(part: ContactPart) -> Contact:
    if part.at_least is None and part.at_most is None:
        raise Problem(("contact",), "say what shows good contact: add at_least or at_most")
    if part.at_least is not None and part.at_most is not None and part.at_least > part.at_most:
        raise Problem(("contact", "at_least"), "it must not lie above at_most")
    return Contact(part.signal, part.at_least, part.at_most)


def build_channels(
    space: Space, stimulator: StimulatorConfig | None, routed: bool
) -> tuple[dict[str, int], dict[str, int]]:
    """Each electrode's channel; and each contact's, where no router selects an array's configurations."""
    if (array := space.array) is None or routed:
        return _channels(space.electrodes, "electrode" in space.names, stimulator, routed), {}
    most = max(map(len, array.configurations.values()))
    if stimulator and most > max(stimulator.capabilities().contacts, 1):
        raise Problem(
            ("stimulator",),
            f"the {stimulator.driver} cannot share its current between {most} contacts. Add a router, which selects "
            "each configuration by its name, or use a stimulator that can",
        )
    used = [contact for contact, column in zip(array.contacts, array.shares.T, strict=True) if column.any()]
    by_contact = _channels(used if stimulator else array.contacts, True, stimulator, routed)
    return {name: by_contact[percents[0][0]] for name, percents in array.configurations.items()}, by_contact


def _channels(
    electrodes: Sequence[str], named: bool, stimulator: StimulatorConfig | None, routed: bool
) -> dict[str, int]:
    """With no stimulator, each has its own."""
    if routed and not named:
        raise Problem(("router",), "a router needs electrodes to choose from. Add electrode to space, or remove it")
    if stimulator is None:
        return {name: number for number, name in enumerate(electrodes)}
    valid, typed = stimulator.capabilities().channels, stimulator.channels
    key = "channel" if typed is None else "channels"
    with at("stimulator", key):
        if typed is None:
            channels = dict.fromkeys(electrodes, valid.low if stimulator.channel is None else stimulator.channel)
        elif stimulator.channel is not None:
            raise ValueError("give channel or channels, not both")
        elif not named and len(typed) != 1:
            raise ValueError("the study has no electrode axis. Add one to space, or give one channel, as in channel: 0")
        else:
            keys = {name: spelled(name, typed) if named else next(iter(typed)) for name in electrodes}
            if missing := [name for name, found in keys.items() if found is None]:
                raise ValueError(f"there is no channel for {listed(missing)}. Give every electrode one")
            channels = {name: typed[str(found)] for name, found in keys.items()}
        if wrong := [channel for channel in channels.values() if channel not in valid]:
            raise ValueError(
                f"the {stimulator.driver} has no channel {wrong[0]}: its channels are {valid.low} to {valid.high}. "
                f"Use {valid.around(wrong[0])[0]}, and a router if there are more electrodes than channels"
            )
        if len(set(channels.values())) < len(channels) and not routed:
            raise ValueError(
                "several electrodes share a channel, and nothing switches between them. Give each its own under "
                "channels, or add a router (line for a relay board, manual to move the electrode by hand)"
            )
    return channels


def check_evidence(study: Study) -> None:
    """Require a way to tell that current flowed, and a sensor for every signal."""
    stimulator = study.stimulator
    if stimulator and not (stimulator.capabilities().measures_current or study.contact or study.reference):
        raise Problem(
            ("stimulator",),
            f"the {stimulator.driver} measures no current, so a detached lead would look like a safe setting. "
            "Add contact: {signal, at_least} or reference: {setting, signal, at_least, every}",
        )
    lists = [sensor.signal_names() for sensor in study.sensors]
    given = [name for names in lists for name in names or ()]
    if twice := repeated(given):
        raise Problem(("sensor",), f"two sensors give {twice[0]}. Rename it in one of them")
    given += study.artifacts.values()
    given += paired(given)
    given += [name for name, muscle in doublet_signals(study.doublets).items() if muscle in given]
    needed = study.needed(in_reference=True)
    if lists and None not in lists and (missing := [name for name in needed if name not in given]):
        muscle = doublet_signals(given).get(missing[0])
        remedy = f"For pairs of pulses, add doublets: [{muscle}]" if muscle else hint(missing[0], given)
        raise Problem(("sensor",), f"no sensor gives {missing[0]}. {remedy}")
