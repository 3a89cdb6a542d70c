// The panels that are fetched alone and once: at once, or when their button is pressed. A refresh leaves them be.
"use strict";

(() => {
  const hint = (text) => Object.assign(document.createElement("p"), { className: "hint", textContent: text });

  async function fill(panel) {
    const search = panel.dataset.own;
    panel.replaceChildren(hint("Reading the kept rows …"));
    const reply = await fetch(View.root + search, { cache: "no-store" }).catch(() => null);
    const text = await reply?.text().catch(() => "");
    if (panel.dataset.own !== search) return;
    const { body } = new DOMParser().parseFromString(text ?? "", "text/html");
    const problem = body.querySelector("#problem p")?.textContent ?? (reply ? `The server answers with error ${reply.status}.` : "The server is not answering.");
    const again = Object.assign(document.createElement("button"), { type: "button", textContent: reply?.ok ? "Read again" : "Try again" });
    panel.replaceChildren(...(reply?.ok ? body.childNodes : [hint(problem)]), again);
  }

  const fillEmpty = () => document.querySelectorAll(".fetched:empty").forEach(fill);
  document.addEventListener("click", ({ target }) => target.matches(".fetched > button") && fill(target.parentElement));
  document.addEventListener("refreshed", fillEmpty);
  fillEmpty();
})();
