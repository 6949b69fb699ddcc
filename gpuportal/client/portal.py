"""The way in: submitting jobs and sweeps, finding them again, and reading budgets and statements."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .bookings import Booking, BookingRequest, End, Start, times_of
from .connection import Connection, Json
from .errors import Invalid, NotFound
from .jobs import OPEN_STATES, Job
from .pipelines import Pipeline, StepOptions, body_of, with_defaults
from .records import Budget, MonthlyStatement, Price, Quote
from .sweeps import Sweep
from .terms import Command, JobOptions, pool_to_use, project_to_use, terms_of
from .variations import Values, variations_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

ESTIMATE_PATIENCE_S = 15


class Portal(Connection):
    """One person's connection to a portal. `get`, `post` and `each` reach the rest of its API."""

    def submit(
        self,
        command: Command | None = None,
        *,
        idempotency_key: str | None = None,
        **options: "Unpack[JobOptions]",
    ) -> Job:
        """Queue a job: a line for sh, or a list of words.

        It runs in the present directory with this process's variables, unless it has an `image`.
        With `snapshot=True`, it runs the code as it is now, whatever is edited before it starts.
        The same call with the same `idempotency_key` gives the same job, for 7 days.
        """
        terms = terms_of(self, command, options)
        return Job.from_answer(self.post_jobs("jobs/", terms, idempotency_key), _portal=self)

    def sweep(
        self,
        command: Command,
        values: Values,
        *,
        max_running: int | None = None,
        idempotency_key: str | None = None,
        **options: "Unpack[JobOptions]",
    ) -> Sweep:
        """Queue many jobs, or none. Each gets its values as variables, and in place of {NAME} in its command.

        `{"LR": [0.1, 0.2], "SEED": range(5)}` makes all ten combinations, and a list of dicts a job for each.
        """
        terms = terms_of(self, command, {**options, "max_running": max_running})
        terms["variations"] = variations_of(values, terms)
        return Sweep.from_answer(self.post_jobs("sweeps/", terms, idempotency_key), _portal=self)

    def pipeline(
        self,
        steps: Mapping[str, StepOptions],
        *,
        idempotency_key: str | None = None,
        **options: "Unpack[JobOptions]",
    ) -> Pipeline:
        """Queue named jobs and sweeps that wait for each other: all of them, or none.

        `name` is the pipeline's. The other options are like the keys beside `steps` in a file.
        """
        body = body_of(self, with_defaults(steps, options), options.get("name") or "")
        made = self.post_jobs("pipelines/", body, idempotency_key)
        return Pipeline.from_answer(made, _portal=self)

    def quote(self, command: Command | None = None, **options: "Unpack[JobOptions]") -> Quote:
        """What `submit` would cost, and when the job would start. Nothing is submitted."""
        terms = terms_of(self, command, options, is_draft=True)
        deadline = time.monotonic() + ESTIMATE_PATIENCE_S
        while not _is_worked_out(quote := self.post("jobs/quote/", terms)) and time.monotonic() < deadline:
            time.sleep(0.3)
        return Quote.from_answer(quote)

    def get_job(self, id: int) -> Job:
        return Job.from_answer(self.get(f"jobs/{id}/"), _portal=self)

    def get_sweep(self, id: int) -> Sweep:
        return Sweep.from_answer(self.get(f"sweeps/{id}/"), _portal=self)

    def get_pipeline(self, id: int) -> Pipeline:
        return Pipeline.from_answer(self.get(f"pipelines/{id}/"), _portal=self)

    def jobs(
        self,
        state: str | Sequence[str] | None = tuple(OPEN_STATES),
        *,
        project: str | None = None,
        pool: str | None = None,
        everyone: bool = False,
    ) -> Iterator[Job]:
        """Your jobs that wait or run, newest first. With `state=None`, those that have ended too."""
        rows = self.each(
            "jobs/",
            owner=None if everyone else self.username,
            state=state,
            project_path=project and project_to_use(self, project),
            pool=pool,
        )
        return (Job.from_answer(row, _portal=self) for row in rows)

    def budgets(self, *, pool: str | None = None, everyone: bool = False) -> list[Budget]:
        """Those of your accounts that have not ended."""
        rows = self.each("allocations/", member=None if everyone else self.username, ended=False, pool=pool)
        return [Budget.from_answer(row) for row in rows]

    def book(
        self,
        purpose: str,
        *,
        gpus: int,
        start: Start,
        end: End,
        whole_nodes: bool = False,
        project: str | None = None,
        pool: str | None = None,
    ) -> BookingRequest:
        """Ask for GPUs from one time to another. They are paid for, used or not, once it is approved."""
        body = times_of(start, end) | {"purpose": purpose, "gpus": gpus, "whole_nodes": whole_nodes}
        body |= {"project": project_to_use(self, project), "pool": pool_to_use(self, pool, project)}
        return BookingRequest.from_answer(self.post("booking-requests/", body), _portal=self)

    def bookings(self, *, pool: str | None = None, everyone: bool = False) -> list[Booking]:
        """Those of your projects that are not over, soonest first."""
        rows = self.each("bookings/", member=None if everyone else self.username, over=False, pool=pool)
        return sorted(
            (Booking.from_answer(row, _portal=self) for row in rows), key=lambda each: each.starts_at
        )

    def get_booking(self, id: int) -> Booking:
        return Booking.from_answer(self.get(f"bookings/{id}/"), _portal=self)

    def prices(self, *, pool: str | None = None) -> list[Price]:
        """By pool, oldest first."""
        found = map(Price.from_answer, self.each("prices/", pool=pool))
        return sorted(found, key=lambda price: (price.pool, price.first_day))

    def statement(
        self, month: str | None = None, *, account: str | None = None, code: str | None = None
    ) -> MonthlyStatement:
        """For a month such as "2027-03", or this one, and for an account's path, or your highest.

        With `code`, only the use under that funding code. "" is the use that has none.
        """
        return MonthlyStatement.from_answer(
            self.get(self._month_route(month), account_path=account, code=code)
        )

    def export_statement(
        self,
        file: str | Path,
        month: str | None = None,
        *,
        account: str | None = None,
        code: str | None = None,
    ) -> None:
        """Write what `statement` gives to a file whose name ends in .csv or .xlsx."""
        if (kind := Path(file).suffix.lower()) not in (".csv", ".xlsx"):
            raise Invalid(f"The file's name must end in .csv or .xlsx, unlike “{file}”.")
        route = f"{self._month_route(month)}{kind[1:]}/"
        Path(file).write_bytes(self.get_file(route, account_path=account, code=code))

    def close_month(self, month: str) -> None:
        """For every account, and for good. Only an administrator may."""
        self.post(f"{self._month_route(month)}close/")

    def _month_route(self, month: str | None) -> str:
        if month is None:
            if not (months := self.get("monthly-statements/")):
                raise NotFound("There are no statements, since no price has begun.")
            month = months[0]["month"]
        if not re.fullmatch(r"[0-9]{4}-[0-9]{2}", month):
            raise Invalid(f"Write a month as 2027-03, unlike “{month}”.")
        return f"monthly-statements/{month}/"


def _is_worked_out(quote: Json) -> bool:
    return all(way["outlook"] for way in (quote, quote["other_way"]) if way)
