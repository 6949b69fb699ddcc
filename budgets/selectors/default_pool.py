"""Which pools are meant: by a list of names such as "h100,a100", or by a project when none is named."""

from collections.abc import Iterable

from budgets.models import Account, Pool
from gpuportal import limits
from gpuportal.core import clock
from gpuportal.core.errors import Refused


def pools_named(texts: Iterable[str]) -> list[Pool]:
    """In their order, and each once. A text may hold several names, with commas between them."""
    names = dict.fromkeys(name for text in texts for name in text.replace(",", " ").split())
    if not names:
        return []
    pools = list(Pool.objects.select_related("settings"))
    # Two pools may differ in letter case alone, so the exact name wins.
    by_name = {pool.name.casefold(): pool for pool in pools} | {pool.name: pool for pool in pools}
    found = []
    for name in names:
        if not (pool := by_name.get(name) or by_name.get(name.casefold())):
            raise Refused(f"There is no pool named {name[:60]}.", field="pool")
        found.append(pool)
    if len(found := list(dict.fromkeys(found))) > limits.POOLS_OF_A_JOB:
        raise Refused(f"Name at most {limits.POOLS_OF_A_JOB} pools.", field="pool")
    return found


def default_pool(project: Account) -> Pool | None:
    """The one that its managers chose, or else the only one, or else the only one in which it has hours."""
    if project.default_pool_id:
        return project.default_pool
    pools = list(Pool.objects.select_related("settings"))
    if len(pools) > 1:
        funded_in = set(project.allocations.active(clock.now()).values_list("pool", flat=True))
        pools = [pool for pool in pools if pool.pk in funded_in]
    return pools[0] if len(pools) == 1 else None


def require_default_pool(project: Account) -> Pool:
    if pool := default_pool(project):
        return pool
    if names := ", ".join(Pool.objects.values_list("name", flat=True)):
        raise Refused(f"{project} has no default pool. Name one or more of: {names}.", field="pool")
    raise Refused("There is no pool yet. An administrator adds one.", field="pool")
