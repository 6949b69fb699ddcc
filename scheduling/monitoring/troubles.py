"""What keeps going wrong. On-call is told once when it has lasted, and once more when it is over."""

from collections.abc import Mapping
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet

from gpuportal.core import clock
from scheduling.models import Trouble

from .alerts import alert

# Two slow timeouts can outlast any patience.
FEWEST_TIMES = 3
# If it comes back after this long, it is another trouble.
FORGOTTEN_AFTER = timedelta(hours=1)
# Once told, it is stored again only this often, since each write keeps the pool from resting.
RENEWED_EVERY_S = 600


@transaction.atomic
def note(key: str, text: str, *, link: str, patience: timedelta) -> bool:
    """It has gone wrong again. Return whether on-call has now been told.

    The webhook gets the text too, so that must quote no engine and no job.
    """
    now = clock.now()
    trouble, _ = Trouble.objects.select_for_update().get_or_create(key=key)
    if trouble.text and len({clock.to_seconds(at) // RENEWED_EVERY_S for at in (now, trouble.last_at)}) == 1:
        return False
    if now - trouble.last_at > FORGOTTEN_AFTER:
        trouble = Trouble(key=key)
    trouble.last_at, trouble.times = now, trouble.times + 1
    has_lasted = trouble.times >= FEWEST_TIMES and now - trouble.since >= patience
    if is_news := not trouble.text and (has_lasted or not patience):
        trouble.text, trouble.link = text, link
        alert(text, link=link)
    trouble.save()
    return is_news


def end(texts: Mapping[str, str]) -> None:
    """These are going well: for each key, what to say if on-call was told of it. Usually one query."""
    if not (over := list(Trouble.objects.filter(key__in=texts))):
        return
    with transaction.atomic():
        deleted, _ = Trouble.objects.filter(key__in=texts).delete()
        if deleted:
            for text, link in {(texts[each.key], each.link) for each in over if each.text}:
                alert(text, link=link)


def current() -> QuerySet[Trouble]:
    """Those that on-call has been told of."""
    lately = Trouble.objects.filter(last_at__gte=clock.now() - FORGOTTEN_AFTER)
    return lately.exclude(text="").order_by("since")
