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
  return () => {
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

// When many people have pages open, the portal says how long each region should wait.
const dueAt = new WeakMap();
const regionOf = (element) => element.closest("[data-log]") ?? element;

document.addEventListener("htmx:beforeRequest", (event) => {
  const isRefresh = event.target.matches("[data-live]") && event.target.childElementCount > 0;
  const isPoll = event.target.matches("[hx-trigger^=every]");
  const isEarly = isPoll && performance.now() < dueAt.get(regionOf(event.target));
  if (isEarly || (document.hidden && (isRefresh || isPoll))) event.preventDefault();
});

document.addEventListener("htmx:beforeOnLoad", ({ target, detail }) => {
  dueAt.set(regionOf(target), performance.now() + 1000 * detail.xhr.getResponseHeader("Refresh-After"));
});

document.addEventListener("htmx:beforeSwap", ({ target, detail }) => {
  const log = target.closest("[data-log]");
  if (log) {
    detail.xhr.afterSwap = follow(log);
  } else if (target.matches("[data-live]")) {
    if (isInUse(target)) detail.shouldSwap = false;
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

// Countdowns start from the server's figure, so a wrong clock in the browser does no harm.
const firstSeen = new WeakMap();
setInterval(() => {
  for (const countdown of document.querySelectorAll("[data-seconds-left]")) {
    if (!firstSeen.has(countdown)) firstSeen.set(countdown, performance.now());
    const passed = Math.floor((performance.now() - firstSeen.get(countdown)) / 1000);
    const text = formatDuration(Math.max(0, countdown.dataset.secondsLeft - passed));
    if (countdown.textContent !== text) countdown.textContent = text;
  }
}, 200);

for (const log of document.querySelectorAll("[data-log]")) log.scrollTop = log.scrollHeight;
