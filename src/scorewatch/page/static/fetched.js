// The panels that are fetched alone: at once, or when their button is pressed. Each says when it was read. One that
// follows is read again as events come, and loses its colours while it is behind.
"use strict";

(() => {
  // Reading rows is slow, and must leave the server to its events.
  const REST_PER_WAIT = 10;
  const main = document.querySelector("main");
  const readings = new WeakMap();
  const element = (tag, textContent, more) => Object.assign(document.createElement(tag), { textContent, ...more });
  const hint = (text, kind = "") => element("p", text, { className: `hint ${kind}` });

  async function fill(panel, isQuiet = false) {
    const reading = { search: panel.dataset.own, events: main.dataset.events, time: main.dataset.time, due: Infinity };
    const started = Date.now();
    readings.set(panel, reading);
    if (!isQuiet) panel.replaceChildren(hint("Reading the kept rows …"));
    const reply = await fetch(View.root + reading.search, { cache: "no-store" }).catch(() => null);
    const text = await reply?.text().catch(() => "");
    if (readings.get(panel) !== reading || panel.dataset.own !== reading.search) return;
    reading.due = Date.now() + REST_PER_WAIT * (Date.now() - started);
    const { body } = new DOMParser().parseFromString(text ?? "", "text/html");
    const problem = body.querySelector("#problem p")?.textContent ?? (reply ? `The server answers with error ${reply.status}.` : "The server is not answering.");
    const again = element("button", reply?.ok ? "Read again" : "Try again", { type: "button" });
    panel.replaceChildren(...(reply?.ok ? [...body.childNodes, hint(`Read at ${reading.time} UTC.`, "read-at")] : [hint(problem)]), again);
    panel.classList.remove("behind");
    Plots.showCues();
  }

  function keepUp() {
    for (const panel of document.querySelectorAll(".fetched")) {
      const reading = readings.get(panel);
      if (!panel.firstChild) {
        fill(panel);
      } else if (reading?.search === panel.dataset.own && reading.events !== main.dataset.events) {
        panel.classList.add("behind");
        if ("follows" in panel.dataset && Date.now() >= reading.due) fill(panel, true);
      }
    }
  }

  document.addEventListener("click", ({ target }) => target.matches(".fetched > button") && fill(target.parentElement));
  document.addEventListener("refreshed", keepUp);
  keepUp();
})();
