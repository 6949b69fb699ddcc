"""The portal that `up` is to run: its data folder, and the programs that serve it."""

import os
import pwd
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gpuportal.server.data_folder import prepare_data_folder

from . import programs
from .children import Child

# Without these, the demo cannot reach a real portal's database, broker, mail, sign-ins or Unix accounts.
HIDDEN_FROM_DEMO = {
    "DATABASE_URL",
    "REDIS_URL",
    "CELERY_BROKER_URL",
    "EMAIL_URL",
    "GPUPORTAL_URL",
    "GPUPORTAL_SECRET_KEY",
    "GPUPORTAL_OLD_SECRET_KEYS",
    "GPUPORTAL_JOB_MODE",
    "GPUPORTAL_SERVICE_USER",
    "GPUPORTAL_OIDC_ISSUER",
    "GPUPORTAL_OIDC_CLIENT_ID",
    "GPUPORTAL_OIDC_CLIENT_SECRET",
    "KUBERNETES_SERVICE_HOST",  # the way to a Pod's own cluster
}


@dataclass(frozen=True)
class Installation:
    data_dir: Path
    environment: Mapping[str, str]
    # In isolated mode, who all but the dispatch worker run as.
    service_user: pwd.struct_passwd | None = None

    @classmethod
    def demo_inside(cls, data_dir: Path) -> Self:
        environment = {name: value for name, value in os.environ.items() if name not in HIDDEN_FROM_DEMO}
        return cls(prepare_data_folder(str(data_dir / "demo")), {**environment, "GPUPORTAL_DEMO": "1"})

    def python(self, *arguments: str) -> Child:
        return Child(arguments, self._child_environment, self.service_user)

    def parts(self, listener_fd: int, url: str) -> dict[str, Child]:
        environment, user = {"GPUPORTAL_URL": url, **self._child_environment}, self.service_user
        return {
            "web server": Child(
                programs.web(f"fd://{listener_fd}"), environment, user, pass_fds=[listener_fd]
            ),
            "dispatch worker": Child(programs.dispatcher(), environment),
            "background worker": Child(
                programs.worker(), environment, user, niceness=programs.WORKER_NICENESS
            ),
            "beat": Child(programs.beat(self.data_dir), environment, user),
        }

    def collector(self, url: str, *, host: str, token: str) -> Child:
        # No other part, and so no job, gets the token. And no proxy stands between us and ourselves.
        environment = {**self._child_environment, "GPUPORTAL_COLLECT_TOKEN": token, "no_proxy": "*"}
        arguments = ["-m", "gpuportal", "collect", "--url", url, "--host-header", host]
        return Child(arguments, environment, self.service_user)

    @property
    def _child_environment(self) -> dict[str, str]:
        return {
            **self.environment,
            "GPUPORTAL_DATA_DIR": str(self.data_dir),
            "CELERY_SKIP_CHECKS": "1",  # `prepare` has run Django's checks
        }
