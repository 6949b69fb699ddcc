"""Answers as Slurm 22.05's commands do. tests/slurm/thorough/test_accounts.py runs the real ones."""

import os

from scheduling.backends.slurm.commands import CommandFailed


class FakeSlurmdbd:
    def __init__(self, conf):
        conf.touch()
        self.conf = str(conf)
        # Account, User, ParentName, Partition, Share
        self.rows = [("root", "", "", "", "1"), ("root", "root", "", "", "1")]
        self.coordinators, self.defaults = {}, {}
        self.nodes = ["gpu*|n1|gpu:h100:8(S:0-1)", "gpu*|n2|gpu:h100:8(S:0-1)"]
        self.partition_rules = {}
        self.hooked = ""
        self.config = {
            "SLURM_VERSION": "22.05.8",
            "ClusterName": "home",
            "SlurmUser": f"slurm({os.geteuid()})",
            "AccountingStorageType": "accounting_storage/slurmdbd",
            "AccountingStorageEnforce": "associations,limits,qos",
        }
        self.is_down, self.refused_name = False, None
        self.asked, self.written = [], []

    def account(self, name, parent="root", shares=1, users="", coordinators=""):
        self.rows.append((name, "", parent, "", str(shares)))
        self.coordinators[name] = {*coordinators.split(), *self.coordinators.get(parent, ())}
        for user in users.split():
            self.user(user, name)

    def user(self, name, account, partition="", shares=1):
        self.rows.append((account, name, "", partition, str(shares)))
        self.defaults.setdefault(name, account)

    def answer(self, program, *arguments):
        self.asked.append(program)
        if program == "sbatch":
            if f"--partition={self.hooked}" in arguments:
                raise CommandFailed(f"sbatch: error: gpuportal-check: governs {self.hooked}; trusted;")
            return ""
        if program == "sinfo":
            return "\n".join(self.nodes)
        if program == "scontrol" and "config" in arguments:
            return "\n".join(f"{name}    = {value}" for name, value in self.config.items())
        if program == "scontrol":
            rules = self.partition_rules.items()
            return "\n".join(
                f"PartitionName={name} AllowGroups=ALL {rule} AllowQos=ALL" for name, rule in rules
            )
        if self.is_down:
            raise CommandFailed("sacctmgr: error: Sending PersistInit msg: Connection refused")
        if "show" not in arguments:
            return self._add(*arguments[1:])
        if "onlydefaults" in arguments:
            rows = self.defaults.items()
        elif "withcoord" in arguments:
            rows = [(name, ",".join(users)) for name, users in self.coordinators.items()]
        else:
            rows = self.rows
        return "".join(f"{'|'.join(row)}\n" for row in rows)

    def _add(self, verb, what, *settings):
        assert verb == "add"
        given = dict(setting.split("=") for setting in settings)
        if given["name"] == self.refused_name:
            raise CommandFailed("sacctmgr: Access/permission denied")
        self.written.append(" ".join([what, *settings]).replace(" cluster=home", ""))
        if what == "account":
            self.account(given["name"], given["parent"])
            return ""
        for user in given["name"].split(","):
            for partition in given.get("partition", "").split(","):
                self.user(user, given["account"], partition)
        return ""
