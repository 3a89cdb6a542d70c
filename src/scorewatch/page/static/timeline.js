// The plots along time: a metric period by period, and how late the labels come.
"use strict";

(() => {
  const { kinds, colour, tint, asText, number, count, axis, hoverText, message, valuesOf, drawAll } = Plots;
  const STATES = [
    ["labelled", "Labelled", () => tint("main", 0.35)],
    ["defaulted", "Defaulted", () => tint("teal", 0.4)],
    ["pending", "Pending", () => colour("pale")],
    ["expired", "Expired", () => tint("warm", 0.5)],
  ];
  const MARKS = {
    version: { name: "New version", tone: "teal", symbol: "triangle-up", dash: "dot", height: 0.04 },
    change: { name: "Change point", tone: "violet", symbol: "diamond", dash: "dot", height: 0.11 },
    alarm: { name: "Alarm since", tone: "bad", symbol: "circle", dash: "solid", height: 0.97 },
  };
  // So that a steady metric's noise does not fill the plot.
  const LEAST_RANGE = 0.2;
  let chosen = null;
  // Kept here, as Plotly would drop it each time the window moves on.
  let zoom = null;

  const clock = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 23);

  // The runs of adjacent periods that have a value. Between two, the line breaks.
  function runsOf(data, values) {
    const runs = [];
    values.forEach((value, place) => {
      if (value === null) return;
      const continues = runs.at(-1)?.at(-1) === place - 1 && data.ends[place - 1] >= data.starts[place];
      if (continues) runs.at(-1).push(place);
      else runs.push([place]);
    });
    return runs;
  }

  const joined = (runs, pick) => runs.flatMap((run) => [...pick(run), null]);

  function lineTraces(data, x, line, name, tone) {
    const runs = runsOf(data, line.value);
    const banded = runsOf(data, line.low);
    const lone = banded.filter((run) => run.length === 1).flat();
    const of = (values) => (run) => run.map((place) => values[place]);
    const around = (top, bottom) => (run) => [...of(top)(run), ...of(bottom)(run).reverse()];
    const shared = { legendgroup: name, hoverinfo: "skip", showlegend: false, mode: "lines" };
    const dot = (run) => run.map(() => (run.length === 1 ? 7 : x.length <= 40 ? 4 : 0));
    return [
      {
        ...shared, uid: `${name}-band`, x: joined(banded, around(x, x)), y: joined(banded, around(line.high, line.low)),
        fill: "toself", fillcolor: tint(tone, 0.14), line: { width: 0 },
      },
      {
        ...shared, uid: `${name}-bars`, line: { width: 5, color: tint(tone, 0.22) },
        x: lone.flatMap((place) => [x[place], x[place], null]),
        y: lone.flatMap((place) => [line.low[place], line.high[place], null]),
      },
      {
        ...shared, uid: name, name, showlegend: true, mode: "lines+markers",
        x: joined(runs, of(x)), y: joined(runs, of(line.value)),
        line: { color: colour(tone), width: tone === "main" ? 2.2 : 1.6 },
        marker: { color: colour(tone), size: joined(runs, dot).map((size) => size ?? 0), opacity: 1, line: { width: 0 } },
      },
    ];
  }

  // It shows every value and the usual intervals. One wide interval must not flatten the rest.
  function rangeOf(lines, isRate) {
    const defined = (part) => lines.flatMap((line) => line[part]).filter((value) => value !== null);
    const values = defined("value");
    if (!values.length) return [0, 1];
    const usual = (ends, direction) => ends.sort((a, b) => direction * (a - b))[Math.floor(ends.length / 10)];
    const [least, most] = [Math.min(...values), Math.max(...values)];
    let low = Math.min(least, usual(defined("low"), 1) ?? least);
    let high = Math.max(most, usual(defined("high"), -1) ?? most);
    // An error is in the label's own unit, so its least range goes by its size.
    const leastRange = LEAST_RANGE * ((!isRate && Math.max(-least, most)) || 1);
    const room = Math.max(leastRange - (high - low), (high - low) / 3) / 2;
    [low, high] = [low - room, high + room];
    if (isRate && most <= 1 && high > 1) [low, high] = [Math.min(low, 1 - LEAST_RANGE), 1 + (1 - low) / 30];
    if (least >= 0 && low < 0) low = -high / 30;
    return [low, high];
  }

  function describe(data, series, place) {
    const row = (name, line) => {
      const interval = line.low[place] === null ? "" : ` (${number(line.low[place])}–${number(line.high[place])})`;
      return `${name}: <b>${number(line.value[place])}</b>${interval}`;
    };
    const rows = series.corrected
      ? [row("Corrected", series.corrected), row("Observed", series.observed)]
      : [row(series.name, series.observed)];
    const counts = STATES.filter(([state]) => data.counts[state][place]);
    return [data.periods[place], ...rows, counts.map(([state]) => `${count(data.counts[state][place])} ${state}`).join(", ")].join("<br>");
  }

  function markTraces(data, at) {
    return Object.entries(MARKS).flatMap(([kind, look]) => {
      const marks = data.marks.filter((mark) => mark.kind === kind);
      if (!marks.length) return [];
      const shared = { yaxis: "y3", legendgroup: kind };
      return [
        {
          ...shared, uid: `${kind}-lines`, mode: "lines", hoverinfo: "skip", showlegend: false,
          x: marks.flatMap((mark) => [at(mark.at), at(mark.at), null]), y: marks.flatMap(() => [0, 0.97, null]),
          line: { color: tint(look.tone, 0.7), width: 1.2, dash: look.dash },
        },
        {
          ...shared, uid: kind, name: look.name, mode: "markers",
          x: marks.map((mark) => at(mark.at)), y: marks.map(() => look.height),
          marker: { color: colour(look.tone), symbol: look.symbol, size: 9 },
          ...hoverText(marks.map((mark) => `${clock(mark.at).slice(0, 19).replace("T", " ")}<br>${asText(mark.text)}`)),
        },
      ];
    });
  }

  function showChoice(data, metric) {
    const menu = document.getElementById("metric");
    const keys = Object.keys(data.series);
    if (String([...menu.options].map((option) => option.value)) !== String(keys)) {
      menu.replaceChildren(...keys.map((key) => new Option(data.series[key].name, key)));
    }
    if (menu.value !== metric) menu.value = metric;
    for (const tile of document.querySelectorAll("[data-metric]")) {
      tile.setAttribute("aria-pressed", tile.dataset.metric === metric);
    }
  }

  function zoomTo(range) {
    zoom = range && { range, view: location.search };
    drawAll("timeline");
  }

  const watched = new WeakSet();
  function watchZoom(element) {
    if (watched.has(element)) return;
    watched.add(element);
    element.on("plotly_relayout", (change) => zoomTo(change["xaxis.autorange"] ? null : [...element.layout.xaxis.range]));
  }

  kinds.timeline = (element) => {
    const data = valuesOf(element);
    const metric = Object.hasOwn(data.series, chosen) ? chosen : data.first;
    const series = data.series[metric];
    showChoice(data, metric);
    queueMicrotask(() => watchZoom(element));
    if (zoom?.view !== location.search) zoom = null;
    document.getElementById("unzoom").hidden = !zoom;

    const isTime = data.axis === "time";
    const at = isTime ? clock : (row) => row;
    const x = data.starts.map((start, place) => at((start + data.ends[place]) / 2));
    const lines = [series.observed, series.corrected].filter(Boolean);
    const range = rangeOf(lines, series.is_rate);
    // Where the two agree, one band is enough.
    const agree = (place) => Math.abs((series.corrected.value[place] ?? Infinity) - series.observed.value[place]) < 0.01;
    const apart = (ends) => ends.map((end, place) => (agree(place) ? null : end));
    const traces = series.corrected
      ? [...lineTraces(data, x, { ...series.observed, low: apart(series.observed.low) }, "Observed", "plain"), ...lineTraces(data, x, series.corrected, "Corrected", "main")]
      : lineTraces(data, x, series.observed, "Observed", "main");
    for (const [state, name, fill] of STATES.filter(([own]) => data.counts[own].some(Boolean))) {
      traces.push({
        type: "bar", uid: state, name, yaxis: "y2", x, y: data.counts[state], hoverinfo: "skip", legendrank: 2000,
        width: data.starts.map((start, place) => (data.ends[place] - start) * (isTime ? 1000 : 1) * 0.86),
        marker: { color: fill(), line: { width: 0 } },
      });
    }
    // An unseen point for each period carries its tooltip, so that one with no value can say so.
    traces.push({
      uid: "tooltips", mode: "markers", showlegend: false, marker: { opacity: 0 }, x,
      y: x.map((_, place) => lines.at(-1).value[place] ?? series.observed.value[place] ?? (range[0] + range[1]) / 2),
      ...hoverText(x.map((_, place) => describe(data, series, place))),
    });
    const isEmpty = lines.every((line) => line.value.every((value) => value === null));
    return {
      traces: [...traces, ...markTraces(data, at)],
      layout: {
        barmode: "stack",
        hovermode: "x",
        // On a touch screen, a drag must scroll the page.
        dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
        xaxis: axis(isTime ? "" : "Row", {
          type: isTime ? "date" : "linear", anchor: "y2", fixedrange: false, showgrid: false, tickangle: 0,
          nticks: Math.max(3, Math.floor(element.clientWidth / 110)),
          range: zoom ? [...zoom.range] : data.span.map(at), uirevision: false,
        }),
        yaxis: axis(series.name, { domain: [0.23, 1], range }),
        yaxis2: axis("Count", { domain: [0, 0.14], nticks: 2, tickformat: "~s", rangemode: "tozero", showgrid: false }),
        yaxis3: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
        annotations: isEmpty ? [message(`${series.name} is undefined here`)] : [],
      },
    };
  };

  const DELAY_TICKS = [
    [1, "1 s"], [3, "3 s"], [10, "10 s"], [30, "30 s"], [60, "1 min"], [300, "5 min"], [1200, "20 min"], [3600, "1 h"],
    [21600, "6 h"], [86400, "1 d"], [259200, "3 d"], [604800, "7 d"], [2592000, "30 d"], [7776000, "90 d"], [31536000, "1 y"],
  ];

  function duration(seconds) {
    const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([own]) => seconds >= 2 * own) ?? [1, "s"];
    return `${Number((seconds / size).toPrecision(2))} ${unit}`;
  }

  kinds.delay = (element) => {
    const outcomes = valuesOf(element);
    const { seconds } = outcomes[0];
    const [first, last] = [seconds[0] / 2, seconds.at(-1) * 1.6];
    const inside = DELAY_TICKS.filter(([tick]) => tick >= first && tick <= last);
    const stride = Math.ceil((inside.length * 60) / element.clientWidth);
    const ticks = inside.length ? inside.filter((_, place) => place % stride === 0) : [[seconds[0], duration(seconds[0])]];
    return {
      traces: outcomes.map(({ name, tone, shares }) => ({
        uid: name.replace(/\W/g, ""), name, mode: "lines", line: { color: colour(tone), width: 2, shape: "hv" },
        x: [first, ...seconds, last], y: [0, ...shares, 1],
        ...hoverText([name, ...shares.map((own, place) => `${name}: ${(100 * own).toFixed(0)}% within ${duration(seconds[place])}`), name]),
      })),
      layout: {
        showlegend: true,
        xaxis: axis("Time since the prediction", {
          type: "log", tickvals: ticks.map(([tick]) => tick), ticktext: ticks.map(([, text]) => text),
        }),
        yaxis: axis("Labels in", { range: [-0.02, 1.04], tickformat: ".0%" }),
      },
    };
  };

  function choose(metric) {
    chosen = metric;
    drawAll("timeline");
  }

  document.addEventListener("change", ({ target }) => target.id === "metric" && choose(target.value));
  document.addEventListener("click", ({ target }) => {
    const tile = target.closest("[data-metric]");
    if (tile) choose(tile.dataset.metric);
    if (target.id === "unzoom") zoomTo(null);
  });
})();
