"""What the lab's monthly statement costs after a year, with and without a correction to find.

    python benchmarks/statements_speed.py [--jobs-a-day 100]

The lab, the database and the measure of CPU time are those of pyramid_speed.py.
"""

import argparse
import statistics
from datetime import date
from decimal import Decimal
from functools import partial

from pyramid_speed import busy_year, cpu_ms  # sets Django up

# isort: split
from django.db import connection
from django.test import Client
from django.test.utils import setup_test_environment

from budgets.models import FundedInterval
from budgets.money.price_book import PriceBook
from budgets.money.verifying import statement_differences
from budgets.services.closing_months import close_month
from budgets.services.prices import set_price
from gpuportal.core.models import User
from scheduling.services.past.schedules import load_schedule

REPEATS = 3


def measure(jobs_a_day: int) -> None:
    workload, runs = busy_year(jobs_a_day)
    pool, _ = load_schedule(workload=workload, runs=runs)
    administrator, client = User.objects.create_superuser("finance"), Client()
    client.force_login(administrator)
    first_day = FundedInterval.objects.earliest("starts_at").starts_at.date()
    price = partial(set_price, actor=administrator, pool=pool, first_day=first_day, currency="EUR")
    price(per_gpu_hour=Decimal("2.5"))
    *over, last, _ = PriceBook().open_months()
    for month in over:
        closing_ms = cpu_ms(partial(close_month, actor=administrator, month=month))

    def show(what: str, month: date, **query: str) -> None:
        def fetch() -> None:
            assert client.get("/statements/", {"month": f"{month:%Y-%m}", **query}).status_code == 200

        print(f"{what}: {statistics.median(cpu_ms(fetch) for _ in range(REPEATS)):,.0f} ms")

    print(f"{connection.vendor}: {FundedInterval.objects.count():,} funded intervals")
    show("A closed month", over[-1])
    show("The same as XLSX", over[-1], export="xlsx")
    show("A whole open month", last)
    price(per_gpu_hour=Decimal(3))
    show("The same, correcting all closed months", last)
    print(f"Closing the last of them: {closing_ms:,.0f} ms")
    differences: list[str] = []
    print(f"Verifying: {cpu_ms(lambda: differences.extend(statement_differences(pool))):,.0f} ms")
    assert not differences, differences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs-a-day", type=int, default=100)
    jobs_a_day = parser.parse_args().jobs_a_day
    setup_test_environment()
    original_name = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0)
    try:
        measure(jobs_a_day)
    finally:
        connection.creation.destroy_test_db(original_name, verbosity=0)


if __name__ == "__main__":
    main()
