"""The local backend's options, and what it can do."""

from scheduling.backends.kind import BackendKind, BadOption, Fixed, Option, Options, Site

from .backend import LocalBackend

MOST_VIRTUAL_NODES = 64
MOST_VIRTUAL_GPUS_PER_NODE = 16
GPUS_PER_NODE = f"A virtual node has 1 to {MOST_VIRTUAL_GPUS_PER_NODE} GPUs."


def _connect(site: Site, options: Options) -> LocalBackend:
    return LocalBackend(
        state_dir=site.state_dir, isolated=site.is_isolated, cluster_key=site.cluster_key, **options
    )


def _check_options(options: Options) -> Options:
    if not options.get("virtual_nodes"):
        return {}
    if not options.get("virtual_gpus"):
        raise BadOption("virtual_gpus", GPUS_PER_NODE)
    return options


KIND = BackendKind(
    name="local",
    label="This machine",
    one_cluster="this machine",
    connect=_connect,
    options=[
        Option(
            "virtual_nodes",
            help="Leave it empty for this machine's real GPUs.",
            bounds=(0, MOST_VIRTUAL_NODES),
            refusal=f"There can be up to {MOST_VIRTUAL_NODES} virtual nodes.",
            fixed=Fixed.ALWAYS,
        ),
        Option(
            "virtual_gpus",
            label="Virtual GPUs on each",
            bounds=(0, MOST_VIRTUAL_GPUS_PER_NODE),
            refusal=GPUS_PER_NODE,
            fixed=Fixed.ALWAYS,
        ),
    ],
    check_options=_check_options,
    is_on_portal_host=True,
    has_sessions=True,
    portal_picks_gpus=True,
    enforces_resources=False,
    place_of_saves=lambda _: "this machine",
)
