"""Comparing a description with the portal. It only reads, in a fixed number of queries."""

from django.conf import settings

from gpuportal import limits
from gpuportal.core.models import User
from gpuportal.lab_file.changes import Difference
from gpuportal.lab_file.description import Lab
from scheduling.models import Cluster

from .allocations import compare_allocations
from .comparison import Comparison
from .default_pools import compare_default_pools
from .people import compare_people, deactivate_left_out
from .pools import compare_pools
from .prices import compare_prices
from .roles import compare_roles
from .standing_approvals import compare_standing_approvals, compare_starters
from .tree import archive_left_out, compare_tree


def difference(
    lab: Lab, *, actor: User | None = None, remove: bool = False, invite: bool = False
) -> Difference:
    """With `remove`, what the description leaves out is taken away. The `actor` stays an administrator.

    With `invite`, each new person is mailed a password link.
    """
    comparison = Comparison(lab, actor=actor, remove=remove, invite=invite)
    for step in (
        compare_people,
        compare_tree,
        compare_roles,
        compare_pools,
        compare_default_pools,
        compare_standing_approvals,
        compare_prices,
        compare_allocations,
        compare_starters,
        archive_left_out,
        deactivate_left_out,
    ):
        step(comparison)

    found = comparison.difference
    if remove and lab.is_partial:
        found.problems.append("A list of people only adds. To remove, apply a file of the whole lab.")
    if invite and not settings.SENDS_MAIL:
        found.problems.append("The portal sends no mail, so it can invite nobody. Set EMAIL_URL.")
    # No job starts while the changes are made.
    if len(found.changes) > limits.LAB_CHANGES and Cluster.objects.exclude(governed_since=None).exists():
        found.problems.append(
            f"That is {len(found.changes):,} changes, and the limit is {limits.LAB_CHANGES:,} at once "
            "while a cluster is governed. Apply it in parts."
        )
    return found
