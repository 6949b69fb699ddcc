const { policies, deliveries, waits, timeline } = JSON.parse(document.getElementById("chart-data").textContent);

const HOUR = 3600;
const DAY = 24 * HOUR;
const LONGEST_LABEL = 28;
const PROJECT_COLOURS = [
  "#4472ca", "#86b6f0", "#2a9d8f", "#f0c24b", "#8d6bd1", "#8fd6a8", "#ee8a3c", "#dd5560", "#f2a9c9",
  "#9c6b4e", "#79a63a", "#b03a7c", "#37c4dc", "#c9b3ee", "#1d6a5a", "#f7cfa6", "#c5d94a", "#4b3f96",
];
const OTHERS_COLOUR = "#8b92a3";

// Shared by all charts

const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const policyColour = (policy) => themed(policy.replace(/\W+/g, "-"));
const rounded = (number) => number.toLocaleString("en", { maximumFractionDigits: number < 10 ? 1 : 0 });
const shortened = (name) => (name.length > LONGEST_LABEL ? `…${name.slice(1 - LONGEST_LABEL)}` : name);
// Plotly reads labels as markup, and names come from the workload.
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const axisSuffix = (panel) => (panel ? panel + 1 : "");

function axis(options) {
  return { gridcolor: themed("line"), zeroline: false, automargin: true, fixedrange: true, ...options };
}

function panelTitle(policy, place) {
  const text = `<span style="color:${policyColour(policy)}">●</span> <b>${policy}</b>`;
  const font = { color: themed("text"), size: 14 };
  return { text, font, x: 0, y: 1, xanchor: "left", yanchor: "bottom", showarrow: false, ...place };
}

function draw(id, traces, layout) {
  const common = {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: "system-ui, sans-serif", color: themed("muted"), size: 12 },
    hoverlabel: { bgcolor: themed("card"), bordercolor: themed("muted"), font: { color: themed("text") } },
    margin: { t: 32, r: 8, b: 8, l: 8 },
    showlegend: false,
    uirevision: "keep the zoom",
  };
  Plotly.react(id, traces, { ...common, ...layout }, { responsive: true, displayModeBar: false, showTips: false });
}

// Delivered against owed

function deliveryBars(policy, panel) {
  const rows = deliveries[policy];
  const bars = {
    type: "bar",
    orientation: "h",
    xaxis: `x${axisSuffix(panel)}`,
    y: rows.map((_, index) => index),
    hoverinfo: "text",
    hovertext: rows.map(
      (row) =>
        `<b>${asText(row.account)}</b><br>${rounded(row.delivered)} GPU-hours delivered, ${rounded(row.owed)} owed`,
    ),
  };
  const shortfalls = rows.map((row) => (row.pct !== null && row.pct < 99.5 ? `${rounded(row.pct)}%` : ""));
  return [
    {
      ...bars,
      x: rows.map((row) => row.owed),
      width: 0.76,
      marker: { color: themed("owed") },
      text: shortfalls,
      textposition: "outside",
      textfont: { color: themed("missed") },
      cliponaxis: false,
    },
    { ...bars, x: rows.map((row) => row.delivered), width: 0.34, marker: { color: policyColour(policy) } },
  ];
}

function drawDeliveries() {
  const names = deliveries[policies[0]].map((row) => asText(shortened(row.account)));
  const most = Math.max(...Object.values(deliveries).flat().flatMap((row) => [row.owed, row.delivered]));
  const layout = {
    height: 90 + 26 * names.length,
    barmode: "overlay",
    grid: { rows: 1, columns: policies.length, xgap: 0.08 },
    yaxis: axis({ tickvals: [...names.keys()], ticktext: names, autorange: "reversed", ticklabelstandoff: 8, showgrid: false }),
    annotations: policies.map((policy, panel) => panelTitle(policy, { xref: `x${axisSuffix(panel)} domain`, yref: "paper" })),
  };
  policies.forEach((_, panel) => {
    layout[`xaxis${axisSuffix(panel)}`] = axis({ range: [0, 1.15 * most], title: { text: "GPU-hours" }, nticks: 5 });
  });
  document.getElementById("deliveries").style.setProperty("--panels", policies.length);
  draw("deliveries", policies.flatMap(deliveryBars), layout);
}

// Waits by job size

const WAIT_TICKS = { "0s": 0, "10s": 10, "1m": 60, "10m": 600, "1h": HOUR, "6h": 6 * HOUR, "1d": DAY, "7d": 7 * DAY, "30d": 30 * DAY };
// A log scale that has a place for no wait at all.
const waitHeight = (seconds) => Math.log10(1 + seconds);

function drawWaits(rank) {
  const longest = Math.max(60, ...Object.values(waits).flat().map((size) => size.p90_s));
  const sizes = waits[policies[0]].map((size) => size.gpus);
  const traces = policies.map((policy) => ({
    type: "bar",
    name: policy,
    x: sizes,
    // A sliver shows that a wait of 0 is a figure, and not a gap.
    y: waits[policy].map((size) => Math.max(waitHeight(size[`${rank}_s`]), 0.04)),
    marker: { color: policyColour(policy), cornerradius: 3 },
    hoverinfo: "text",
    hovertext: waits[policy].map((size) => `<b>${policy}</b><br>${size[`${rank}_text`]}, over ${rounded(size.jobs)} jobs`),
  }));
  draw(`waits-${rank}`, traces, {
    height: 320,
    bargap: 0.3,
    bargroupgap: 0.08,
    showlegend: true,
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    xaxis: axis({ type: "category", title: { text: "GPUs in the job" }, showgrid: false }),
    yaxis: axis({
      range: [0, 1.05 * waitHeight(longest)],
      tickvals: Object.values(WAIT_TICKS).map(waitHeight),
      ticktext: Object.keys(WAIT_TICKS),
      ticklabelstandoff: 6,
    }),
  });
}

// Who held the nodes

const holders = timeline.projects.map((name, index) => ({ name, colour: PROJECT_COLOURS[index] }));
if (timeline.has_others) holders.push({ name: "All other projects", colour: OTHERS_COLOUR });
const [timeUnit, unitSeconds] = timeline.until_s > 3 * DAY ? ["Day", DAY] : ["Hour", HOUR];
let chosenHolder = null;

function colourOf(holder) {
  return chosenHolder && holder !== chosenHolder ? themed("line") : holder.colour;
}

function heatmap(policy, panel) {
  const grid = timeline.grids[policy];
  // A free cell is -1, so it comes before the holders.
  const names = ["Mostly free", ...holders.map((holder) => asText(holder.name))];
  const colours = [themed("card"), ...holders.map(colourOf)];
  const columnWidth = timeline.column_s / unitSeconds;
  return {
    type: "heatmap",
    yaxis: `y${axisSuffix(panel)}`,
    z: grid,
    text: grid.map((row) => row.map((cell) => names[cell + 1])),
    x0: columnWidth / 2,
    dx: columnWidth,
    y0: (timeline.nodes_per_row - 1) / 2,
    dy: timeline.nodes_per_row,
    zmin: -1.5,
    zmax: holders.length - 0.5,
    colorscale: colours.flatMap((colour, index) => [index, index + 1].map((edge) => [edge / colours.length, colour])),
    showscale: false,
    hovertemplate: `<b>%{text}</b><br>Node %{y:.0f}, ${timeUnit.toLowerCase()} %{x:.2f}<extra></extra>`,
  };
}

function drawTimeline() {
  const rows = timeline.grids[policies[0]].length;
  const layout = {
    height: 60 + policies.length * (40 + Math.min(Math.max(2 * rows, 140), 330)),
    grid: { rows: policies.length, columns: 1, ygap: 0.16 },
    xaxis: axis({ title: { text: timeUnit }, range: [0, timeline.until_s / unitSeconds], fixedrange: false, showgrid: false }),
    annotations: policies.map((policy, panel) => panelTitle(policy, { xref: "paper", yref: `y${axisSuffix(panel)} domain` })),
  };
  policies.forEach((_, panel) => {
    layout[`yaxis${axisSuffix(panel)}`] = axis({
      range: [timeline.nodes - 0.5, -0.5],
      tickprefix: "n",
      dtick: Math.ceil(timeline.nodes / 5),
      ticks: "",
      ticklabelstandoff: 6,
      showgrid: false,
    });
  });
  draw("timeline", policies.map(heatmap), layout);
}

function addLegend() {
  const buttons = holders.map((holder) => {
    const button = Object.assign(document.createElement("button"), { className: "named", textContent: holder.name });
    button.style.setProperty("--colour", holder.colour);
    button.ariaPressed = false;
    button.addEventListener("click", () => {
      chosenHolder = chosenHolder === holder ? null : holder;
      for (const each of buttons) each.ariaPressed = each === button && chosenHolder !== null;
      drawTimeline();
    });
    return button;
  });
  document.getElementById("projects").append(...buttons);
}

// The page

function drawAll() {
  // A workload of spare jobs alone is owed nothing.
  if (document.getElementById("deliveries")) {
    drawDeliveries();
    drawWaits("p50");
    drawWaits("p90");
  }
  drawTimeline();
}

addLegend();
drawAll();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
