"""From an electrode axis's `contacts` and `configurations` to an array."""

from collections.abc import Collection, Mapping
from itertools import permutations
from typing import Any

from safeopt_devices.units import is_percentage, parse_number, parse_share
from safeopt_hil.domain.array import Array
from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import Study
from safeopt_hil.study import size
from safeopt_hil.study.problems import Keys, Problem, at, choose, repeated
from safeopt_hil.study.schema import ConfigurationPart, PlacePart, as_list
from safeopt_hil.study.validation import validate

Percents = tuple[tuple[str, int], ...]


def build_array(contacts: Mapping[str, PlacePart], places: Floats, typed: Any, keys: Keys) -> Array:
    """`typed` is monopolar, bipolar, a mapping of named configurations, or a list of any of those."""
    names = tuple(contacts)
    with at(*keys, "contacts"):
        size.require_at_most(len(names), size.CONTACTS, "contacts", "List only those that the study uses.")
        if twice := repeated(map(tuple, places.tolist())):
            raise ValueError(f"two contacts are at {twice[0]}. Give each a place of its own")
    made: list[tuple[str, Percents]] = []
    for k, entry in enumerate(as_list(typed)):
        where = (*keys, "configurations", k) if isinstance(typed, list) else (*keys, "configurations")
        with at(*where):
            if isinstance(entry, dict):
                size.require_at_most(len(made) + len(entry), size.CONFIGURATIONS, "configurations", "Use fewer.")
                made += [(str(name), _listed(each, names, (*where, name))) for name, each in entry.items()]
            elif choose(entry, ("monopolar", "bipolar"), "kind of configuration") == "monopolar":
                made += [(name, ((name, 100),)) for name in names]
            else:
                made += [(f"{a}:{b}", ((a, 100), (b, -100))) for a, b in permutations(names, 2)]
            _require_distinct(made)
    if not made:
        raise Problem((*keys, "configurations"), "there are none. List one, or add contacts")
    areas = {name: part.area for name, part in contacts.items() if part.area is not None}
    return Array(names, places, dict(made), areas)


def check_certified_apart(study: Study) -> None:
    """Refuse what would let one configuration certify another: moving a contact can change a response in any way."""
    if study.space.array is None:
        return
    if study.limits and study.certificate != "measured":
        raise Problem(
            ("certificate",), "it trusts the GP, which would certify one configuration from another. Use measured"
        )
    for each in study.constraints:
        if "electrode" in each.slopes:
            raise Problem(
                ("constraints", each.signal, "slopes", "electrode"),
                "each configuration is certified by its own readings alone. Remove this slope",
            )


def _require_distinct(made: list[tuple[str, Percents]]) -> None:
    if twice := repeated(name for name, _ in made):
        raise ValueError(f"{twice[0]:.60} appears twice. Keep one")
    first: dict[frozenset[tuple[str, int]], str] = {}
    for name, percents in made:
        if not name:
            raise ValueError("a configuration needs a name")
        if (other := first.setdefault(frozenset(percents), name)) != name:
            raise ValueError(f"{name:.60} is the same configuration as {other:.60}. Keep one")


def _listed(typed: Any, contacts: Collection[str], keys: Keys) -> Percents:
    part = validate(ConfigurationPart, typed, keys)
    with at(*keys, "cathodes"):
        cathodes = _side(part.cathodes, contacts)
    with at(*keys, "anodes"):
        anodes = [] if part.anodes in (None, []) else _side(part.anodes, contacts)
    if twice := repeated(name for name, _ in (*cathodes, *anodes)):
        raise Problem(keys, f"{twice[0]} appears twice. A contact is a cathode, an anode or off")
    return (*cathodes, *((name, -percent) for name, percent in anodes))


def _side(typed: Any, contacts: Collection[str]) -> list[tuple[str, int]]:
    """The cathodes, or the anodes: one contact, a list that shares alike, or each contact with its share."""
    if isinstance(typed, dict):
        percents = [100 * parse_share(each) if is_percentage(each) else parse_number(each) for each in typed.values()]
        if not any(map(is_percentage, typed.values())) and sum(percents) < 2:  # typed as fractions of 1
            percents = [100 * each for each in percents]
    else:
        typed = as_list(typed)
        percents = [100 / len(typed) for _ in typed]
    whole = [round(each) for each in percents]
    if sum(whole) != 100 or any(a < 1 or abs(a - b) > 1e-6 for a, b in zip(whole, percents, strict=True)):
        raise ValueError(
            "the shares must be whole percentages above zero that add up to 100%. "
            "Give each its own, as in {A1: 34%, A2: 33%, A3: 33%}"
        )
    return [(choose(name, contacts, "contact"), percent) for name, percent in zip(typed, whole, strict=True)]
