// The plot of a metric period by period.
"use strict";

(() => {
  const { kinds, colour, tint, asText, number, count, axis, hoverText, message, valuesOf, drawAll } = Plots;
  const STATES = [
    ["labelled", "Labelled", () => tint("main", 0.35)],
    ["defaulted", "Defaulted", () => tint("teal", 0.4)],
    ["pending", "Pending", () => colour("pale")],
    ["expired", "Expired", () => tint("warm", 0.5)],
    ["censored", "Censored", () => tint("violet", 0.4)],
  ];
  const MARKS = {
    version: { name: "New version", tone: "teal", symbol: "triangle-up", dash: "dot", height: 0.04 },
    change: { name: "Change point", tone: "violet", symbol: "diamond", dash: "dot", height: 0.11 },
    alarm: { name: "Alarm since", tone: "bad", symbol: "circle", dash: "solid", height: 0.97 },
    fired: { name: "Fired", tone: "warm", symbol: "diamond", dash: "dash", height: 0.9 },
    ended: { name: "Ended", tone: "good", symbol: "square", dash: "dash", height: 0.83 },
  };
  // So that a steady metric's noise does not fill the plot.
  const LEAST_RANGE = 0.2;

  const clock = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 23);

  // To its first digit.
  const roundedDown = (whole) => whole - (whole % 10 ** Math.floor(Math.log10(whole)));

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

  function lineTraces(data, x, line, name, tone, isOff = false) {
    const runs = runsOf(data, line.value);
    const banded = runsOf(data, line.low);
    const lone = banded.filter((run) => run.length === 1).flat();
    const of = (values) => (run) => run.map((place) => values[place]);
    const around = (top, bottom) => (run) => [...of(top)(run), ...of(bottom)(run).reverse()];
    const shared = { legendgroup: name, hoverinfo: "skip", mode: "lines" };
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
        ...shared, uid: name, key: { label: name, colour: colour(tone), isOff }, mode: "lines+markers",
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
      const [value, low, high] = [line.value, line.low, line.high].map((own) => own[place]);
      const text = (own) => asText(number(own, series.format));
      const meaning = series.signs && (low > 0 || high < 0) ? `, ${series.signs[Number(low > 0)]}` : "";
      return `${name}: <b>${text(value)}</b>${low === null ? "" : ` (${text(low)} to ${text(high)})`}${meaning}`;
    };
    const rows = series.corrected
      ? [row("Corrected", series.corrected), row("Observed", series.observed)]
      : [row(asText(series.name, 36), series.observed)];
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
          ...shared, uid: `${kind}-lines`, mode: "lines", hoverinfo: "skip",
          x: marks.flatMap((mark) => [at(mark.at), at(mark.at), null]), y: marks.flatMap(() => [0, 0.97, null]),
          line: { color: tint(look.tone, 0.7), width: 1.2, dash: look.dash },
        },
        {
          ...shared, uid: kind, key: { label: look.name, colour: colour(look.tone), shape: look.symbol }, mode: "markers", cliponaxis: false,
          x: marks.map((mark) => at(mark.at)), y: marks.map(() => look.height),
          marker: { color: colour(look.tone), symbol: look.symbol, size: 9 },
          ...hoverText(marks.map((mark) => `${clock(mark.at).slice(0, 19).replace("T", " ")}<br>${asText(mark.text)}`)),
        },
      ];
    });
  }

  // A menu has little room, so a long name keeps its start and the part that tells it from the most alike.
  function shortened(name, all) {
    const letters = [...name];
    if (letters.length <= 36) return name;
    const sharedWith = (other) => [...other, ""].findIndex((letter, place) => letter !== letters[place]);
    const shared = Math.max(0, ...all.filter((other) => other !== name).map(sharedWith));
    const from = shared > 16 ? Math.min(shared - 8, letters.length - 20) : letters.length - 20;
    return `${letters.slice(0, 14).join("")}…${letters.slice(from, from + 20).join("")}${from + 20 < letters.length ? "…" : ""}`;
  }

  // Plotly would mark a span of a year or two by its years alone.
  function monthTicks([start, end], width) {
    const months = (Date.parse(end) - Date.parse(start)) / (30.4 * 86400e3);
    const step = months >= 2.5 && [1, 2, 3, 6].find((own) => months / own <= width / 56);
    return step ? { tick0: "2000-01-01", dtick: `M${step}`, tickformat: "%b\n%Y" } : {};
  }

  function showChoice(data, metric) {
    const menu = document.getElementById("metric");
    const keys = Object.keys(data.series);
    if (JSON.stringify([...menu.options].map((option) => option.value)) !== JSON.stringify(keys)) {
      const names = keys.map((key) => data.series[key].name);
      menu.replaceChildren(...keys.map((key, place) => new Option(shortened(names[place], names), key)));
    }
    if (menu.value !== metric) menu.value = metric;
    document.getElementById("plotted").textContent = data.series[metric].name;
    for (const tile of document.querySelectorAll("[data-metric]")) {
      tile.setAttribute("aria-pressed", tile.dataset.metric === metric);
    }
  }

  // A live page takes the range as its dates, so that every number follows. A file has only the plot to change.
  function zoomTo(range) {
    if (!View.go) {
      View.set({ zoom: range && range.join("/") });
      drawAll("timeline");
    } else if (range) {
      // Plotly leaves out the parts of a time that are 0.
      const [start, end] = range.map((text) => Date.parse(`${text}${"0000-01-01 00:00:00".slice(text.length)}Z`.replace(" ", "T")));
      const second = (time, more) => `${clock(Math.floor(time / 1000) + more).slice(0, 19)}Z`;
      const search = View.changed({ window: null, before: null, start: second(start, 0), end: second(end, 1) });
      View.go(search, { state: { unzoomed: history.state?.unzoomed ?? location.search } });
    } else if (history.state?.unzoomed !== undefined) {
      const earlier = View.parameters(history.state.unzoomed);
      View.go(View.changed(Object.fromEntries(["window", "start", "end", "before"].map((key) => [key, earlier.get(key)]))));
    }
  }

  const watched = new WeakSet();
  function watchZoom(element) {
    if (watched.has(element)) return;
    watched.add(element);
    element.on("plotly_relayout", (change) => zoomTo(change["xaxis.autorange"] ? null : [...element.layout.xaxis.range]));
  }

  kinds.timeline = (element) => {
    const data = valuesOf(element);
    const metric = Object.hasOwn(data.series, View.get("metric")) ? View.get("metric") : data.first;
    const series = data.series[metric];
    showChoice(data, metric);
    queueMicrotask(() => watchZoom(element));
    const zoom = View.get("zoom")?.split("/");
    document.getElementById("unzoom").hidden = !zoom && history.state?.unzoomed === undefined;

    const isTime = data.axis === "time";
    const at = isTime ? clock : (row) => row;
    const x = data.starts.map((start, place) => at((start + data.ends[place]) / 2));
    const lines = [series.observed, series.corrected].filter(Boolean);
    const range = rangeOf(Plots.isToggled(element, "Observed") ? lines : lines.slice(-1), series.is_rate);
    const traces = series.corrected
      ? [...lineTraces(data, x, series.observed, "Observed", "plain", true), ...lineTraces(data, x, series.corrected, "Corrected", "main")]
      : lineTraces(data, x, series.observed, "Value", "main");
    for (const [state, name, fill] of STATES.filter(([own]) => data.counts[own].some(Boolean))) {
      traces.push({
        type: "bar", uid: state, key: { label: name, colour: fill(), shape: "box" }, yaxis: "y2", x, y: data.counts[state], hoverinfo: "skip",
        width: data.starts.map((start, place) => (data.ends[place] - start) * (isTime ? 1000 : 1) * 0.86),
        marker: { color: fill(), line: { width: 0 } },
      });
    }
    // An unseen point for each period carries its tooltip, so that one with no value can say so.
    traces.push({
      uid: "tooltips", mode: "markers", marker: { opacity: 0 }, x,
      y: x.map((_, place) => lines.at(-1).value[place] ?? (range[0] + range[1]) / 2),
      ...hoverText(x.map((_, place) => describe(data, series, place))),
    });
    const before = data.before ? [data.before.map(at)] : [];
    const busiest = Math.max(1, ...x.map((_, place) => STATES.reduce((sum, [state]) => sum + data.counts[state][place], 0)));
    const isEmpty = lines.at(-1).value.every((value) => value === null);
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
          range: zoom ?? data.span.map(at),
          ...(isTime && monthTicks(zoom ?? data.span.map(at), element.clientWidth)),
        }),
        yaxis: axis("", { domain: [0.23, 1], range, tickformat: series.format.is_percent ? "~%" : undefined }),
        yaxis2: axis("Count", { domain: [0, 0.14], tickvals: [0, roundedDown(busiest)], tickformat: "~s", rangemode: "tozero", showgrid: false }),
        yaxis3: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
        shapes: before.map(([x0, x1]) => ({
          type: "rect", layer: "below", x0, x1, yref: "paper", y0: 0, y1: 1, fillcolor: tint("plain", 0.1), line: { width: 0 },
        })),
        annotations: [
          ...before.map(([, end]) => ({ ...message("Before"), xref: "x", x: end, xanchor: "right", xshift: -8, y: 0.19 })),
          ...(isEmpty ? [message(`${asText(series.name, 36)} is undefined here`)] : []),
        ],
      },
    };
  };

  // A report holds its tables in the order of each metric.
  function rankBy(metric) {
    for (const { dataset, content } of document.querySelectorAll("template[data-fills]")) {
      if (dataset.key === metric) document.getElementById(dataset.fills).replaceChildren(content.cloneNode(true));
    }
  }
  rankBy(View.get("metric"));

  // A server ranks the segments by it, and adds the line of a class.
  function choose(metric) {
    View.set({ metric });
    rankBy(metric);
    drawAll("timeline");
    View.load?.();
  }

  document.addEventListener("change", ({ target }) => target.id === "metric" && choose(target.value));
  document.addEventListener("click", ({ target }) => {
    const chooser = target.closest("[data-metric]");
    if (chooser) choose(chooser.dataset.metric);
    if (chooser?.matches(".link")) document.querySelector("#timeline, #segments")?.scrollIntoView({ block: "center" });
    if (target.id === "unzoom") zoomTo(null);
  });
})();
