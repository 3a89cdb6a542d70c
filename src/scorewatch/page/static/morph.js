// Turns the page into a fresh copy by changing only what differs, so that focus, scroll positions and whatever
// the user has set stay as they are.
"use strict";

const morph = (() => {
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
    for (const node of old.childNodes) {
      if (!spare.has(keyOf(node))) spare.set(keyOf(node), []);
      spare.get(keyOf(node)).push(node);
    }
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

  return morph;
})();
