"""A lab with one of everything. Every name and reason in it is hostile, and every secret can be searched for.

The subjects are all of the project chat, and alice is the one who asked or submitted.
"""

from datetime import UTC, date, datetime
from decimal import Decimal

from django.db.models import Value
from django.db.models.functions import Concat
from django.urls import reverse

from budgets.models import Account, Allocation, Request
from budgets.services import accounts, allocations, decisions, loans, requests
from budgets.services.booking_feeds import make_feed_address
from budgets.services.closing_months import close_month
from budgets.services.deputies import name_deputy
from budgets.services.funding_codes import set_funding_code
from budgets.services.groups import add_group_rule
from budgets.services.outcomes import record_outcome
from budgets.services.prices import set_price
from budgets.services.rollover import preview_rollover
from budgets.services.standing_approvals import set_standing_approval
from gpuportal.core.encryption import encrypt
from gpuportal.core.models import Delivery, KeyedCall, SiteSettings, User
from gpuportal.core.services import notifications, people
from gpuportal.core.services.machine_tokens import create_machine_token
from gpuportal.core.services.tokens import create_token
from metrics.models import Readiness
from metrics.parking.exemptions import ask_for_exemption
from metrics.pyramid.weekly import subscribe
from metrics.telemetry.exporters import set_exporter
from metrics.what_if.replays import start_what_if
from scheduling.models import Gpu, Job, Node
from scheduling.services import clusters, code_versions, jobs, runs, secrets
from scheduling.services.bookings.releasing import give_back_booking
from scheduling.services.pipelines import submit_pipeline
from scheduling.services.repairs import maintenance, nodes
from scheduling.services.results import report_results
from scheduling.services.saves import report_url
from scheduling.services.sweeps import submit_sweep
from tests.bookings.office import ask, book
from tests.fake_cluster import node, outside_work
from tests.lab import days

# A formula, a way out of an attribute, a tag, a template, a terminal's title, and a header or a new row.
HOSTILE = """=1+2" onx='1' onx="1"><xss>{{7*7}}\x1b]0;x\x07;=3\r\n@x:"""

# What each secret is in the scene.
COMMAND = "s3cr3t-command"
DIRECTORY = "/s3cr3t-dir"
VARIABLE = "s3cr3t_name"
VALUE = "s3cr3t-value"
SWEPT = "s3cr3t-swept"
RESULT = "s3cr3t-result"
LOG = "s3cr3t-log"
BRANCH = "s3cr3t-branch"
DIFF = "s3cr3t-diff"
JUPYTER_TOKEN = "s3cr3t-jupyter"
DRAFT = "s3cr3t-draft"
NEWS = "s3cr3t-news"
POD_TEMPLATE = "s3cr3t-template"
EXPORTER = "s3cr3t-exporter"
WEBHOOK = "s3cr3t-webhook"
PASSWORD_LINK = "s3cr3t-link"

FUNDING_CODE = "s3cr3t-grant"
PROGRAM = {
    "name": HOSTILE,
    "command": f"{COMMAND} {HOSTILE}",
    "working_directory": f"{DIRECTORY}/{HOSTILE}",
    "environment": {VARIABLE: VALUE},
}
CODE = {
    "commit": "a" * 40,
    "branch": f"{BRANCH} {HOSTILE}",
    "folder": PROGRAM["working_directory"],
    "edited_files": [f"{BRANCH} {HOSTILE}"],
    "diff": DIFF,
    "files": {"train.py": "0" * 64},
    "snapshot": "H4sI",
}
WINDOW = {"starts_at": datetime(2027, 4, 1, tzinfo=UTC), "ends_at": datetime(2027, 4, 2, tzinfo=UTC)}


class Scene:
    def __init__(self, lab):
        self.lab = lab
        self.subjects = {"pool": "h100", "pool_id": lab.pool.pk, "cluster": "h100", "digest": "0" * 64}
        for add in (
            self._people,
            self._tree,
            self._budgets,
            self._jobs,
            self._hardware,
            self._bookings,
            self._office,
            self._money,
        ):
            self.subjects |= {name: getattr(each, "pk", each) for name, each in add().items()}

    def url(self, route, names):
        """A name that is no subject stands for itself."""
        return reverse(route, args=[self.subjects.get(name, name) for name in names.split()])

    def filled(self, body):
        """With each text such as "$job" replaced by that subject."""
        if isinstance(body, dict):
            return {name: self.filled(value) for name, value in body.items()}
        return self.subjects[body[1:]] if isinstance(body, str) and body.startswith("$") else body

    def _people(self):
        lab = self.lab
        self.administrator = people.create_person(actor=lab.director, username="admin", is_superuser=True)
        self.other_manager = people.create_person(actor=lab.director, username="other_manager")
        self.leaver = people.create_person(actor=lab.director, username="leaver", is_superuser=True)
        User.objects.update(full_name=HOSTILE, email=Concat("username", Value("@example.org")))
        self.cast = list(User.objects.exclude(pk__in=[self.leaver.pk, lab.bob.pk]))
        for person in (lab.director, lab.manager, lab.alice, lab.on_call):
            person.refresh_from_db()
        return {
            "person": lab.amir,
            "leaver": self.leaver,
            "token": create_token(actor=lab.alice, name=HOSTILE)[0],
        }

    def _tree(self):
        lab = self.lab
        lab.add_account("robots", lab.root, manager=self.other_manager)
        empty = lab.add_account("empty", lab.language, members=[lab.amir])
        group = accounts.create_account(
            actor=lab.manager, parent=lab.language, name="group", is_project=False
        )
        self.hostile = lab.add_account(HOSTILE, lab.root, members=[lab.bob])
        Account.objects.filter(parent=None).update(name=HOSTILE)
        return {
            "root": lab.root,
            "account": lab.chat,
            "parent": lab.language,
            "sibling": lab.speech,
            "empty": empty,
            "group": group,
            "hostile": self.hostile,
        }

    def _budgets(self):
        lab = self.lab
        lab.fund(lab.language, 8)
        lab.fund(lab.speech, 1)
        allocation = lab.fund(lab.chat, 5)
        allocations.cut_allocation(actor=lab.manager, allocation=allocation, weight=4, reason=HOSTILE)
        loan = {"weight": 1, "period": days(2), "reason": HOSTILE}
        loans.lend(actor=lab.manager, allocation=allocation, to=lab.speech, **loan)
        asked = lab.ask(lab.alice, lab.chat, purpose=HOSTILE)
        requests.comment(actor=lab.manager, request=asked, text=HOSTILE)
        refused = lab.ask(lab.bob, self.hostile, purpose=HOSTILE)
        decisions.refuse_request(actor=lab.director, request=refused, reason=HOSTILE)
        hostile_allocation = lab.fund(self.hostile, 2)
        april = {"pool": lab.pool, "period": days(31, after=30), "weights": {}}
        return {
            "allocation": allocation,
            "fingerprint": preview_rollover(actor=lab.director, account=lab.root, **april).fingerprint,
            "hostile_allocation": hostile_allocation,
            "request": asked,
            "version": asked.version,
            "refused": refused,
            "hostile_request": lab.ask(lab.bob, self.hostile, purpose=HOSTILE),
            "large": lab.ask(lab.alice, lab.chat, hours=7 * 720),
            "draft": lab.ask(lab.alice, lab.chat, purpose=DRAFT, draft=True, period=days(3)),
            "outcome": record_outcome(actor=lab.alice, allocation=allocation, kind="paper", title=HOSTILE),
            "whatif": start_what_if(actor=lab.manager, request=asked),
            "subscription": subscribe(actor=lab.manager, pool=lab.pool, account=lab.language),
            "standing": set_standing_approval(
                actor=lab.manager, account=lab.language, pool=lab.pool, gpu_hours=0.5
            ),
            "deputy": name_deputy(actor=lab.manager, user=lab.sam, **vars(days(2, after=9))),
        }

    def _jobs(self):
        lab, cluster = self.lab, self.lab.cluster
        cluster.log = f"{LOG} {HOSTILE}"
        cluster.nodes["n3"] = node("n3", labels=frozenset([HOSTILE]))
        cluster.outside = [outside_work(HOSTILE, owner=HOSTILE, account=HOSTILE)]
        ended = lab.start(lab.alice, **PROGRAM)
        report = f"commit {'a' * 40}\nunread  {BRANCH}{HOSTILE[:30]}"
        code_versions.note_code(token=ended.runs.get().save_token, report=report)
        study = self._pipeline()
        lab.start(lab.bob, project=self.hostile, name=HOSTILE)
        lab.sleep("10m")
        cluster.exit(ended, 1, error=HOSTILE)
        unclear = lab.start(lab.alice, **PROGRAM)
        runs.drill(actor=lab.alice, job=unclear)
        lab.dispatch()
        cluster.exit(unclear, saved=False, felt_signal=True)
        code = code_versions.store_code_version(actor=lab.alice, **CODE)
        self.job = lab.start(lab.alice, 4, gpus_per_node=2, code_version=code, **PROGRAM)
        session = lab.start(lab.alice, session="jupyter", command="")
        Job.objects.filter(pk=session.pk).update(encrypted_jupyter_token=encrypt(JUPYTER_TOKEN))
        session.runs.update(session_port=29001)
        lab.wait("10m")
        held = jobs.hold_job(actor=lab.alice, job=lab.submit(lab.alice, **PROGRAM))
        terms = {"project": lab.chat, "pool": lab.pool, "gpus": 1, "slice_s": 600} | PROGRAM
        secrets.store_secret(actor=lab.alice, name="HF_TOKEN", value=VALUE)
        report_results(token=self.job.runs.get().save_token, numbers={RESULT: 1})
        return {
            **study,
            "job": self.job,
            "save_key": report_url(self.job.runs.get()).split("/")[-2],
            "code_key": code.token,
            "ended": ended,
            "session": session,
            "held": held,
            "unclear": unclear,
            "waiting": lab.submit(lab.alice, **PROGRAM),
            "sweep": submit_sweep(actor=lab.alice, variations=[{}], **terms),
            "exemption": ask_for_exemption(actor=lab.alice, job=held, length_s=3600, reason=HOSTILE),
        }

    def _money(self):
        """January is closed, and February is over."""
        director, allocation = self.lab.director, Allocation.objects.get(pk=self.subjects["allocation"])
        terms = {"per_gpu_hour": Decimal("2.5"), "first_day": date(2027, 1, 1), "currency": "EUR"}
        price = set_price(actor=director, pool=self.lab.pool, **terms)
        code = "".join(filter(str.isprintable, f"{HOSTILE[:80]} {FUNDING_CODE}"))
        set_funding_code(actor=director, allocation=allocation, code=code)
        Request.objects.filter(pk=self.subjects["request"]).update(funding_code=code)
        close_month(actor=director, month=price.first_day)
        return {"price": price}

    def _pipeline(self):
        """A job of its sweep has failed, and its other steps are stuck behind that."""
        lab = self.lab
        job = {"project": lab.chat, "pool": lab.pool, "slice_s": 600} | PROGRAM
        sweep = job | {"variations": [{"values": {"V": f"{SWEPT} {HOSTILE}"}}]}
        steps = {"a": sweep, "b": job | {"after": ["a"]}, "c": sweep | {"after": ["a"]}}
        pipeline = submit_pipeline(actor=lab.alice, name=HOSTILE, steps=steps)
        first, child, last = pipeline.steps.order_by("id")
        lab.dispatch()
        report_results(token=first.sweep.jobs.get().runs.get().save_token, numbers={RESULT: 1})
        lab.cluster.exit(first.sweep.jobs.get(), 1)
        return {
            "pipeline": pipeline,
            "failed_sweep": first.sweep,
            "child": child.job,
            "stuck_sweep": last.sweep,
        }

    def _hardware(self):
        lab = self.lab
        spare_node = Node.objects.exclude(pk__in=dict(self.job.runs.get().placement)).get()
        options = {"kubeconfig": "/none", "namespace": "jobs", "pod_template": f"# {POD_TEMPLATE}"}
        other = clusters.add_cluster(
            actor=lab.director,
            pool="a100",
            name="a100",
            backend="kubernetes",
            options=options,
            governed=False,
        )
        slurm = {"backend": "slurm", "options": {"partition": "gpu", "slurm_conf": "/none/slurm.conf"}}
        partition = clusters.add_cluster(actor=lab.director, pool=other.pool, name="watched", **slurm)
        set_exporter(actor=lab.director, cluster=other, exporter_url=f"http://127.0.0.1/{EXPORTER}")
        Readiness.objects.create(cluster=partition, progress=100, error=HOSTILE)
        texts = dict.fromkeys(["key", "name", "owner", "account", "reason"], HOSTILE[:100])
        partition.outside_jobs.create(gpus=1, tasks=1, submitted_at=partition.readiness.asked_at, **texts)
        maintenance.pause_pool(actor=lab.on_call, pool=other.pool, reason=HOSTILE)
        return {
            "node": self.job.runs.get().placement[0][0],
            "gpu": Gpu.objects.filter(holdings__run__job=self.job).first(),
            "drained": nodes.drain_node(actor=lab.on_call, node=spare_node, reason=HOSTILE),
            "maintenance": maintenance.plan_maintenance(
                actor=lab.on_call, pool=lab.pool, reason=HOSTILE, **WINDOW
            ),
        }

    def _bookings(self):
        lab = self.lab
        hostile = book(lab, 1, "9 Mar 9:00", "4h", by=lab.bob, project=self.hostile)
        ask(lab, 1, "9 Mar 9:00", "4h", by=lab.bob, project=self.hostile)
        return {
            "booking": book(lab, 1, "8 Mar 9:00", "4h", purpose=HOSTILE),
            "hostile_booking": give_back_booking(actor=lab.bob, booking=hostile, reason=HOSTILE).booking,
            "booking_request": ask(lab, 1, "10 Mar 9:00", "4h", purpose=HOSTILE),
            "feed_key": make_feed_address(actor=lab.alice).rpartition("/")[2].removesuffix(".ics"),
        }

    def _office(self):
        lab = self.lab
        webhook = SiteSettings.load().webhook_url or "http://127.0.0.1"
        notifications.change_site_settings(actor=lab.director, webhook_url=f"{webhook}/{WEBHOOK}")
        notifications.tell([lab.alice], notifications.Kind.JOB_FAILED, f"{NEWS} {HOSTILE}")
        notifications.tell(self.cast, notifications.Kind.ALERT, HOSTILE)
        Delivery.objects.create(
            recipient=lab.alice, text="Choose one:", link=f"/{PASSWORD_LINK}", due_at=None
        )
        Delivery.objects.update(error=HOSTILE)
        KeyedCall.objects.create(user=lab.alice, key="once", answer=COMMAND)
        return {
            "notification": lab.alice.notifications.latest("id"),
            "machine": create_machine_token(actor=lab.director, name=HOSTILE, scope="collect")[0],
            "rule": add_group_rule(actor=lab.director, group=HOSTILE, role="visitor"),
        }
