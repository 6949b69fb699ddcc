"""The markup of a large map. A template takes several times as long over thousands of blocks."""

from collections.abc import Iterable
from html import escape

from django.urls import reverse
from django.utils.safestring import SafeString, mark_safe

from .drawing import Block, DrawnNode

# A block of fewer GPUs has room for its mark alone.
GPUS_FOR_A_NAME = 3
SOON = ' <em class="booking soon">booked soon</em>'


def tiles_of(nodes: Iterable[DrawnNode], query: str) -> SafeString:
    """A link for each node. `query` is for its address. All text is escaped here."""
    before, _, after = reverse("node", args=[0]).rpartition("0")
    return mark_safe("".join(_tile(each, f"{before}{each.row.node.pk}{after}{query}") for each in nodes))


def _tile(drawn: DrawnNode, url: str) -> str:
    condition = drawn.row.condition
    word = f" <em>{escape(condition.word)}</em>" if condition.word else ""
    if not word and (bookings := drawn.row.near_bookings):
        word = ' <em class="booking">booked</em>' if bookings[0].booking.state == "active" else SOON
    style = "tile stale" if condition.is_stale else "tile"
    blocks = "".join(map(_block, drawn.blocks))
    return (
        f'<a class="{style}" href="{escape(url)}">'
        f"<b><span>{escape(drawn.row.node.name)}</span>{word}</b><div>{blocks}</div></a>"
    )


def _block(block: Block) -> str:
    spots, hold = block.spots, block.hold
    gpus = " ".join(str(spot.slot.gpu_id) for spot in spots)
    name = f" <small>{escape(hold.owner)}</small>" if hold and len(spots) >= GPUS_FOR_A_NAME else ""
    return (
        f'<i class="{block.style}" style="--gpus:{len(spots)}" data-gpus="{gpus}">'
        f"{escape(spots[0].shade.mark)}{name}</i>"
    )
