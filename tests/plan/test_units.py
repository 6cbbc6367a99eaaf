import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.plan import placeholders
from harness.plan.units import parse_bit_rate, parse_bytes, parse_fraction, parse_seconds

numbers = st.decimals(0, 10**6, places=3)


@given(numbers, st.sampled_from([("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), (" MS ", 1e-3), ("s", 1), ("m", 60)]))
def test_a_time_is_its_number_times_its_unit(number, unit):
    assert parse_seconds(f"{number}{unit[0]}", "rtt") == pytest.approx(float(number) * unit[1])


@given(st.one_of(numbers, st.floats(), st.integers()))
def test_a_bare_number_is_never_a_time(number):
    with pytest.raises(UsageError, match="needs a number and a unit"):
        parse_seconds(number, "rtt")


@given(st.text())
def test_any_text_is_a_finite_time_or_a_usage_error(text):
    try:
        assert 0 <= parse_seconds(text, "rtt") < float("inf")
    except UsageError as error:
        assert repr(text) in str(error)


def test_other_quantities():
    assert parse_bit_rate("2.5Gbit", "rate") == 2.5e9
    assert parse_fraction("0.1 %", "loss") == pytest.approx(0.001)
    assert parse_bytes("16g", "memory") == 16 << 30


@pytest.mark.parametrize("text", ["100mbps", "-1gbit", "0,5gbit"])
def test_an_ambiguous_rate_is_refused(text):
    with pytest.raises(UsageError):
        parse_bit_rate(text, "rate")


@given(st.text())
def test_a_filled_in_value_stays_text(value):
    value += "{python}"
    filled = placeholders.fill("{home}/x {{home}} ${HOME} {}", {"home": value, "python": "wrong"})
    assert filled == value + "/x {home} ${HOME} {}"
