"""Which of a study's configurations of contacts a set of simultaneous pulses is."""

from collections.abc import Sequence

from safeopt_devices.protocols import ContactShare
from safeopt_hil.domain.stimulus import contacts_of
from safeopt_hil.domain.study import Study
from safeopt_simulators.firmware.base import Pulse

SHARE_TOLERANCE = 0.5
"""In percent of the whole current. A study's shares are whole percentages."""


class Configurations:
    """For an array whose contacts each have a channel.

    A pair that leads with its anodic phase cannot be told from the reverse pair. It is taken to be cathodic, if the
    study has both that polarity and that configuration.
    """

    def __init__(self, study: Study) -> None:
        space = study.space
        polarities = space.axis("polarity").values if "polarity" in space.names else ("cathodic",)
        self._signs = [sign for sign, name in ((-1, "cathodic"), (1, "anodic")) if name in polarities]
        self._on_channels: dict[frozenset[int], list[tuple[str, tuple[ContactShare, ...]]]] = {}
        for name, channel in study.channels.items():
            shares = contacts_of(study, name) or (ContactShare(channel, 100),)
            self._on_channels.setdefault(frozenset(each.channel for each in shares), []).append((name, shares))

    def identify(self, pulses: Sequence[Pulse]) -> tuple[str, tuple[ContactShare, ...]]:
        """Its name, and its contacts as `Train` has them. One that the study lacks is named by its currents."""
        lead_ua = {pulse.channel: pulse.phases[0][0] for pulse in pulses}
        whole_ua = max(sum(max(sign * ua, 0) for ua in lead_ua.values()) for sign in (-1, 1))
        for sign in self._signs:
            for name, shares in self._on_channels.get(frozenset(lead_ua), []):
                errors = [abs(100 * sign * lead_ua[channel] - percent * whole_ua) for channel, percent in shares]
                if max(errors) <= SHARE_TOLERANCE * whole_ua:
                    return name, shares if len(shares) > 1 else ()
        return " and ".join(f"{ua:+.0f} uA at channel {channel}" for channel, ua in lead_ua.items()), ()
