// A run's cases: filtered in the browser and drawn a hundred at a time. Trials are fetched when a case is opened.
"use strict";

const ROWS_AT_ONCE = 100;
const listing = JSON.parse(document.getElementById("listing").textContent);
const cases = listing.rows.map(([key, status, trials, score, reason, tags, suites, part]) => (
  { key, status, trials, score, reason, tags, suites, part }
));
const [rows, search, suite, more, none, drawer, title, body] =
  ["rows", "search", "suite", "more", "none", "drawer", "drawer-title", "drawer-body"].map((id) => document.getElementById(id));
let found = cases, wantedStatus = "", opened = null;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const hashOf = (item) => "#case=" + encodeURIComponent(item.key);

function drawMore() {
  const start = rows.children.length;
  for (const item of found.slice(start, start + ROWS_AT_ONCE)) {
    const name = element(listing.trials ? "a" : "span", "name", item.key);
    const tags = item.tags.flatMap((tag) => [" ", element("span", "tag", tag)]);
    const row = element("tr", "",
      element("td", "", name, ...tags),
      element("td", "", element("span", `badge ${item.status}`, item.status.replace("-", " "))),
      element("td", "right", item.trials),
      element("td", "right", item.score === null ? "–" : item.score.toFixed(2)),
      element("td", "soft full", item.reason));
    if (listing.trials) {
      name.href = hashOf(item);
      row.addEventListener("click", (event) => event.target === name || !getSelection().isCollapsed || name.click());
    }
    rows.append(row);
  }
  more.hidden = rows.children.length >= found.length;
  more.textContent = `Show more of the ${found.length.toLocaleString("en")}`;
  none.hidden = found.length > 0;
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const text = (item) => (item.text ??= [item.key, item.reason, ...item.tags].join(" ").toLowerCase());
  found = cases.filter((item) =>
    (!wantedStatus || item.status === wantedStatus) &&
    (!suite?.value || item.suites.includes(Number(suite.value))) &&
    words.every((word) => text(item).includes(word)));
  rows.replaceChildren();
  drawMore();
}

// A page opened from disk may not fetch, but it may load a script.
const parts = new Map();
function loadPart(part) {
  if (!parts.has(part)) {
    parts.set(part, new Promise((resolve, reject) => {
      const script = document.createElement("script");
      script.src = listing.files[part];
      script.onload = () => resolve(Uint8Array.from(atob(window.packedTrials), (letter) => letter.charCodeAt(0)));
      script.onerror = () => reject(new Error(`${listing.files[part]} is missing`));
      document.head.append(script);
    }).then((bytes) => new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json()));
  }
  return parts.get(part);
}

async function trialsOf(item, page) {
  if (listing.files) return (await loadPart(item.part))[item.key][page];
  const response = await fetch(`${listing.trials}?${new URLSearchParams({ case: item.key, page })}`);
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

async function open(item, page = 0) {
  opened = item;
  title.textContent = item.key;
  body.replaceChildren(element("p", "soft", "Loading…"));
  if (!drawer.open) {
    drawer.showModal();
    drawer.focus();
  }
  try {
    const html = await trialsOf(item, page);
    if (opened === item) body.innerHTML = html; // rendered, and escaped, by the same templates as the page
  } catch (error) {
    if (opened === item) body.replaceChildren(element("p", "notice error", `The trials did not load: ${error.message}`));
  }
}

function followAddress() {
  const key = new URLSearchParams(location.hash.slice(1)).get("case");
  const item = cases.find((one) => one.key === key);
  if (item && listing.trials) return open(item);
  drawer.close();
  if (item) {
    search.value = key;
    filter();
    search.scrollIntoView();
  }
}

function step(by) {
  const next = found[found.indexOf(opened) + by];
  if (next) location.replace(hashOf(next));
}

search.addEventListener("input", filter);
suite?.addEventListener("change", filter);
more.addEventListener("click", drawMore);
for (const chip of all("[data-status]")) {
  chip.addEventListener("click", () => {
    press(chip);
    wantedStatus = chip.dataset.status;
    filter();
  });
}
drawer.addEventListener("click", ({ target }) => {
  if (target === drawer || target.id === "close") drawer.close();
  else if (target.dataset.step) step(Number(target.dataset.step));
  else if (target.dataset.page) open(opened, Number(target.dataset.page));
});
drawer.addEventListener("close", () => {
  if (drawer.open) return;
  opened = null;
  if (location.hash.startsWith("#case=")) location.replace("#-");
});
addEventListener("keydown", (event) => {
  const by = { j: 1, k: -1 }[event.key];
  if (by && listing.trials && isShortcut(event)) step(by);
});
addEventListener("hashchange", followAddress);
drawMore();
followAddress();
