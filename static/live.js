// Keeps live regions fresh without disturbing the reader. HTMX does the fetching and the swapping.

const FOCUSABLE = "a, button, [tabindex]";
const MOST_LOG_CHARACTERS = 2_000_000;

let pointerIsDown = false;
document.addEventListener("pointerdown", () => (pointerIsDown = true));
for (const type of ["pointerup", "pointercancel", "contextmenu", "dragend"]) {
  document.addEventListener(type, () => (pointerIsDown = false));
}

function isInUse(region) {
  const selection = getSelection();
  const hasSelectedText = !selection.isCollapsed && selection.containsNode(region, true);
  // Swapping between the press and the release of a click would swallow the click.
  return pointerIsDown || hasSelectedText;
}

// Returns a function that puts focus and scrolling back after a region's content is replaced.
function remember(region) {
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const describe = (element) => element.getAttribute("href") ?? element.form?.action ?? element.className;
  const twins = () => [...region.querySelectorAll(FOCUSABLE)].filter((each) => describe(each) === describe(focused));
  const position = focused ? twins().indexOf(focused) : -1;
  const logs = [...region.querySelectorAll("[data-log]")].map((log) => [log, log.scrollTop]);
  const wide = [...region.querySelectorAll("[data-keeps-scroll]")].map((each) => [each.id, each.scrollLeft]);
  return () => {
    for (const [id, left] of wide) document.getElementById(id)?.scrollTo({ left });
    if (focused) twins()[position]?.focus({ preventScroll: true });
    for (const [log, scrollTop] of logs) log.scrollTop = scrollTop;
  };
}

// A progress bar redraws its line after a return. The server sees to that within each piece of a log, and this
// does where the newest piece meets the one before.
function redraw(log) {
  const piece = [...log.childNodes].findLast((node) => node instanceof Text);
  const before = piece?.previousSibling;
  if (!(before instanceof Text)) return;
  const lineStart = before.data.lastIndexOf("\n") + 1;
  piece.data = (before.data.slice(lineStart) + piece.data).replace(/^[^\n]*\r(?=[^\r\n])/, "");
  if (lineStart) before.deleteData(lineStart, before.length);
  else before.remove();
}

// Returns a function that scrolls a log to its new end, if the reader was at its end before.
function follow(log) {
  const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  return () => {
    redraw(log);
    if (!wasAtEnd) return;
    while (log.textContent.length > MOST_LOG_CHARACTERS) log.firstChild.remove();
    log.scrollTop = log.scrollHeight;
  };
}

document.addEventListener("htmx:beforeRequest", (event) => {
  const isRefresh = event.target.matches("[data-live]") && event.target.childElementCount > 0;
  const isPoll = event.target.matches("[hx-trigger^=every]");
  if (document.hidden && (isRefresh || isPoll)) event.preventDefault();
});

// A region's stamp says what it was drawn from. While that still holds, the answer is 204 and nothing is swapped.
const STAMP = "Live-Stamp";

document.addEventListener("htmx:configRequest", ({ target, detail }) => {
  if (target.dataset.live) detail.headers[STAMP] = target.dataset.live;
});

document.addEventListener("htmx:beforeSwap", ({ target, detail }) => {
  const log = target.closest("[data-log]");
  if (log) {
    detail.xhr.afterSwap = follow(log);
  } else if (target.matches("[data-live]")) {
    if (isInUse(target)) detail.shouldSwap = false;
    const stamp = detail.xhr.getResponseHeader(STAMP);
    if (stamp && detail.shouldSwap) target.dataset.live = stamp;
    detail.xhr.afterSwap = remember(target);
  }
});

document.addEventListener("htmx:afterSwap", ({ detail }) => detail.xhr?.afterSwap?.());

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  const wasReplacedByNewer = detail.xhr.status === 0 && detail.elt.matches("[hx-sync]");
  if (!wasReplacedByNewer) document.getElementById("offline").hidden = Boolean(detail.successful);
});

// The same two units as the `duration` filter writes.
function formatDuration(seconds) {
  const parts = [];
  for (const [unit, size] of Object.entries({ d: 86400, h: 3600, m: 60, s: 1 })) {
    const count = Math.floor(seconds / size);
    seconds -= count * size;
    if (count || parts.length) parts.push(count ? count + unit : "");
  }
  return parts.slice(0, 2).join(" ").trim() || "0s";
}

// Countdowns go by the server's clock, so a wrong one in the browser does no harm.
// Back may show a page from the browser's cache, with the time at which it was first sent.
const isBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
let serverAheadMs = Number((isBack && sessionStorage.serverAheadMs) || 1000 * document.body.dataset.now - Date.now());
sessionStorage.serverAheadMs = serverAheadMs;

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  const aheadMs = Date.parse(detail.xhr.getResponseHeader("Date")) - Date.now();
  // The header has whole seconds, so following it more closely would make countdowns stutter.
  if (Math.abs(aheadMs - serverAheadMs) > 2000) serverAheadMs = aheadMs;
});

function tick() {
  const now = Math.floor((Date.now() + serverAheadMs) / 1000);
  for (const timer of document.querySelectorAll("[data-until], [data-since]")) {
    const { until, since } = timer.dataset;
    const text = formatDuration(Math.max(0, until ? until - now : now - since));
    if (timer.textContent !== text) timer.textContent = text;
  }
}

tick();
setInterval(tick, 200);
// A shared region may have been drawn some seconds ago.
document.addEventListener("htmx:afterSwap", tick);

for (const log of document.querySelectorAll("[data-log]")) log.scrollTop = log.scrollHeight;
