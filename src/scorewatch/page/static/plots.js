// What the plots share. Each <div data-plot="KIND"> carries its data, and is drawn by Plots.kinds[KIND].
"use strict";

const Plots = (() => {
  const kinds = {};
  const parsed = new WeakMap();
  const drawn = new WeakMap();
  const toggled = new WeakMap();
  const NOT_DEFINED = "—";

  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

  function tint(name, opacity) {
    const channels = colour(name).match(/\w\w/g).map((pair) => parseInt(pair, 16));
    return `rgba(${channels},${opacity})`;
  }

  const visible = (text) => String(text).replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, "\ufffd");

  // Plotly reads tags and entities in every text, and %{...} in some. A user's name goes through here.
  function asText(text, width = 60) {
    const lines = visible(text).match(new RegExp(`.{1,${width}}(?: |$)|.{1,${width}}`, "gu")) ?? [];
    return lines.map((line) => line.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`)).join("<br>");
  }

  // Making a formatter takes a hundred times as long as using one, and a curve has thousands of tooltips.
  const formatters = [];
  const fixed = (decimals) => (formatters[decimals] ??= new Intl.NumberFormat("en-US", { minimumFractionDigits: decimals, maximumFractionDigits: decimals }));

  // As Format.number in figures.py, whose `format` the server sends. The default is that of a rate.
  function number(value, { decimals, is_percent: isPercent, is_rate: isRate } = { decimals: 3, is_rate: true }) {
    if (value === null) return "undefined";
    const digits = (own) => (decimals === null ? own.toExponential(2) : fixed(decimals).format(own));
    const [size, step, unit] = [Math.abs(value) * (isPercent ? 100 : 1), 10 ** -decimals, isPercent ? "%" : ""];
    if (value > 1e-14 && digits(size) === digits(0)) return `<${digits(step)}${unit}`;
    if (isRate && size < 1 - 1e-14 && digits(size) === digits(1)) return `>${digits(1 - step)}`;
    return `${value < -1e-14 ? "−" : ""}${digits(size)}${unit}`;
  }

  const count = (value) => fixed(0).format(value);
  const share = (part, whole) => (whole ? part / whole : null);

  function axis(title, more = {}) {
    return {
      title: title ? { text: title, standoff: 8, font: { size: 12 } } : undefined,
      gridcolor: colour("faint"),
      linecolor: colour("line"),
      zeroline: false,
      automargin: true,
      ticklabelstandoff: 5,
      fixedrange: true,
      ...more,
    };
  }

  const hoverText = (text) => ({ text, hovertemplate: "%{text}<extra></extra>" });

  const message = (text) => ({
    text, xref: "paper", yref: "paper", x: 0.5, y: 0.6, showarrow: false, font: { size: 13 },
  });

  function valuesOf(element) {
    const text = element.dataset.values;
    if (parsed.get(element)?.text !== text) parsed.set(element, { text, values: JSON.parse(text) });
    return parsed.get(element).values;
  }

  // In HTML, as Plotly's own legend cannot wrap a long name, and takes its room from the plot. A trace is listed
  // if it has a `key`: {label, colour, shape, isOff}. A click hides or shows it, with the others of its `legendgroup`.
  function withLegend(element, traces) {
    if (!toggled.has(element)) toggled.set(element, new Set());
    const clicked = toggled.get(element);
    const groupOf = (trace) => trace.legendgroup ?? trace.uid;
    const listed = traces.filter((trace) => trace.key).map((trace) => ({ ...trace.key, group: groupOf(trace) }));
    const isOn = (group) => clicked.has(group) === Boolean(listed.find((own) => own.group === group)?.isOff);
    const legend = element.previousElementSibling;
    if (drawn.get(legend) !== JSON.stringify(listed)) {
      drawn.set(legend, JSON.stringify(listed));
      legend.replaceChildren(...listed.map(({ label, colour: fill, shape = "line", group }) => {
        const [button, swatch, name] = ["button", "i", "bdi"].map((tag) => document.createElement(tag));
        Object.assign(swatch, { className: shape }).style.color = fill;
        name.textContent = visible(label);
        button.append(swatch, name);
        button.setAttribute("aria-pressed", isOn(group));
        button.addEventListener("click", () => {
          if (!clicked.delete(group)) clicked.add(group);
          button.setAttribute("aria-pressed", isOn(group));
          draw(element);
        });
        return button;
      }));
    }
    return traces.map(({ key, ...trace }) => ({ ...trace, visible: isOn(groupOf(trace)) }));
  }

  const isToggled = (element, group) => Boolean(toggled.get(element)?.has(group));

  function draw(element) {
    const { traces: all, layout } = kinds[element.dataset.plot](element);
    const traces = withLegend(element, all);
    if (!element.clientWidth) return undefined;
    const family = getComputedStyle(element).fontFamily;
    const whole = {
      width: element.clientWidth,
      height: element.clientHeight,
      font: { family, size: 12, color: colour("soft") },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      margin: { l: 44, r: 10, t: 8, b: 24 },
      showlegend: false,
      hoverlabel: {
        align: "left",
        bgcolor: colour("card"),
        bordercolor: colour("pale"),
        font: { family, size: 12, color: colour("ink") },
      },
      dragmode: false,
      ...layout,
    };
    const figure = JSON.stringify([traces, whole]);
    if (drawn.get(element) === figure) return undefined;
    drawn.set(element, figure);
    const done = Plotly.react(element, traces, whole, { displayModeBar: false, showTips: false, doubleClick: "autosize" });
    // So that it scales to the paper, in a browser that prints before it is drawn again.
    for (const svg of element.querySelectorAll(".main-svg")) svg.setAttribute("viewBox", `0 0 ${whole.width} ${whole.height}`);
    return done;
  }

  // A table that is wider than the screen says so.
  function showCues() {
    for (const box of document.querySelectorAll(".scroll")) box.classList.toggle("cut", box.scrollWidth > box.clientWidth + 1);
  }

  function drawAll(...wanted) {
    showCues();
    const elements = [...document.querySelectorAll("[data-plot]")];
    return Promise.all(elements.filter((own) => !wanted.length || wanted.includes(own.dataset.plot)).map(draw));
  }

  document.addEventListener("DOMContentLoaded", () => {
    // On a narrow screen, a table of periods opens where the fall begins.
    for (const box of document.querySelectorAll("[data-opens-at]")) {
      const cell = box.querySelector(box.dataset.opensAt)?.previousElementSibling;
      if (cell?.cellIndex) box.scrollLeft = cell.offsetLeft - cell.parentElement.cells[0].offsetWidth;
    }
    drawAll();
  });
  document.addEventListener("toggle", showCues, true);
  addEventListener("resize", () => requestAnimationFrame(() => drawAll()));
  for (const query of ["(prefers-color-scheme: dark)", "print"]) {
    matchMedia(query).addEventListener("change", () => drawAll());
  }
  // What is folded away would be missing from the paper, with no sign.
  addEventListener("beforeprint", () => {
    const folded = [...document.querySelectorAll("main details:not([open])")];
    for (const own of folded) own.open = true;
    addEventListener("afterprint", () => folded.forEach((own) => { own.open = false; }), { once: true });
  });

  return { kinds, NOT_DEFINED, colour, tint, asText, number, count, share, axis, hoverText, message, valuesOf, drawAll, showCues, isToggled };
})();
