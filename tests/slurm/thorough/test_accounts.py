"""Importing from a real slurmdbd that enforces associations, and keeping it in step."""

from io import StringIO

import pytest
from django.core.management import call_command

from budgets.models import Account, Allocation, Membership
from budgets.services import accounts
from gpuportal.core.models import User
from scheduling.associations.comparison import compare_with, installation_with
from scheduling.models import Cluster
from scheduling.services.clusters import change_cluster
from scheduling.tasks import keep_accounts_in_step
from tests.slurm.cluster import ALICE, BOB, running_slurm
from tests.waiting import wait_for

pytestmark = pytest.mark.slurm

LAB = f"""\
add cluster other
add account name=vision cluster=sandbox,other fairshare=3
add account name=depth parent=vision cluster=sandbox fairshare=parent
add account name="my lab" cluster=sandbox
add user name={ALICE},ghost account=depth cluster=sandbox
add user name={BOB} account=vision cluster=sandbox partition=governed
add user name={ALICE} account="my lab" cluster=sandbox
add user name={ALICE},elsewhere account=vision cluster=other
add coordinator account=vision names={BOB},elsewhere
"""


def test_a_lab_is_imported_and_each_line_mends_its_difference(db):
    with running_slurm(enforcing=True) as slurm:
        slurm.run("sh", "-c", f"sacctmgr -i <<'END'\n{LAB}END")
        slurm.run("scontrol", "create", "PartitionName=condo", "Nodes=n1", "Hidden=YES")
        conf, printed = slurm.options["slurm_conf"], StringIO()
        flags = [f"--slurm-conf={conf}", "--partition=governed", "--as=boss", "--yes"]
        call_command("import_slurm", *flags, stdout=printed)
        assert "outside work: gpu, condo." in printed.getvalue()
        assert set(
            Membership.objects.values_list("account__path", "user__username", "role", "is_default")
        ) == {
            ("", "boss", "manager", False),
            ("vision", BOB, "manager", False),
            ("vision/general", BOB, "member", True),
            ("vision/depth", ALICE, "member", True),
            ("vision/depth", "ghost", "member", True),
            ("my lab", ALICE, "member", False),
        }
        weights = {
            each.account.path: each.period.weight_of(each.granted) for each in Allocation.objects.all()
        }
        assert weights == {"vision": 12, "vision/depth": 8, "vision/general": 4, "my lab": 4}

        cluster, boss = Cluster.objects.get(), User.objects.get(username="boss")
        alice, bob = User.objects.get(username=ALICE), User.objects.get(username=BOB)
        at = Account.at_path

        def differences():
            comparison = compare_with(installation_with(cluster.options))
            assert not comparison.error
            return comparison.differences

        def may_submit(user, account):
            options = ["--test-only", "--partition=governed", f"--account={account}", "--wrap=true"]
            return "to start at" in slurm.run("sbatch", *options, user=user, check=False)

        assert differences() == []
        new = accounts.create_account(actor=boss, parent=at("vision"), name="Depth Two", is_project=True)
        accounts.set_member(actor=boss, account=new, user=bob)
        accounts.set_member(actor=boss, account=at("vision/general"), user=alice)
        assert not may_submit(BOB, "depth-two")
        change_cluster(actor=boss, cluster=cluster, options={"write_associations": True})
        keep_accounts_in_step()
        wait_for(lambda: may_submit(BOB, "depth-two") and may_submit(ALICE, "vision"))
        assert differences() == []

        accounts.remove_member(actor=boss, account=at("vision/depth"), user=alice)
        accounts.remove_member(actor=boss, account=at("vision/general"), user=bob)
        accounts.move_account(actor=boss, account=new, parent=at(""))
        slurm.run("sacctmgr", "-i", "add", "account", "name=stray", "cluster=sandbox")
        listed = differences()
        assert [each.kind for each in listed] == ["other_parent", "extra_user", "extra_user", "extra_account"]
        for difference in listed:
            slurm.run("sh", "-c", difference.command.replace("sacctmgr", "sacctmgr -i"))
        assert differences() == []
