import pytest

from gpuportal.core.lib.amounts import format_gpus, format_most_hours, format_number


@pytest.mark.parametrize("text", ["30.25", "1,200.5", "0.125", "99.99", "7,200", "0", "-30.25"])
def test_a_number_is_shown_as_it_was_typed(text):
    assert format_number(float(text.replace(",", "")) * 719 / 719 + 1e-9) == text


@pytest.mark.parametrize(("value", "text"), [(10 / 3, "3.33"), (125 / 3, "41.7"), (7199.6667, "7,200")])
def test_any_other_is_rounded(value, text):
    assert format_number(value) == text


def test_a_limit_is_never_rounded_up():
    assert format_most_hours(12345.678 * 3600) == "12,345.67"


def test_nearly_one_gpu_is_one_gpu():
    assert format_gpus(0.9999999) == "1 GPU"
