"""Each described project's default pool. It comes after the pools, since that may be a new one."""

from budgets.models import Account
from budgets.services.default_pool import set_default_pool
from gpuportal.core.errors import Refused
from gpuportal.core.lib.tables import quoted
from gpuportal.lab_file.changes import Section

from .comparison import Comparison


def compare_default_pools(comparison: Comparison) -> None:
    for wanted in comparison.lab.accounts:
        if wanted.default_pool and (project := comparison.accounts.get(wanted.path.casefold())):
            with comparison.about(wanted.path, wanted.place):
                _compare(comparison, project, wanted.default_pool)


def _compare(comparison: Comparison, project: Account, name: str) -> None:
    if not project.is_project:
        raise Refused("Only a project has a default pool.")
    if (pool := comparison.pools.get(name.casefold())) is None:
        raise Refused(f"There is no pool {quoted(name)}.{comparison.hint(name, comparison.pools)}")
    if not project.archived_at and (pool.pk is None or project.default_pool_id != pool.pk):
        comparison.change(
            Section.POOLS,
            project,
            f"default pool {pool.name}",
            lambda actor: set_default_pool(actor=actor, project=project, pool=pool),
        )
