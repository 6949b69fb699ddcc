// Shows a card for the GPU under the pointer, or for one that has the keyboard's focus.

const WAIT_MS = 120;
const MARGIN = 12;

let shownId = null;
let timer = null;

// A block lists its GPUs from left to right, and each has an equal part of its width.
function gpuAt(block, x) {
  const ids = block.dataset.gpus.split(" ");
  const { left, width } = block.getBoundingClientRect();
  return ids[Math.max(0, Math.min(ids.length - 1, Math.floor(((x - left) / width) * ids.length)))];
}

function place(card, x, { top, bottom }) {
  const { clientWidth, clientHeight } = document.documentElement;
  const fitsBelow = bottom + MARGIN + card.offsetHeight < clientHeight;
  card.style.left = `${Math.max(MARGIN, Math.min(x, clientWidth - card.offsetWidth - MARGIN))}px`;
  card.style.top = `${Math.max(0, fitsBelow ? bottom + MARGIN : top - MARGIN - card.offsetHeight)}px`;
}

function hideCard() {
  clearTimeout(timer);
  shownId = null;
  document.getElementById("gpu-card")?.setAttribute("hidden", "");
}

function showCardFor(target, pointerX) {
  const block = target.closest?.("[data-card-url] [data-gpus]");
  if (!block) return hideCard();
  // Measured now, since a refresh may replace the block before the answer comes.
  const box = block.getBoundingClientRect();
  const x = pointerX ?? box.left;
  const id = gpuAt(block, x);
  if (id === shownId) return;

  hideCard();
  shownId = id;
  const url = block.closest("[data-card-url]").dataset.cardUrl.replace("/0/", `/${id}/`);
  timer = setTimeout(async () => {
    const response = await fetch(url, { redirect: "error" }).catch(() => null);
    const markup = response?.ok && (await response.text());
    if (!markup || id !== shownId) return;
    const card = document.getElementById("gpu-card");
    card.innerHTML = markup;
    card.hidden = false;
    place(card, x, box);
  }, WAIT_MS);
}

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
