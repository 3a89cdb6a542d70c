// What the plots share. Each <div data-plot="KIND"> carries its data, and is drawn by Plots.kinds[KIND].
"use strict";

const Plots = (() => {
  const kinds = {};
  const parsed = new WeakMap();
  const drawn = new WeakMap();
  const NOT_DEFINED = "—";

  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

  function tint(name, opacity) {
    const channels = colour(name).match(/\w\w/g).map((pair) => parseInt(pair, 16));
    return `rgba(${channels},${opacity})`;
  }

  // Plotly reads tags and entities in every text, and %{...} in some. A user's name goes through here.
  function asText(text, longest = 120) {
    const characters = [...String(text).replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "\ufffd")];
    const short = characters.length > longest ? [...characters.slice(0, longest - 1), "…"] : characters;
    return short.join("").replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
  }

  // With more decimals where it would otherwise pass for nothing or for perfect.
  function number(value) {
    if (value === null) return "undefined";
    if (Math.abs(value) >= 1e9 || (Math.abs(value) > 1e-15 && Math.abs(value) < 1e-3)) return String(Number(value.toPrecision(3)));
    let decimals = Math.abs(value) < 100 ? 3 : 0;
    const isEnd = (own) => own === 0 || own === 1;
    while (decimals < 10 && !isEnd(value) && isEnd(Number(value.toFixed(decimals)))) decimals += 1;
    return value.toFixed(decimals);
  }

  const count = (value) => value.toLocaleString("en-US");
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

  function draw(element) {
    const { traces, layout } = kinds[element.dataset.plot](element);
    const family = getComputedStyle(element).fontFamily;
    const whole = {
      width: element.clientWidth,
      height: element.clientHeight,
      font: { family, size: 12, color: colour("soft") },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      margin: { l: 44, r: 10, t: 8, b: 24 },
      legend: { orientation: "h", x: 0, y: 1, yref: "container", yanchor: "top", traceorder: "normal" },
      hoverlabel: {
        align: "left",
        bgcolor: colour("card"),
        bordercolor: colour("pale"),
        font: { family, size: 12, color: colour("ink") },
      },
      dragmode: false,
      // While this stays the same, Plotly keeps hidden the lines that the user hid.
      uirevision: `view${location.search}`,
      ...layout,
    };
    const figure = JSON.stringify([traces, whole]);
    if (drawn.get(element) === figure) return undefined;
    drawn.set(element, figure);
    return Plotly.react(element, traces, whole, { displayModeBar: false, showTips: false, doubleClick: "autosize" });
  }

  function drawAll(...wanted) {
    const elements = [...document.querySelectorAll("[data-plot]")];
    return Promise.all(elements.filter((own) => !wanted.length || wanted.includes(own.dataset.plot)).map(draw));
  }

  document.addEventListener("DOMContentLoaded", () => drawAll());
  addEventListener("resize", () => requestAnimationFrame(() => drawAll()));
  for (const query of ["(prefers-color-scheme: dark)", "print"]) {
    matchMedia(query).addEventListener("change", () => drawAll());
  }

  return { kinds, NOT_DEFINED, colour, tint, asText, number, count, share, axis, hoverText, message, valuesOf, drawAll };
})();
