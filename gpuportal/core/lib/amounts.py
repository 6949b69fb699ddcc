"""Amounts as people read them. The portal stores GPU-seconds and shows GPU-hours."""

import math
import re

from .durations import HOUR


def format_number(value: float) -> str:
    """A number such as people type is shown whole: 30.25, 1,200.5, 0.125.

    Any other is rounded, to fewer decimals the larger it is: 0.004, 3.33, 41.7, 7,200.
    """
    size = abs(value)
    typed = 2 if size >= 10 else 3
    rounded = 0 if size >= 100 else 1 if size >= 10 else 2 if size >= 0.1 else 3
    decimals = typed if math.isclose(value, round(value, typed), rel_tol=0, abs_tol=1e-6) else rounded
    text = f"{value:,.{decimals}f}"
    text = text.rstrip("0").rstrip(".") if decimals else text
    return "0" if text == "-0" else text


def without_commas(typed: str, *, often_thousands: bool = False) -> str:
    """A number as a program reads it: 2,50 is 2.50, and 1,200.5 is 1200.5. Other text is left as it is.

    1,250 could be either, so it is a ValueError unless the amount is `often_thousands`.
    """
    text = typed.strip()
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) and not often_thousands:
        raise ValueError(
            f"{text} can be read in two ways. Write {text.replace(',', '.')} or {text.replace(',', '')}."
        )
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text):
        return text.replace(",", "")
    return text.replace(",", ".") if re.fullmatch(r"-?\d*,\d+", text) else text


def rounded_down(limit: float) -> float:
    """For the most that is allowed, so that typing the number that is shown is never too much."""
    return math.floor(round(100 * limit, 6)) / 100


def format_hours(gpu_seconds: float) -> str:
    return format_number(gpu_seconds / HOUR)


def format_gpu_hours(gpu_seconds: float) -> str:
    number = format_hours(gpu_seconds)
    return "1 GPU-hour" if number == "1" else f"{number} GPU-hours"


def format_most_hours(gpu_seconds: float) -> str:
    return format_number(rounded_down(gpu_seconds / HOUR))


def format_gpus(gpus: float) -> str:
    number = format_number(gpus)
    return "1 GPU" if number == "1" else f"{number} GPUs"
