// Shows a card for the GPU under the pointer, or for one that has the keyboard's focus.

const WAIT_MS = 120;
const MARGIN = 12;

// The GPU that the card is for: its id, its card's address, and where it is on the screen.
let chosen = null;
let timer = null;

// A block lists its GPUs from left to right, and each has an equal part of its width.
function gpuAt(block, x) {
  const ids = block.dataset.gpus.split(" ");
  const { left, width } = block.getBoundingClientRect();
  return ids[Math.max(0, Math.min(ids.length - 1, Math.floor(((x - left) / width) * ids.length)))];
}

function place(card, { x, top, bottom }) {
  const { clientWidth, clientHeight } = document.documentElement;
  const fitsBelow = bottom + MARGIN + card.offsetHeight < clientHeight;
  card.style.left = `${Math.max(MARGIN, Math.min(x, clientWidth - card.offsetWidth - MARGIN))}px`;
  card.style.top = `${Math.max(0, fitsBelow ? bottom + MARGIN : top - MARGIN - card.offsetHeight)}px`;
}

function hideCard() {
  clearTimeout(timer);
  chosen = null;
  document.getElementById("gpu-card")?.setAttribute("hidden", "");
}

async function loadCard() {
  const asked = chosen;
  if (!asked) return;
  const response = await fetch(asked.url, { redirect: "error" }).catch(() => null);
  const markup = response?.ok && (await response.text());
  if (asked !== chosen) return;
  const card = document.getElementById("gpu-card");
  card.hidden = !markup;
  card.innerHTML = markup || "";
  place(card, asked);
}

function showCardFor(target, pointerX) {
  const block = target.closest?.("[data-card-url] [data-gpus]");
  if (!block) return hideCard();
  // Measured now, since a refresh may replace the block before the answer comes.
  const { left, top, bottom } = block.getBoundingClientRect();
  const x = pointerX ?? left;
  const id = gpuAt(block, x);
  if (id === chosen?.id) return;

  hideCard();
  const url = block.closest("[data-card-url]").dataset.cardUrl.replace("/0/", `/${id}/`);
  chosen = { id, url, x, top, bottom };
  timer = setTimeout(loadCard, WAIT_MS);
}

// A card that stays open is as fresh as the map under it.
document.addEventListener("htmx:afterRequest", loadCard);
// A finger cannot hover: a tap follows the link, to a page with the same facts.
document.addEventListener("pointermove", (event) => {
  if (event.pointerType !== "touch") showCardFor(event.target, event.clientX);
});
document.addEventListener("focusin", ({ target }) => {
  if (target.matches(":focus-visible")) showCardFor(target);
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && hideCard());
document.addEventListener("wheel", hideCard, { passive: true });
document.documentElement.addEventListener("pointerleave", hideCard);
