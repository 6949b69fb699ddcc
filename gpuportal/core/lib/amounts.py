"""Amounts as people read them. The portal stores GPU-seconds and shows GPU-hours."""

from .durations import HOUR


def format_number(value: float) -> str:
    """Fewer decimals for larger numbers, and no trailing zeros: 0.004, 3.25, 41.5, 7,200."""
    size = abs(value)
    decimals = 0 if size >= 100 else 1 if size >= 10 else 2 if size >= 0.1 else 3
    text = f"{value:,.{decimals}f}"
    text = text.rstrip("0").rstrip(".") if decimals else text
    return "0" if text == "-0" else text


def format_hours(gpu_seconds: float) -> str:
    return format_number(gpu_seconds / HOUR)


def format_gpus(gpus: float) -> str:
    return "1 GPU" if gpus == 1 else f"{format_number(gpus)} GPUs"
