// Keeps the page current, by fetching its own URL again.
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
  let shown = asked();
  let freshAt = Date.now();
  let isPaused = false;
  let isDragging = false;
  let pointer = null;

  // Not location.href, which may hold a password that fetch would refuse.
  const root = location.origin + location.pathname;

  // The query, less the threshold, which the server has no use for.
  function asked() {
    return View.changed({ threshold: null });
  }

  // A menu must name what is on the page, and not a choice that has failed to load.
  function resetMenus() {
    for (const menu of main.querySelectorAll("select[data-sets]")) menu.selectedIndex = menu.querySelector("[selected]")?.index ?? 0;
  }

  function setState(state, problem = "") {
    const time = main.dataset.time;
    document.body.dataset.state = state;
    pulse.textContent = `${{ stale: "Stale", paused: "Paused", loading: "Loading" }[state] ?? "Live"} ${time.slice(11)} UTC`;
    const isBehind = problem && shown !== asked();
    if (isBehind) resetMenus();
    const warning = problem && `${problem} ${isBehind ? "Your last choice has not loaded. " : ""}What you see is from ${time} UTC, and may no longer be true.`;
    if (banner.textContent !== warning) banner.textContent = warning;
    banner.hidden = !problem;
  }

  function fillIn() {
    for (const place of main.querySelectorAll('[data-own="server-url"]')) place.textContent = root.replace(/\/$/, "");
  }

  async function show(page, fresh, search) {
    const hasMoved = shown !== search;
    shown = search;
    document.title = page.title;
    morph(main, fresh);
    fillIn();
    if (hasMoved) resetMenus();
    document.dispatchEvent(new Event("refreshed"));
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
    const [started, search] = [Date.now(), asked()];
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
        await show(page, fresh, search).catch(reportError);
        if (request === own) setState(isPaused ? "paused" : "live");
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

  async function go(search, { state = null, toTop = false } = {}) {
    history.pushState(state, "", search === "?" ? location.pathname : search);
    await load();
    if (toTop) scrollTo(0, 0);
  }

  Object.assign(View, { root, load, go });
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
    } else if (shown === asked()) {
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
