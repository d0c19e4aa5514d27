// Draws each chart when it comes into view. No text of the profiled program reaches Plotly, which would read it as markup.
"use strict";

const COLUMNS = 600;
const BATCHES_PER_COLUMN = 12;
const OPTIONS = { displayModeBar: false, responsive: true, doubleClick: "reset", showTips: false };
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function layout(xaxis, yaxis, more = {}) {
  const axis = { gridcolor: colour("rule"), linecolor: colour("rule"), zeroline: false, automargin: true };
  return {
    margin: { l: 40, r: 24, t: 8, b: 24 },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    font: { family: "system-ui, sans-serif", size: 12, color: colour("dim") },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("rule"), font: { color: colour("text") } },
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom", traceorder: "reversed", itemclick: false, itemdoubleclick: false },
    xaxis: { ...axis, showgrid: false, showline: true, ticks: "outside", tickcolor: colour("rule"), ...xaxis },
    yaxis: { ...axis, fixedrange: true, ...yaxis },
    ...more,
  };
}

function band(from, to, text, fill) {
  const label = { text, textposition: "top left", font: { size: 11, color: colour("text") } };
  return { type: "rect", yref: "paper", x0: from, x1: to, y0: 0, y1: 1, fillcolor: fill, opacity: 0.16, line: { width: 0 }, label };
}

// Draws again after each zoom, from the steps that are in view.
function zoomable(element, data, tracesOf, yaxis, more) {
  const xaxis = { range: [data.start, data.end], ticksuffix: ` ${data.unit}`, minallowed: data.start, maxallowed: data.end };
  const plan = layout(xaxis, yaxis, { hovermode: "x unified", ...more });
  return Plotly.newPlot(element, tracesOf(data.start, data.end), plan, OPTIONS).then(() =>
    element.on("plotly_relayout", () => Plotly.react(element, tracesOf(...element.layout.xaxis.range), element.layout, OPTIONS)),
  );
}

function drawLoad(element, data) {
  const steps = data.measured.length;
  const step = (data.end - data.start) / steps;
  const tracesOf = (from, to) => {
    const first = Math.max(Math.floor((from - data.start) / step), 0);
    const last = Math.min(Math.ceil((to - data.start) / step), steps);
    // With only a batch or two in each column, the chart would show a pattern that is not there.
    const batches = (data.batches * (last - first)) / steps;
    const columns = batches < COLUMNS / 4 ? COLUMNS : Math.min(COLUMNS, Math.max(batches / BATCHES_PER_COLUMN, 40));
    const count = Math.round(Math.min(columns, last - first));
    const edges = Array.from({ length: count + 1 }, (_, edge) => first + Math.round((edge * (last - first)) / count));
    const starts = edges.slice(0, -1);
    const x = edges.map((edge) => data.start + edge * step);
    const area = (values, name, shade) => {
      const means = starts.map((start, index) => {
        const column = values.slice(start, edges[index + 1]);
        return column.includes(null) ? null : column.reduce((sum, value) => sum + value) / column.length;
      });
      // A bar leaves a hole where a filled line would be drawn across it.
      return {
        type: "bar", name, x: x.slice(0, -1), y: means, offset: 0, width: starts.map((_, index) => x[index + 1] - x[index]),
        marker: { color: colour(shade), line: { width: 0 } }, hovertemplate: "%{y:.0f}%",
      };
    };
    return [
      data.possible && area(data.possible, "at most", "possible"),
      data.estimated && area(data.estimated, "estimated", "estimated"),
      area(data.measured, "measured", "measured"),
    ].filter(Boolean);
  };
  const wide = (from, to) => to - from > (data.end - data.start) / 14;
  const shapes = data.missing.map(([from, to]) => band(from, to, wide(from, to) ? "not recorded" : "", colour("second")));
  if (data.startup) shapes.push(band(data.start, data.startup, wide(data.start, data.startup) ? "start-up" : "", colour("dim")));
  const more = { shapes, barmode: "overlay", bargap: 0, showlegend: true };
  return zoomable(element, data, tracesOf, { range: [0, 101], dtick: 25, ticksuffix: "%" }, more);
}

function drawHistogram(element, data) {
  const bars = {
    type: "bar", x: data.counts.map((_, bin) => bin + 0.5), y: data.counts, marker: { color: colour("measured") },
    customdata: data.counts.map((_, bin) => `${data.edges[bin]} to ${data.edges[bin + 1]}`),
    hovertemplate: `%{customdata}: %{y:,} ${data.noun}<extra></extra>`,
  };
  // One slow execution among a million must not vanish.
  const peak = Math.max(...data.counts);
  const rare = data.counts.flatMap((count, bin) => (count > 0 && count < peak / 50 ? [bin + 0.5] : []));
  const marks = { x: rare, y: rare.map(() => 0), mode: "markers", hoverinfo: "skip", cliponaxis: false, marker: { size: 5, color: colour("measured") } };
  const xaxis = { range: [0, data.counts.length], fixedrange: true, tickvals: data.ticks, ticktext: data.ticks.map((bin) => data.edges[bin]) };
  const yaxis = { range: [0, peak * 1.05], dtick: peak < 6 ? 1 : undefined };
  return Plotly.newPlot(element, [bars, marks], layout(xaxis, yaxis, { bargap: 0.12, showlegend: false, hovermode: "x" }), OPTIONS);
}

const DRAW = { load: drawLoad, histogram: drawHistogram };
const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watcher.unobserve(target);
      const data = JSON.parse(target.firstElementChild.textContent);
      DRAW[data.kind](target, data).then(() => target.classList.add("drawn"));
    }
  },
  { rootMargin: "2000px" },
);

function watchCharts(root) {
  for (const chart of root.querySelectorAll(".chart:not(.drawn)")) {
    if (!chart.closest("details:not([open])")) watcher.observe(chart);
  }
}

function openLinkedKernel() {
  document.getElementById(location.hash.slice(1))?.setAttribute("open", "");
}

watchCharts(document);
openLinkedKernel();
addEventListener("hashchange", openLinkedKernel);
document.addEventListener("toggle", (event) => watchCharts(event.target), true);
