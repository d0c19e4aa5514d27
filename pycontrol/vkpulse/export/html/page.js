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

function band(data, from, to, text, fill) {
  const fits = to - from > (data.end - data.start) / 14;
  const label = { text: fits ? text : "", textposition: "top left", font: { size: 11, color: colour("text") } };
  return { type: "rect", yref: "paper", x0: from, x1: to, y0: 0, y1: 1, fillcolor: fill, opacity: 0.16, line: { width: 0 }, label };
}

// Draws again after each zoom, from the steps that are in view.
function zoomable(element, data, tracesOf, yaxis) {
  const xaxis = { range: [data.start, data.end], ticksuffix: ` ${data.unit}`, minallowed: data.start, maxallowed: data.end };
  const shapes = data.missing.map(([from, to]) => band(data, from, to, "not recorded", colour("second")));
  if (data.startup) shapes.push(band(data, data.start, data.startup, "start-up", colour("dim")));
  const plan = layout(xaxis, yaxis, { shapes, hovermode: "x unified", barmode: "overlay", bargap: 0, showlegend: true });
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
      means.push(means.at(-1));
      // A filled line would be drawn right across a hole. One has no estimate, and shows only how much it may be.
      return {
        name, x, y: means.map((mean) => mean ?? 0), mode: "lines", line: { shape: "hv", width: 0, color: colour(shade) },
        fill: "tozeroy", fillcolor: colour(shade), hovertemplate: "%{text}",
        text: means.map((mean) => (mean === null ? "unknown" : `${mean.toFixed(0)}%`)),
      };
    };
    return [
      data.possible && area(data.possible, "at most", "possible"),
      data.estimated && area(data.estimated, "estimated", "estimated"),
      area(data.measured, "measured", "measured"),
    ].filter(Boolean);
  };
  return zoomable(element, data, tracesOf, { range: [0, 101], dtick: 25, ticksuffix: "%" });
}

function drawFrames(element, data) {
  const bounds = [["CPU", "second"], ["GPU", "measured"], ["display", "third"], ["idle or paced", "dim"]];
  const tracesOf = (from, to) => {
    const columns = new Map();
    data.time.forEach((time, row) => {
      if (data.to[row] < from || data.from[row] > to) return;
      const key = Math.floor(((data.from[row] - from) / (to - from)) * (COLUMNS / 2));
      const column = columns.get(key) ?? { row, from: data.from[row] };
      columns.set(key, { ...column, to: data.to[row], row: time > data.time[column.row] ? row : column.row });
    });
    const shown = [...columns.values()];
    const bars = bounds.map(([name, shade], bound) => {
      const own = shown.filter(({ row }) => data.bound[row] === bound);
      return {
        type: "bar", name, x: own.map((column) => (column.from + column.to) / 2), y: own.map(({ row }) => data.time[row]),
        width: own.map((column) => (column.to - column.from) * (shown.length < COLUMNS / 4 ? 0.88 : 1)),
        customdata: own.map(({ row }) => data.number[row]), hovertemplate: "frame %{customdata:,}, %{y} ms",
        marker: { color: colour(shade), line: { width: 0 } },
      };
    });
    const gpu = {
      name: data.gpuName, mode: "markers", x: shown.map((column) => (column.from + column.to) / 2), y: shown.map(({ row }) => data.gpu[row]),
      marker: { size: 3.5, color: colour("text") }, hovertemplate: "%{y} ms",
    };
    return [gpu, ...bars.filter((trace) => trace.x.length)];
  };
  return zoomable(element, data, tracesOf, { rangemode: "tozero", ticksuffix: " ms" });
}

// Percentages share the lower plot, and all else the upper one.
function drawTracks(element, data) {
  const shades = { y: ["measured", "second", "third", "text"], y2: ["estimated", "dim"] };
  const lines = data.tracks.map(([name, unit, y]) => {
    const yaxis = unit === "%" ? "y" : "y2";
    const dx = (data.end - data.start) / y.length;
    return { name, y, yaxis, dx, x0: data.start + dx / 2, mode: "lines", line: { width: 1.2, color: colour(shades[yaxis].shift()) }, hovertemplate: `%{y} ${unit}` };
  });
  const unit = data.tracks.map((track) => track[1]).find((each) => each !== "%");
  const xaxis = { range: [data.start, data.end], ticksuffix: ` ${data.unit}`, minallowed: data.start, maxallowed: data.end };
  const plan = layout(xaxis, { domain: [0, 0.55], range: [0, 101], dtick: 25, ticksuffix: "%" }, { hovermode: "x unified" });
  plan.yaxis2 = layout({}, { domain: [0.63, 1], rangemode: "tozero", ticksuffix: ` ${unit}` }).yaxis;
  plan.legend = { ...plan.legend, traceorder: "normal", itemclick: "toggle" };
  return Plotly.newPlot(element, lines, plan, OPTIONS);
}

function drawHistogram(element, data) {
  const bars = {
    type: "bar", x: data.counts.map((_, bin) => bin + 0.5), y: data.counts, marker: { color: colour("measured") },
    customdata: data.counts.map((_, bin) => `${data.edges[bin]} to ${data.edges[bin + 1]}`),
    hovertemplate: `%{customdata}: %{y:,} executions<extra></extra>`,
  };
  // One slow execution among a million must not vanish.
  const peak = Math.max(...data.counts);
  const rare = data.counts.flatMap((count, bin) => (count > 0 && count < peak / 50 ? [bin + 0.5] : []));
  const marks = { x: rare, y: rare.map(() => 0), mode: "markers", hoverinfo: "skip", cliponaxis: false, marker: { size: 5, color: colour("measured") } };
  const xaxis = { range: [0, data.counts.length], fixedrange: true, tickvals: data.ticks, ticktext: data.ticks.map((bin) => data.edges[bin]) };
  const yaxis = { range: [0, peak * 1.05], dtick: peak < 6 ? 1 : undefined };
  return Plotly.newPlot(element, [bars, marks], layout(xaxis, yaxis, { bargap: 0.12, showlegend: false, hovermode: "x" }), OPTIONS);
}

const DRAW = { load: drawLoad, frames: drawFrames, tracks: drawTracks, histogram: drawHistogram };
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

function showHottestLines(root) {
  for (const source of root.querySelectorAll(".source")) {
    const hottest = source.querySelector('[style="--heat:1.00"]');
    if (hottest) source.scrollTop = hottest.offsetTop - source.clientHeight / 2;
  }
}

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
document.addEventListener("toggle", ({ target }) => {
  watchCharts(target);
  showHottestLines(target);
}, true);
