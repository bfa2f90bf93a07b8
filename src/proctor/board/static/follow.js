// A served page is often left open, so it asks now and then whether it would be any different today.
"use strict";

{
  const edition = document.currentScript.dataset.edition;
  let isInUse = false;

  async function follow() {
    const response = document.hidden ? null : await fetch(location.href, { method: "HEAD" }).catch(() => null);
    const latest = response?.headers.get("ETag");
    if (!latest || latest === `"${edition}"`) return;
    // Reloading would lose a search, an opened table, a selection or the place in a transcript.
    const isBeingRead = isInUse || document.querySelector("dialog[open]") || !getSelection().isCollapsed;
    if (isBeingRead) document.getElementById("stale").hidden = false;
    else location.reload();
  }

  const main = document.querySelector("main");
  main.addEventListener("input", () => (isInUse = true));
  main.addEventListener("click", ({ target }) => (isInUse ||= Boolean(target.closest("button, summary"))));
  document.querySelector("#stale button").addEventListener("click", () => location.reload());
  document.addEventListener("visibilitychange", follow);
  (function later() {
    setTimeout(() => follow().finally(later), 3000);
  })();
}
