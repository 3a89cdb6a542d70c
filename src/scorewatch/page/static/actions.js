// The buttons that act on an alarm. Each asks first, and then calls the HTTP API.
"use strict";

(() => {
  // Another site could frame the page, and lure a click onto a button.
  if (window.top !== window) return;
  document.body.classList.add("may-act");
  // The alarm that the dialog names, whatever a refresh does to the cards behind it.
  let alarm = null;

  document.addEventListener("click", ({ target }) => {
    if (target.matches("dialog [data-closes]")) target.closest("dialog").close();
    const button = target.closest("[data-action]");
    if (!button) return;
    alarm = { ...button.parentElement.dataset };
    const dialog = document.getElementById(button.dataset.action);
    dialog.querySelector("form").reset();
    const name = Object.assign(document.createElement("small"), { textContent: `Model ${alarm.model}, alarm ${alarm.id}` });
    const card = button.closest(".alarm");
    dialog.querySelector("[data-subject]").replaceChildren(...[...card.querySelectorAll(".subject, .taken")].map((own) => own.cloneNode(true)), name);
    dialog.querySelector("[role=alert]").textContent = "";
    dialog.showModal();
  });

  addEventListener("popstate", () => document.querySelector("dialog[open]")?.close());

  // Returns what went wrong, or nothing.
  async function send(action, fields) {
    const { model, id } = alarm;
    const url = `${View.root.replace(/\/$/, "")}/v1/models/${encodeURIComponent(model)}/alarms/${action}`;
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, signal: AbortSignal.timeout(30000) };
    const reply = await fetch(url, { ...request, body: JSON.stringify({ id, ...fields }) }).catch(() => null);
    if (!reply) return "The server did not answer, so this may not have been done.";
    const answer = await reply.json().catch(() => null);
    if (reply.ok && Array.isArray(answer)) return "";
    return `Not done: ${answer?.detail ?? `the server answers with status ${reply.status}`}.`;
  }

  document.addEventListener("submit", async (event) => {
    const dialog = event.target.closest("dialog");
    if (!dialog) return;
    event.preventDefault();
    const button = dialog.querySelector(".primary");
    button.disabled = true;
    const problem = await send(dialog.id, Object.fromEntries([...new FormData(event.target)].filter(([, value]) => value)));
    button.disabled = false;
    dialog.querySelector("[role=alert]").textContent = problem;
    if (!problem) dialog.close();
    const { id } = alarm;
    // The card must stay in view, though it now ranks lower.
    if (!problem && dialog.id !== "accept") View.set({ alarm: id });
    await View.load();
    if (!problem) document.getElementById(`acknowledge-${id}`)?.focus();
  });
})();
