"""Choosing an earlier snapshot. A browser cannot take one, since it does not see the project's files."""

from pathlib import PurePosixPath
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import QueryDict

from gpuportal.core.clock import format_moment
from gpuportal.core.models import User
from scheduling.models import CodeVersion, Job

OFFERED = 20


def latest_snapshots(user: User) -> QuerySet[CodeVersion]:
    kept = user.code_versions.filter(is_snapshot=True, stored_bytes__gt=0).order_by("-sent_at", "-id")
    return kept.filter(pk__in=kept.values("pk")[:OFFERED])


class SnapshotField(forms.ModelChoiceField):
    def __init__(self, snapshots: QuerySet[CodeVersion], **words: Any) -> None:
        usual: dict[str, Any] = {
            "label": "Snapshot",
            "empty_label": "None: the code as each run finds it",
            "help_text": "Code that you froze earlier, from the terminal or Python.",
        }
        super().__init__(snapshots, required=False, **usual | words)

    def label_from_instance(self, version: CodeVersion) -> str:
        commit = (
            f", {version.commit[:10]}{' with edits' if version.edited_count else ''}"
            if version.commit
            else ""
        )
        return f"{PurePosixPath(version.folder).name}, {format_moment(version.sent_at)}{commit}"


class NewerSnapshotsForm(forms.Form):
    """For jobs that are to run again: a choice for each directory that their owner has frozen again since."""

    def __init__(self, data: QueryDict, user: User, jobs: QuerySet[Job]) -> None:
        used = user.code_versions.filter(is_snapshot=True, pk__in=jobs.values("code_version"))
        fields = {}
        # Of a directory's, the oldest comes last and stands.
        for version in {each.working_directory: each for each in used.order_by("-sent_at", "-id")}.values():
            newer = latest_snapshots(user).exclude(pk=version.pk)
            newer = newer.filter(
                folder=version.folder, subfolder=version.subfolder, sent_at__gte=version.sent_at
            )
            if newer.exists():
                fields[f"instead_of_{version.pk}"] = SnapshotField(
                    newer,
                    label=f"Snapshot of {version.working_directory}",
                    empty_label="The same as before",
                    help_text="To freeze it as it is now, use “gpuportal retry --snapshot” in a terminal.",
                )
        # The button that leads here posts none of these fields.
        super().__init__(data if fields.keys() <= data.keys() else None)
        self.fields = dict(fields)

    @property
    def chosen(self) -> list[CodeVersion]:
        return [version for version in self.cleaned_data.values() if version]
