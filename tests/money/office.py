"""The tests' lab with a price of EUR 2 from 1 March 2027, and hours for chat and vision until the summer."""

from datetime import UTC, date, datetime
from decimal import Decimal

from budgets.money.monthly_statements import monthly_statement
from budgets.services import charging
from budgets.services.closing_months import close_month
from budgets.services.funding_codes import set_funding_code
from budgets.services.prices import set_price
from gpuportal.core import clock
from tests.lab import days

from .audit import Auditor

MARCH, APRIL, MAY = (date(2027, month, 1) for month in (3, 4, 5))


def utc(month, day, hour=0, minute=0):
    return datetime(2027, month, day, hour, minute, tzinfo=UTC)


class Office:
    def __init__(self, lab, time_machine):
        self.lab, self.auditor, self._time_machine = lab, Auditor(lab), time_machine
        self.language = lab.fund(lab.language, 8, period=days(120))
        self.chat = lab.fund(lab.chat, 4, period=days(120))
        self.vision = lab.fund(lab.vision, 4, period=days(120))
        self.price("2", MARCH, currency="EUR")

    def go_to(self, moment):
        self._time_machine.move_to(moment, tick=False)
        self.lab.pool.refresh_from_db()
        charging.settle(self.lab.pool, clock.now())

    def run(self, user, gpus, length):
        job = self.lab.start(user, gpus, "8h")
        self.lab.sleep(length)
        self.lab.cluster.exit(job)
        self.lab.dispatch()
        return job

    def price(self, text, first_day=None, **more):
        lab = self.lab
        return set_price(
            actor=lab.director, pool=lab.pool, per_gpu_hour=Decimal(text), first_day=first_day, **more
        )

    def code(self, allocation, code, first_day=None, *, by=None):
        set_funding_code(actor=by or self.lab.director, allocation=allocation, code=code, first_day=first_day)

    def close(self, month):
        closed = close_month(actor=self.lab.director, month=month)
        self.auditor.check()
        return closed

    def statement(self, month, account=None, **more):
        return monthly_statement(
            actor=self.lab.director, account=account or self.lab.root, month=month, **more
        )

    def lines(self, month, account=None):
        """The month of use, the project, the code, the GPU-hours and the amount."""
        return [
            (line.used_in, line.account_path, line.funding_code, line.gpu_hours, str(line.amount))
            for line in self.statement(month, account).lines
        ]

    def total(self, month, account=None, **more):
        return " and ".join(map(str, self.statement(month, account, **more).totals))
