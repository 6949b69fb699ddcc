"""Choosing an earlier snapshot. A browser cannot take one, since it does not see the project's files."""

from pathlib import PurePosixPath

from django import forms
from django.db.models import QuerySet

from gpuportal.core.clock import format_moment
from gpuportal.core.models import User
from scheduling.models import CodeVersion

OFFERED = 20


def latest_snapshots(user: User) -> QuerySet[CodeVersion]:
    kept = user.code_versions.filter(is_snapshot=True, stored_bytes__gt=0).order_by("-sent_at", "-id")
    return kept.filter(pk__in=kept.values("pk")[:OFFERED])


class SnapshotField(forms.ModelChoiceField):
    def __init__(self, snapshots: QuerySet[CodeVersion]) -> None:
        super().__init__(
            snapshots,
            required=False,
            label="Snapshot",
            empty_label="None: the code as each run finds it",
            help_text="Code that you froze earlier, from the terminal or Python.",
        )

    def label_from_instance(self, version: CodeVersion) -> str:
        commit = (
            f", {version.commit[:10]}{' with edits' if version.edited_count else ''}"
            if version.commit
            else ""
        )
        return f"{PurePosixPath(version.folder).name}, {format_moment(version.sent_at)}{commit}"
