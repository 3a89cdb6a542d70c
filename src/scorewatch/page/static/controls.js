// The links, menus and dates of a live page.
"use strict";

(() => {
  // Only the parameters that a control `sets` are taken from it. The rest come from the URL, and not from the page,
  // which may still show the time before the last choice.
  function merged(sets, wanted) {
    const isSet = ([key, value]) => JSON.parse(sets).some((start) => `${key}=${value}`.startsWith(start));
    return View.searchOf([...[...View.parameters()].filter((pair) => !isSet(pair)), ...[...wanted].filter(isSet)]);
  }

  document.addEventListener("click", (event) => {
    const link = event.target.closest('a[href^="?"]:not([data-leaves])');
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    const [href, { sets, stays }] = [link.getAttribute("href"), link.dataset];
    View.go(sets ? merged(sets, View.parameters(href)) : href, { toTop: stays === undefined && (!sets || scrollY > innerHeight / 2) });
  });

  // A link to a part of the page opens it, and leaves the URL alone.
  document.addEventListener("click", (event) => {
    const link = event.target.closest('a[href^="#"]');
    if (!link) return;
    event.preventDefault();
    const part = document.querySelector(link.getAttribute("href"));
    if (part.matches("details")) part.open = true;
    part.scrollIntoView();
  });

  // On a closed menu, each arrow key or letter is a change. That is browsing, until Enter or leaving the menu.
  let isKeyDown = false;
  const menuOf = (event) => event.target.closest?.("select[data-sets]");
  const browsed = new WeakSet();

  function apply(menu) {
    browsed.delete(menu);
    const sets = menu.selectedOptions[0].closest("[data-sets]").dataset.sets;
    View.go(merged(sets, menu.value ? [[menu.name, menu.value]] : []));
  }

  document.addEventListener("keydown", (event) => {
    const menu = menuOf(event);
    if (!menu) return;
    if (event.key === "Enter" && browsed.has(menu)) {
      event.preventDefault();
      apply(menu);
    } else if (event.key === "Escape" && browsed.delete(menu)) {
      menu.selectedIndex = menu.querySelector("[selected]")?.index ?? 0;
    }
    isKeyDown = !["Enter", "Tab", " "].includes(event.key) && !event.altKey;
  });
  for (const type of ["keyup", "pointerdown"]) document.addEventListener(type, () => { isKeyDown = false; }, true);
  document.addEventListener("change", (event) => {
    const menu = menuOf(event);
    if (menu && isKeyDown) browsed.add(menu);
    else if (menu) apply(menu);
  });
  document.addEventListener("focusout", (event) => browsed.has(event.target) && apply(event.target));

  document.addEventListener("beforetoggle", ({ target, newState }) => {
    if (target.id !== "dates" || newState !== "open") return;
    const { start, end } = document.getElementById("dates-button").dataset;
    [target.elements.start.value, target.elements.end.value] = [start, end];
    target.querySelector("[role=alert]").textContent = "";
  }, true);

  document.addEventListener("submit", (event) => {
    if (event.target.id !== "dates") return;
    event.preventDefault();
    const [start, end] = ["start", "end"].map((name) => event.target.elements[name].value);
    const isReversed = start && end && Date.parse(`${start}Z`) >= Date.parse(`${end}Z`);
    event.target.querySelector("[role=alert]").textContent = isReversed ? "The end must come after the start." : "";
    if (isReversed) return;
    event.target.hidePopover();
    View.go(View.changed({ window: start || end ? null : "all", before: null, start: start ? `${start}Z` : null, end: end ? `${end}Z` : null }));
  });
})();
