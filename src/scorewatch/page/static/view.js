// What the user has chosen to see. It is kept in the URL, so that a link shows the same.
"use strict";

const View = (() => {
  // For a report in a sandboxed frame, which may not change its URL.
  let refused = null;

  const parameters = (search = refused ?? location.search) => new URLSearchParams(search);

  // Times and segments stay readable.
  const searchOf = (pairs) => `?${new URLSearchParams(pairs)}`.replace(/%3A|%2F|%40/g, decodeURIComponent);

  // The present query with some parameters changed. A null removes one.
  function changed(changes) {
    const pairs = parameters();
    for (const [key, value] of Object.entries(changes)) {
      if (value === null) pairs.delete(key);
      else pairs.set(key, value);
    }
    return searchOf(pairs);
  }

  function set(changes) {
    const search = changed(changes);
    try {
      history.replaceState(history.state, "", search);
    } catch {
      refused = search;
    }
  }

  // A live page also has `load` and `go`.
  return { parameters, searchOf, changed, set, get: (key) => parameters().get(key) };
})();
