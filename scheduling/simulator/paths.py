"""A workload names its accounts by path, such as lab/team."""

from itertools import accumulate


def lineage(path: str) -> list[str]:
    """From the top of the tree down to the account: lab, then lab/team."""
    return list(accumulate(path.split("/"), lambda parent, name: f"{parent}/{name}"))
