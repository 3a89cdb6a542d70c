// The plots of distributions: histograms, the sizes of errors, and how late the labels come.
"use strict";

(() => {
  const { kinds, colour, tint, asText, count, axis, hoverText, valuesOf } = Plots;

  // Four digits of what tells it from 0, or for a probability from 1.
  function scoreText(score) {
    const nines = score > 0.9 && score < 1 ? Math.floor(-Math.log10(1 - score)) : 0;
    return String(Number(score.toPrecision(Math.min(Math.abs(score) >= 1000 ? 6 : 4 + nines, 17))));
  }

  // The end bars hold the tails.
  function rangeText(edges, place) {
    const [from, to] = [edges[place], edges[place + 1]].map(scoreText);
    return place === 0 ? `Under ${to}` : place === edges.length - 2 ? `From ${from}` : `${from} to ${to}`;
  }

  // Those of the ticks from `first` to `last` that leave room for each other, if `most` fit.
  function spaced(ticks, first, last, most) {
    const kept = [];
    for (const tick of ticks.filter(({ at }) => at >= first && at <= last).sort((a, b) => a.at - b.at)) {
      if (!kept.length || tick.at - kept.at(-1).at > (last - first) / most) kept.push(tick);
    }
    return kept;
  }

  function logitTicks(edges) {
    const scores = [1e-15, 1e-12, 1e-9, 1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.1].flatMap((score) => [[score, -1], [score, 1]]);
    const ticks = [[0.5, 1], ...scores]
      .map(([gap, side]) => ({
        at: side * Math.log((1 - gap) / gap),
        text: gap < 1e-4 ? `${side > 0 ? "1−" : ""}${gap.toExponential()}` : String(side > 0 ? 1 - gap : gap),
      }));
    return spaced(ticks, edges[0], edges.at(-1), 7);
  }

  function histograms(element) {
    const { scale, edges, scores, axis: title, groups, is_split: isSplit } = valuesOf(element);
    const more = { range: [edges[0], edges.at(-1)], showgrid: false, tickangle: 0 };
    if (scale === "logit") {
      const round = logitTicks(edges);
      const ticks = round.length > 1 ? round : [2, 12, 22].map((place) => ({ at: edges[place], text: scoreText(scores[place]) }));
      Object.assign(more, { tickvals: ticks.map(({ at }) => at), ticktext: ticks.map(({ text }) => text) });
    }
    const traces = groups.map(({ name, tone, counts }) => {
      const total = (isSplit ? groups.flatMap((group) => group.counts) : counts).reduce((sum, own) => sum + own);
      const describe = (own, place) => `${asText(name)}<br>${rangeText(scores, place)}: ${count(own)} of ${count(total)}`;
      return {
        type: "bar", uid: tone, key: { label: name, colour: tint(tone, 0.8), shape: "box" }, textposition: "none",
        x: counts.map((_, place) => (edges[place] + edges[place + 1]) / 2), y: counts.map((own) => own / total),
        marker: { color: tint(tone, 0.8), line: { width: 0 } }, ...hoverText(counts.map(describe)),
      };
    });
    return {
      traces,
      layout: {
        barmode: isSplit ? "stack" : "group", bargap: 0.18,
        xaxis: axis(scale === "logit" ? `${title}, spaced by log-odds` : title, more),
        yaxis: axis(isSplit ? "Share of predictions" : "Share of the group", { tickformat: "~%" }),
      },
    };
  }
  kinds.spread = kinds.drift = kinds.before = histograms;

  kinds.tolerance = (element) => {
    const { sizes, shares } = valuesOf(element);
    const describe = (size, place) => `${(100 * shares[place]).toFixed(1)}% within ${scoreText(size)}`;
    const trace = {
      uid: "within", mode: sizes.length > 1 ? "lines" : "markers", x: sizes, y: shares, cliponaxis: false,
      line: { color: colour("main"), width: 2.2, shape: "hv" }, ...hoverText(sizes.map(describe)),
    };
    return {
      traces: [trace],
      layout: { xaxis: axis("Absolute error", { rangemode: "nonnegative" }), yaxis: axis("Predictions within it", { range: [0, 1.02], tickformat: ".0%" }) },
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
    const round = spaced(DELAY_TICKS.map(([own, text]) => ({ at: Math.log(own), text })), Math.log(first), Math.log(last), element.clientWidth / 70);
    const ticks = round.length ? round : [{ at: Math.log(seconds[0]), text: duration(seconds[0]) }];
    return {
      traces: outcomes.map(({ name, tone, shares }) => ({
        uid: name.replace(/\W/g, ""), key: { label: name, colour: colour(tone) }, mode: "lines", line: { color: colour(tone), width: 2, shape: "hv" },
        x: [first, ...seconds, last], y: [0, ...shares, 1],
        ...hoverText([name, ...shares.map((own, place) => `${name}: ${(100 * own).toFixed(0)}% within ${duration(seconds[place])}`), name]),
      })),
      layout: {
        xaxis: axis("Time since the prediction", {
          type: "log", tickangle: 0, tickvals: ticks.map(({ at }) => Math.exp(at)), ticktext: ticks.map(({ text }) => text),
        }),
        yaxis: axis("Labels in", { range: [-0.02, 1.04], tickformat: ".0%" }),
      },
    };
  };
})();
