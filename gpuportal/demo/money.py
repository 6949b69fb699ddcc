"""The made-up lab's prices and funding codes, with last month closed and one correction to it."""

from datetime import timedelta
from decimal import Decimal

from django.utils import timezone

from budgets.models import Allocation, Pool
from budgets.services.closing_months import close_month
from budgets.services.funding_codes import set_funding_code
from budgets.services.prices import set_price
from gpuportal.core.models import User

CODES = {
    "language/pretraining": "GRANT-1042",
    "language/reasoning": "GRANT-2207",
    "vision/video": "GRANT-1042",
    "vision/depth": "DEPT-0031",
}
# Its last days of last month are moved to another code after the month is closed.
LATE_PATH, LATE_CODE = "vision/depth", "GRANT-3315"


def add_money(director: User, pool: Pool) -> None:
    this_month = timezone.localdate().replace(day=1)
    last_day = this_month - timedelta(days=1)
    last_month = last_day.replace(day=1)
    for first_day, price in [(last_month, "2.40"), (this_month, "2.50")]:
        set_price(actor=director, pool=pool, per_gpu_hour=Decimal(price), first_day=first_day, currency="EUR")
    allocations = {
        each.account.path: each for each in Allocation.objects.filter(pool=pool, account__path__in=CODES)
    }
    for path, code in CODES.items():
        set_funding_code(actor=director, allocation=allocations[path], code=code)
    close_month(actor=director, month=last_month)
    first_day = last_day - timedelta(days=2)
    set_funding_code(actor=director, allocation=allocations[LATE_PATH], code=LATE_CODE, first_day=first_day)
