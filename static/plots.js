// Draws each [data-plot] from the figure at its address, in the stylesheet's colours, and keeps it fresh.

// Dates read as they do in the pages.
const locales = { "en-GB": { dictionary: {}, format: { dayMonth: "%-d %b", dayMonthYear: "%-d %b %Y" } } };
const CONFIG = { responsive: true, displayModeBar: false, doubleClick: "autosize", locale: "en-GB", locales };

// The browser has to resolve light-dark(), so the colour is read back from an element.
function colour(name, opacity = 1) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(--${name})`;
  const [red, green, blue] = getComputedStyle(probe).color.match(/[\d.]+/g);
  probe.remove();
  return `rgba(${red}, ${green}, ${blue}, ${opacity})`;
}

function paint({ data, layout }) {
  for (const trace of data) {
    if (trace.type === "bar") {
      const pattern = { ...trace.marker?.pattern, fillmode: "overlay", fgcolor: colour("surface"), fgopacity: 0.6 };
      trace.marker = { color: colour(trace.meta), line: { color: colour("surface"), width: 1 }, pattern };
      continue;
    }
    trace.line = { ...trace.line, color: colour(trace.meta) };
    trace.fillcolor = colour(trace.meta, trace.stackgroup ? 0.8 : 0.14);
  }
  layout.paper_bgcolor = layout.plot_bgcolor = "rgba(0, 0, 0, 0)";
  layout.font = { color: colour("muted"), family: getComputedStyle(document.body).fontFamily, size: 12 };
  layout.hoverlabel = { bgcolor: colour("surface"), bordercolor: colour("line"), font: { color: colour("text") } };
  for (const name of Object.keys(layout).filter((key) => /^[xy]axis/.test(key))) {
    Object.assign(layout[name], { gridcolor: colour("line"), zerolinecolor: colour("line") });
  }
}

async function draw(element) {
  // The header says that a page is refreshing a part of itself, and that nobody has gone anywhere.
  const response = await fetch(element.dataset.plot, { redirect: "error", headers: { "HX-Request": "true" } });
  if (!response.ok) return;
  const figure = await response.json();
  // Redrawing in the middle of a drag would end the drag.
  if (element.matches(":active") || document.querySelector(".dragcover")) return;
  element.classList.toggle("nothing", !figure.data.some((trace) => trace.x.length));
  if (element.matches(".nothing")) return;
  paint(figure);
  await Plotly.react(element, figure.data, figure.layout, CONFIG);
}

for (const element of document.querySelectorAll("[data-plot]")) {
  // When the portal is out of reach, live.js says so, and the last figure stays.
  const refresh = () => draw(element).catch(() => {});
  draw(element);
  setInterval(() => document.hidden || refresh(), element.dataset.every * 1000);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);
}
