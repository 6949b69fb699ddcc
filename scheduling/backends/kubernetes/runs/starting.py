"""Starting a gang, in steps that can be broken off anywhere and repeated by anyone."""

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.api import Api, Rejected
from scheduling.backends.kubernetes.options import Options
from scheduling.backends.kubernetes.reading.pods import Pod, pods_of_run
from scheduling.backends.kubernetes.sessions import grant_entry
from scheduling.backends.kubernetes.state import StateFolder
from scheduling.backends.protocol import BackendError, Launch, LaunchRefused

from .claims import RunService, Stage, decide, make_claim
from .manifests import Manifests
from .stopping import remove
from .template import BadTemplate, Template
from .users import user_for

OPEN_GATE = {"spec": {"schedulingGates": [{"name": names.GATE, "$patch": "delete"}]}}


def start(options: Options, launch: Launch) -> None:
    key, state = launch.run.key, StateFolder(options)
    if state.is_closed(key):
        return
    api = Api(options)
    try:
        claim = make_claim(api, options.install_id, key, Stage.OPEN)
    except Rejected as error:
        if not error.is_refusal:
            raise
        raise _refusal(error) from error
    if claim.install_id != options.install_id:
        raise LaunchRefused(f"A Service that is not the portal's is named {claim.name}.")

    stage, refusal = claim.stage, None
    if stage == Stage.OPEN:
        refusal = _create_gang(api, options, launch, claim)
        # It may have been started, and cleaned up, by another dispatcher since the first look.
        verdict = Stage.VOID if refusal or state.is_closed(key) else Stage.SEALED
        stage = decide(api, claim, verdict, reason=str(refusal or claim.reason))

    gated = [pod for pod in pods_of_run(api, options.install_id, key) if pod.gated]
    for pod in gated:
        if stage == Stage.VOID:
            remove(api, pod)
        elif not pod.deleted_by:
            api.patch(api.path("pods", pod.name), OPEN_GATE)
    if refusal and stage == Stage.VOID:
        raise refusal


def _manifests(options: Options, launch: Launch) -> Manifests:
    if not launch.ranks:
        raise LaunchRefused("The run was given no node.")
    try:
        template = Template.parse(options)
    except BadTemplate as error:
        raise LaunchRefused(f"Tell an administrator: {error}") from error
    return Manifests(options, template, launch, user_for(launch))


def _create_gang(api: Api, options: Options, launch: Launch, claim: RunService) -> LaunchRefused | None:
    """Return why Kubernetes will not have it, if it will not."""
    made = {pod.name for pod in pods_of_run(api, claim.install_id, launch.run.key)}
    try:
        manifests = _manifests(options, launch)
        pods = [manifests.pod(rank) for rank in range(len(launch.ranks))]
        if not made and (secret := manifests.secret(service_uid=claim.uid)):
            api.create(api.path("secrets"), secret)
        if launch.is_session and not made:
            grant_entry(api, options, launch.run, service_uid=claim.uid)
        for pod in pods:
            name = pod["metadata"]["name"]
            if name not in made and api.create(api.path("pods"), pod) is None:
                _check_is_ours(api, name, claim)
    except LaunchRefused as refusal:
        return refusal
    except Rejected as error:
        if not error.is_refusal:
            raise
        return _refusal(error)
    return None


def _check_is_ours(api: Api, name: str, claim: RunService) -> None:
    if (found := api.get(api.path("pods", name))) is None:
        raise BackendError(f"The Pod {name} was removed while it was being made.")
    pod = Pod.parse(found)
    if pod.labels.get(names.INSTALL) != claim.install_id or pod.deleted_by:
        raise LaunchRefused(f"Another Pod is named {name}.")


def _refusal(error: Rejected) -> LaunchRefused:
    return LaunchRefused(f"Kubernetes refused it: {error.message}")
