"""What a booking would cost, and what stands in its way. It changes nothing, and takes no lock."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from budgets.accounting.booking_terms import BookingTerms
from budgets.models import Account, Pool
from budgets.money.amounts import Money
from budgets.money.price_book import PriceBook
from budgets.services.booking_charges import shortfall
from gpuportal.core import clock
from scheduling.models import Node

from .cap import over_cap
from .placing import fit


@dataclass(frozen=True)
class BookingQuote:
    terms: BookingTerms
    # Each is a sentence that an approval would be refused with.
    obstacles: list[str]
    # Where it would be, if it were approved now.
    nodes: list[tuple[Node, int]]
    # The last moment to give it back for all of its hours. None if that has passed.
    refunded_until: datetime | None
    cost: Money | None


def quote_booking(project: Account, pool: Pool, terms: BookingTerms) -> BookingQuote:
    placed = fit(pool, project_id=project.pk, **vars(terms))
    obstacles = [over_cap(pool, terms), shortfall(project, pool, terms, clock.now()), placed.refusal]
    cost = PriceBook().cost_of([(pool.pk, terms.starts_at, terms.ends_at, terms.gpus)])
    return BookingQuote(
        terms, list(filter(None, obstacles)), placed.nodes, full_refund_until(pool, terms), cost
    )


def full_refund_until(pool: Pool, terms: BookingTerms) -> datetime | None:
    last = terms.starts_at - timedelta(seconds=pool.settings.booking_notice_s)
    return last if last > clock.now() else None
