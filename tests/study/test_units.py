import math
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safeopt_devices.units import UNITS, parse_number, parse_quantity, parse_share


@pytest.mark.parametrize(
    ("typed", "unit", "value"),
    [
        *((f"150 {micro}A", "uA", 150) for micro in "uµμ"),
        ("0,15 mA", "uA", 150),
        ("0.15ma", "uA", 150),
        ("1.1\xa0MA", "uA", 1100),
        ("１５０ uA", "uA", 150),
        ("0.00015 s", "us", 150),
        ("30 minutes", "s", 1800),
        ("2 hr", "s", 7200),
        ("2 sec", "s", 2),
        ("6 mm²", "cm2", 0.06),
        ("5 mA / V", "uA/V", 5000),
    ],
)
def test_quantities_are_exact(typed, unit, value):
    assert parse_quantity(typed, unit) == value


@pytest.mark.parametrize("typed", ["150", 150, "150 us", "1,500 uA", "1 500 uA", "nan uA", "1e999 uA", "10² uA", ""])
def test_a_doubtful_current_is_refused(typed):
    with pytest.raises(ValueError, match=r"unit|ambiguous|too large"):
        parse_quantity(typed, "uA")


@pytest.mark.parametrize("typed", [True, None, math.nan, math.inf, "1" * 200, "10²", "3:4", "0x10"])
def test_a_doubtful_number_is_refused(typed):
    with pytest.raises(ValueError, match="finite number"):
        parse_number(typed)


def test_shares():
    assert parse_share("2,5 %") == parse_share(0.025) == 0.025


@given(st.floats(1e-50, 1e50))
def test_a_float_survives_being_typed(value):
    assert parse_number(repr(value)) == value


@settings(max_examples=300)
@given(st.text() | st.text("0123456789.,eE+- µuAms%"), st.sampled_from(list(UNITS)))
def test_any_text_gives_a_finite_number_or_a_value_error(text, unit):
    for parse in (parse_number, parse_share, lambda typed: parse_quantity(typed, unit)):
        with suppress(ValueError):
            assert math.isfinite(parse(text))
