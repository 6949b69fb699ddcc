from typing import Any

from django.core.management import BaseCommand, CommandError

from budgets.models import Pool
from scheduling.monitoring.reconciliation import differences_in


class Command(BaseCommand):
    help = "Work out every balance afresh from runs and grants, and check rule 1 and the monthly statements."

    def handle(self, *args: Any, **options: Any) -> None:
        count = 0
        for pool in Pool.objects.order_by("name"):
            for difference in differences_in(pool):
                self.stdout.write(f"{pool}: {difference}")
                count += 1
        if count:
            raise CommandError(f"Differences: {count:,}.")
        self.stdout.write("The books add up.")
