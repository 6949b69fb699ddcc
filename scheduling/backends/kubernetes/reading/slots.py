"""Kubernetes counts a node's GPUs and never says which is whose, so the portal numbers them itself."""

from collections.abc import Collection, Mapping, Sequence


def assign_slots(
    wanted: Mapping[str, int],
    *,
    count: int,
    held: Collection[int],
    promised: Collection[int],
    before: Mapping[str, Sequence[int]],
) -> dict[str, list[int]]:
    """Give each holder its number of slots, out of `count`, around the portal's runs.

    Holders keep the slots that they had `before`: one that moved to slots just freed would seem to take
    them from the job that they were freed for. Slots `promised` to a Pod that is not bound yet are taken
    only when no other is free, and those `held` by a run after that.
    """
    slots = {
        holder: [slot for slot in before.get(holder, []) if slot < count and slot not in held][:number]
        for holder, number in wanted.items()
    }
    kept = {slot for each in slots.values() for slot in each}
    # The planner fills a node from its first GPU.
    rest = sorted(set(range(count)) - kept, key=lambda slot: (slot in held, slot in promised, -slot))
    for holder, number in wanted.items():
        missing = number - len(slots[holder])
        slots[holder], rest = sorted(slots[holder] + rest[:missing]), rest[missing:]
    return slots
