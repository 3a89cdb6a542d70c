// Keeps the page current. It fetches its own URL again, and changes only what differs, so that focus, scroll
// positions and whatever the user has set stay as they are.
"use strict";

(() => {
  const LATE_MS = 8000;
  const GIVE_UP_MS = 60000;
  const HIDDEN_MS = 30000;
  // The page must leave a slow server to its events.
  const REST_PER_WAIT = 4;
  const main = document.querySelector("main");
  const [pulse, banner, pause] = ["pulse", "stale", "pause"].map((id) => document.getElementById(id));
  let timer = null;
  let request = null;
  let shown = location.search;
  let freshAt = Date.now();
  let isPaused = false;
  let isDragging = false;
  let pointer = null;

  // Not location.href, which may hold a password that fetch would refuse.
  const root = location.origin + location.pathname;

  function setState(state, problem = "") {
    const time = main.dataset.time;
    document.body.dataset.state = state;
    pulse.textContent = `${{ stale: "Stale", paused: "Paused" }[state] ?? "Live"} ${time.slice(11)} UTC`;
    const warning = problem && `${problem} What you see is from ${time} UTC, and may no longer be true.`;
    if (banner.textContent !== warning) banner.textContent = warning;
    banner.hidden = !problem;
  }

  function morphAttributes(old, fresh) {
    const isUsers = (name) => name === "open" || name === "aria-pressed" || (name === "class" && old.dataset.plot);
    for (const { name } of [...old.attributes]) {
      if (!fresh.hasAttribute(name) && !isUsers(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value && !isUsers(name)) old.setAttribute(name, value);
    }
  }

  function morph(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
      return;
    }
    // The scripts fill in what is marked data-own, and the inside of a plot.
    if (old.dataset.own && old.dataset.own === fresh.dataset.own) return;
    morphAttributes(old, fresh);
    if (old.dataset.plot) return;
    const keyOf = (node) => `${node.nodeName}#${node.id ?? ""}`;
    const spare = new Map();
    for (const node of old.childNodes) spare.set(keyOf(node), [...(spare.get(keyOf(node)) ?? []), node]);
    const pairs = [...fresh.childNodes].map((node) => [spare.get(keyOf(node))?.shift(), node]);
    for (const node of [...spare.values()].flat()) discard(node);
    let next = old.firstChild;
    for (const [kept, node] of pairs) {
      // A node that moves loses its focus and its scroll position, so blank text gives way to it.
      while (kept?.nodeType === Node.ELEMENT_NODE && next !== kept && next.nodeType === Node.TEXT_NODE) {
        const text = next;
        next = next.nextSibling;
        text.remove();
      }
      if (kept === next) next = next.nextSibling;
      else old.insertBefore(kept ?? node, next);
      if (kept) morph(kept, node);
    }
  }

  function discard(node) {
    for (const plot of node.querySelectorAll?.("[data-plot]") ?? []) Plotly.purge(plot);
    node.remove();
  }

  function fillIn() {
    for (const place of main.querySelectorAll('[data-own="server-url"]')) place.textContent = root.replace(/\/$/, "");
  }

  async function show(page, fresh) {
    const hasMoved = shown !== location.search;
    shown = location.search;
    document.title = page.title;
    morph(main, fresh);
    fillIn();
    for (const menu of hasMoved ? main.querySelectorAll("select[data-links]") : []) {
      menu.value = menu.querySelector("[selected]").value;
    }
    await Plots.drawAll();
    // Drawing takes a plot's tooltip away.
    if (pointer?.target.closest("[data-plot]")) {
      document.elementFromPoint(pointer.clientX, pointer.clientY)?.dispatchEvent(new MouseEvent("mousemove", pointer));
    }
  }

  function problemWith(reply) {
    if (reply.status === 401) return "The server no longer takes the token: reload the page to enter it again.";
    return reply.ok ? "Something other than scorewatch is answering." : `The server answers with error ${reply.status}.`;
  }

  async function refresh() {
    clearTimeout(timer);
    request?.abort();
    const own = (request = new AbortController());
    const started = Date.now();
    const timers = [
      setTimeout(() => request === own && setState("stale", "The server is not answering."), LATE_MS),
      setTimeout(() => own.abort(), GIVE_UP_MS),
    ];
    let waited = 0;
    try {
      const reply = await fetch(root + location.search, { signal: own.signal, cache: "no-store" });
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      clearTimeout(timers[0]);
      const fresh = page.querySelector("main[data-release]");
      waited = fresh ? Date.now() - started : 0;
      while (isDragging) await new Promise((resolve) => setTimeout(resolve, 100));
      if (request !== own) return;
      if (!fresh) {
        setState("stale", problemWith(reply));
      } else if (fresh.dataset.release !== main.dataset.release) {
        location.reload();
      } else {
        freshAt = Date.now();
        await show(page, fresh).catch(reportError);
        setState(isPaused ? "paused" : "live");
      }
    } catch {
      if (request === own) setState("stale", "The server is not answering.");
    } finally {
      timers.forEach(clearTimeout);
      if (request === own) schedule(waited);
    }
  }

  function schedule(waited = 0) {
    request = null;
    clearTimeout(timer);
    if (isPaused) return;
    const rest = Math.max(1000 * main.dataset.refresh, Math.min(REST_PER_WAIT * waited, HIDDEN_MS));
    timer = setTimeout(() => {
      noteAge();
      refresh();
    }, document.hidden ? HIDDEN_MS : rest);
  }

  // After the computer has slept, or the tab was frozen, old numbers must not pass for new until the reply.
  function noteAge() {
    if (document.body.dataset.state === "live" && Date.now() - freshAt > 3 * HIDDEN_MS) setState("stale", "Catching up.");
  }

  function load() {
    if (banner.hidden) setState("loading");
    return refresh();
  }

  async function go(search) {
    const modelOf = (query) => new URLSearchParams(query).get("model");
    const isSameModel = modelOf(search) && modelOf(search) === modelOf(location.search);
    history.pushState(null, "", search === "?" ? location.pathname : search);
    await load();
    if (!isSameModel || scrollY > innerHeight / 2) scrollTo(0, 0);
  }

  document.addEventListener("click", (event) => {
    const link = event.target.closest('a[href^="?"]');
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.getAttribute("href"));
  });
  document.addEventListener("change", ({ target }) => target.matches("select[data-links]") && go(target.value));
  addEventListener("popstate", load);
  document.addEventListener("visibilitychange", () => {
    if (document.hidden || isPaused) return;
    noteAge();
    refresh();
  });

  // A refresh waits while a zoom or the slider is being dragged.
  document.addEventListener("pointerdown", ({ target, button }) => {
    isDragging = button === 0 && Boolean(target.closest("[data-plot], input"));
  }, true);
  for (const type of ["pointerup", "pointercancel", "blur"]) {
    addEventListener(type, (event) => { if (type !== "blur" || event.target === window) isDragging = false; }, true);
  }
  document.addEventListener("mousemove", (event) => { if (event.isTrusted) pointer = event; });

  pause.addEventListener("click", () => {
    isPaused = !isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
    if (!isPaused) {
      load();
    } else if (shown === location.search) {
      request?.abort();
      schedule();
      if (banner.hidden) setState("paused");
    }
  });

  pause.hidden = false;
  fillIn();
  setState("live");
  schedule();
})();
