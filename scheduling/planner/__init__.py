"""The rules, as a pure function: plan(snapshot) -> decisions. No Django, no clock, no I/O.

Start reading at `planning.py`. docs/planner.md says where each rule lives.
"""

from .extension import refusal_to_extend
from .planning import plan
from .resources import needs_per_gpu
from .shapes import largest_job

__all__ = ["largest_job", "needs_per_gpu", "plan", "refusal_to_extend"]
