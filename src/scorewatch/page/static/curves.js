// The ROC and precision-recall curves with their threshold slider, and calibration.
"use strict";

(() => {
  const { kinds, NOT_DEFINED, colour, tint, asText, number, count, share, axis, hoverText, message, valuesOf, drawAll } = Plots;
  const CLASS_COLOURS = ["#3b74e8", "#e07b1a", "#1aa179", "#d6477f", "#8a5cd6", "#2aa9c9", "#a88a10", "#7d8798", "#7cb518", "#a0522d"];
  const UNIT = { range: [-0.02, 1.02], dtick: 0.2 };
  // The threshold under a slider that is being dragged. When it is let go, that goes into the URL.
  let dragged = null;

  const curvesShown = () => valuesOf(document.getElementById("plot-roc"));

  function outcomesOf(curve, tp, fp) {
    const { positives, negatives } = curve;
    return {
      tp, fp, fn: positives - tp, tn: negatives - fp,
      recall: share(tp, positives),
      precision: share(tp, tp + fp),
      falsePositiveRate: share(fp, negatives),
      f1: share(2 * tp, tp + fp + positives),
    };
  }

  // Place -1 is above every score.
  const outcomesAt = (curve, place) => outcomesOf(curve, curve.tp[place] ?? 0, curve.fp[place] ?? 0);

  // It stands on the threshold nearest to the one chosen. Untouched, it stands nearest to the model's own
  // decisions; without any, at the best F1.
  function sliderPosition({ curves: [curve], thresholds, logged }) {
    const chosen = dragged ?? Number.parseFloat(View.get("threshold"));
    const distance = (place) => {
      if (!Number.isNaN(chosen)) return Math.abs(thresholds[place] - chosen);
      const own = outcomesAt(curve, place);
      return logged ? Math.abs(own.tp + own.fp - logged[0] - logged[1]) : -own.f1;
    };
    const place = thresholds.reduce((best, _, own) => (distance(own) < distance(best) ? own : best), 0);
    return { place, isChosen: !Number.isNaN(chosen) };
  }

  const ROWS = [
    ["recall", "Recall", 1], ["precision", "Precision", 1], ["f1", "F1", 1],
    ["tp", "True positives", 1, count], ["fn", "False negatives", -1, count], ["fp", "False positives", -1, count],
  ];

  function showThreshold(data, { place, isChosen }) {
    const [curve] = data.curves;
    const slider = document.getElementById("threshold-slider");
    slider.max = data.thresholds.length - 1;
    slider.value = data.thresholds.length - 1 - place;
    // Every digit is shown, as a rounded threshold would give other counts.
    const text = String(data.thresholds[place]);
    const [, head, tail] = text.match(/^(-?[0.]*[0-9.]{0,5})(.*)$/);
    slider.setAttribute("aria-valuetext", text);
    const faint = Object.assign(document.createElement(text.includes(".") && !text.includes("e") ? "small" : "span"), { textContent: tail });
    document.getElementById("threshold-value").replaceChildren(head, faint);
    document.getElementById("threshold-reset").disabled = !isChosen;
    const before = data.logged && { ...outcomesOf(curve, ...data.logged), cost: data.logged_cost };
    const after = { ...outcomesAt(curve, place), cost: data.costs[place] };
    const body = document.getElementById("threshold-rows");
    const cost = (value) => number(value, JSON.parse(body.closest("table").dataset.costFormat));
    body.replaceChildren();
    for (const [key, name, better, format = number] of data.costs.length ? [["cost", "Cost of a prediction", -1, cost], ...ROWS] : ROWS) {
      const row = body.insertRow();
      row.append(Object.assign(document.createElement("th"), { scope: "row", textContent: name }));
      const [was, is] = [before?.[key] ?? null, after[key]];
      for (const value of [was, is]) row.insertCell().textContent = value === null ? NOT_DEFINED : format(value);
      const isSame = was !== null && is !== null && format(was) === format(is);
      const change = was === null || is === null || isSame ? null : is - was;
      const verdict = change * better > 0 ? "better" : "worse";
      const cell = Object.assign(row.insertCell(), {
        textContent: change ? (change > 0 ? "+" : "−") + format(Math.abs(change)).replace("<", "") : isSame ? "none" : NOT_DEFINED,
        className: change ? verdict : "muted",
      });
      if (change) cell.append(" ", Object.assign(document.createElement("small"), { className: "judged", textContent: verdict }));
    }
  }

  function curvePlot([xKey, xName], [yKey, yName], shape) {
    const data = curvesShown();
    const isBinary = data.thresholds.length > 0;
    const isDefined = (point) => point[xKey] !== null && point[yKey] !== null;
    const describe = (title, point) => `${title}<br>${yName}: ${asText(number(point[yKey]))}<br>${xName}: ${asText(number(point[xKey]))}`;
    const looks = data.curves.map((curve, index) => ({ curve, label: curve.name, color: isBinary ? colour("main") : CLASS_COLOURS[index] }));
    if (data.observed) {
      Object.assign(looks[0], { label: "Corrected" });
      looks.unshift({ curve: data.observed, label: "Observed", color: colour("plain"), uid: "observed", isOff: true });
    }
    const traces = looks.map(({ curve, label, color, uid, isOff }) => {
      const all = [-1, ...curve.tp.keys()].map((place) => ({ place, ...outcomesAt(curve, place) })).filter(isDefined);
      // Points under a pixel apart would only slow the slider.
      let last = all[0];
      const points = all.filter((point, place) => {
        const isFar = Math.abs(point[xKey] - last[xKey]) + Math.abs(point[yKey] - last[yKey]) > 0.002;
        if (isFar) last = point;
        return isFar || place === 0 || place === all.length - 1;
      });
      const title = ({ place }) => (!isBinary ? asText(curve.name) : place < 0 ? "Nothing flagged" : `Scores from ${data.thresholds[place]}`);
      // The first precision holds from a recall of 0.
      if (shape === "vh" && points.length) points.unshift({ ...points[0], [xKey]: 0 });
      return {
        uid: uid ?? `curve${[...curve.name].map((character) => character.codePointAt(0)).join("-")}`,
        key: label ? { label, colour: color, isOff } : null, mode: "lines",
        x: points.map((point) => point[xKey]), y: points.map((point) => point[yKey]),
        line: { color, width: isBinary ? 2.2 : 1.7, shape },
        ...hoverText(points.map((point) => describe(isBinary && label ? `${label}<br>${title(point)}` : title(point), point))),
      };
    });
    const isEmpty = traces.every((trace) => !trace.x.length);
    if (isBinary && !isEmpty) {
      const [curve] = data.curves;
      const dots = [
        ["As decided", data.logged && outcomesOf(curve, ...data.logged), { symbol: "circle-open", size: 14, color: colour("ink"), line: { width: 1.5 } }],
        ["At the slider", outcomesAt(curve, sliderPosition(data).place), { size: 9, color: colour("warm") }],
      ];
      for (const [name, point, marker] of dots.filter(([, own]) => own && isDefined(own))) {
        traces.push({
          uid: name.replace(/\W/g, ""), key: { label: name, colour: marker.color, shape: marker.symbol ? "ring" : "dot" },
          mode: "markers", marker, cliponaxis: false,
          x: [point[xKey]], y: [point[yKey]], ...hoverText([describe(name, point)]),
        });
      }
    }
    return {
      traces,
      layout: {
        xaxis: axis(xName, UNIT), yaxis: axis(yName, UNIT),
        annotations: isEmpty ? [message("Undefined: the labels are all of one class")] : [],
      },
    };
  }

  const diagonal = () => [{ type: "line", x0: 0, y0: 0, x1: 1, y1: 1, layer: "below", line: { color: colour("pale"), width: 1, dash: "dash" } }];

  kinds.roc = () => {
    const data = curvesShown();
    if (data.thresholds.length) showThreshold(data, sliderPosition(data));
    const { traces, layout } = curvePlot(["falsePositiveRate", "False positive rate"], ["recall", "Recall"], "linear");
    return { traces, layout: { ...layout, shapes: layout.annotations.length ? [] : diagonal() } };
  };
  kinds.precision = () => curvePlot(["recall", "Recall"], ["precision", "Precision"], "vh");

  kinds.calibration = (element) => {
    const { bins, outcome } = valuesOf(element);
    const most = Math.max(...bins.map((bin) => bin.count));
    const describe = (bin) =>
      `Scores ${bin.low} to ${bin.high}: ${count(bin.count)}<br>Mean score: ${asText(number(bin.mean_score))}<br>Share ${outcome}: ${asText(number(bin.positive_rate))}`;
    const trace = {
      mode: "lines+markers", cliponaxis: false, x: bins.map((bin) => bin.mean_score), y: bins.map((bin) => bin.positive_rate),
      line: { color: tint("main", 0.5), width: 1.5 },
      marker: { color: colour("main"), opacity: 1, size: bins.map((bin) => 5 + 9 * Math.sqrt(bin.count / most)) },
      ...hoverText(bins.map(describe)),
    };
    return { traces: [trace], layout: { shapes: diagonal(), xaxis: axis("Mean score", UNIT), yaxis: axis(`Share ${outcome}`, UNIT) } };
  };

  function slideTo(threshold, isFinal) {
    dragged = isFinal ? null : threshold;
    if (isFinal) View.set({ threshold });
    drawAll("roc", "precision");
  }

  for (const type of ["input", "change"]) {
    document.addEventListener(type, ({ target }) => {
      if (target.id === "threshold-slider") slideTo(curvesShown().thresholds.at(-1 - target.valueAsNumber), type === "change");
    });
  }
  document.addEventListener("click", ({ target }) => {
    if (target.id === "threshold-reset") slideTo(null, true);
    if (target.id === "threshold-cheapest") slideTo(curvesShown().cheapest, true);
  });
})();
