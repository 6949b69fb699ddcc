from datetime import timedelta

import pytest
from django.utils import timezone

from budgets.models import Allocation as StoredAllocation
from budgets.models import Pool as StoredPool
from gpuportal.core.models import User
from gpuportal.lab_file.description import Account, Allocation, Cluster, Lab, Person, Pool
from gpuportal.lab_file.services.applying import apply, preview


def test_an_empty_portal_gets_everything_and_a_second_time_changes_nothing(db):
    boss = User.objects.create_superuser("boss")
    days = timezone.localdate(), timezone.localdate() + timedelta(days=29)
    described = Lab(
        people=[Person("ann", unix_account="ann", default_project="nlp/a"), Person("ben", projects=["b"])],
        accounts=[
            Account("nlp/a", members=["ANN"]),
            Account("nlp/b"),
            Account("nlp/c"),
            Account("nlp", managers=["ben"]),
        ],
        pools=[Pool("h100", clusters=[Cluster("here", "local", {"virtual_nodes": 1, "virtual_gpus": 8})])],
        allocations=[
            *(Allocation(f"nlp/{name}", "h100", *days, 8 / 3) for name in "abc"),
            Allocation("nlp", "h100", *days, 8),
        ],
    )

    shown = preview(actor=boss, lab=described)
    assert (shown.problems, shown.summary, User.objects.count()) == ([], "17 to add", 1)
    apply(actor=boss, lab=described, fingerprint=shown.fingerprint)

    assert StoredPool.objects.get().gpus == 8
    assert StoredAllocation.objects.get(account__path="nlp/c").granted == pytest.approx(8 / 3 * 30 * 86400)
    assert User.objects.get(username="ann").memberships.get(is_default=True).account.path == "nlp/a"
    assert preview(actor=boss, lab=described).changes == []
