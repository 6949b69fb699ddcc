"""The rules, as a pure function: plan(snapshot) -> decisions. No Django, no clock, no I/O.

Start reading at `planning.py`. docs/internals/planner.md says where each rule lives.
"""

from .bookings.holding import place_booking
from .extension import refusal_to_extend
from .placement.resources import needs_per_gpu
from .placement.shapes import largest_job
from .planning import plan

__all__ = ["largest_job", "needs_per_gpu", "place_booking", "plan", "refusal_to_extend"]
