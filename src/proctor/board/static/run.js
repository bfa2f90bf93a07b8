// A run's cases: filtered in the browser and drawn a hundred at a time. Trials are fetched when a case is opened.
"use strict";

const ROWS_AT_ONCE = 100;
const listing = JSON.parse(document.getElementById("listing").textContent);
const cases = listing.rows.map(([key, status, trials, score, reason, tags, suites, part]) => (
  { key, status, trials, score, reason, tags, suites, part }
));
const [rows, search, suite, more, none, drawer, title, body] =
  ["rows", "search", "suite", "more", "none", "drawer", "drawer-title", "drawer-body"].map((id) => document.getElementById(id));
let found = cases, wantedStatus = "", opened = null, lastOpening = 0, followedHash = "";

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const hashOf = (item) => "#case=" + encodeURIComponent(item.key);
const badgeOf = (item) => element("span", `badge ${item.status}`, item.status.replace("-", " "));
const tagsOf = (item) => item.tags.flatMap((tag) => [" ", element("span", "tag", tag)]);
const scoreOf = (item) => (item.score === null ? "–" : item.score.toFixed(2));

function drawMore() {
  const start = rows.children.length;
  for (const item of found.slice(start, start + ROWS_AT_ONCE)) {
    const name = element("a", "name", item.key);
    name.href = hashOf(item);
    const row = element("tr", "",
      element("td", "", name, ...tagsOf(item)),
      element("td", "", badgeOf(item)),
      element("td", "right", item.trials),
      element("td", "right", scoreOf(item)),
      element("td", "soft full", item.reason));
    row.addEventListener("click", (event) => event.target === name || !getSelection().isCollapsed || name.click());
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

async function trialsOf(item, page, trial) {
  if (listing.files) {
    const pages = (await loadPart(item.part))[item.key];
    return (trial && pages.find((html) => html.includes(`data-trial="${trial}"`))) || pages[page];
  }
  const response = await fetch(`${listing.trials}?${new URLSearchParams({ case: item.key, page, trial })}`);
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

function showDrawer(heading, ...content) {
  title.textContent = heading;
  body.replaceChildren(...content);
  if (!drawer.open) {
    drawer.showModal();
    drawer.focus();
  }
}

function showTrial(name) {
  const trials = all("[data-trial]", body), wanted = trials.find((one) => one.dataset.trial === name);
  if (!wanted) return body.prepend(element("p", "notice warn", `This case has no trial ${name} in this run.`));
  all("details.card", body).forEach((one) => (one.open = one === wanted));
  wanted.scrollIntoView();
}

function withoutTrials(item) {
  return [
    element("p", "", badgeOf(item), ` Trials passed: ${item.trials} · score ${scoreOf(item)} `, ...tagsOf(item)),
    element("p", "wrap", item.reason),
    element("p", "notice", document.getElementById("about-trials").textContent),
  ];
}

async function open(item, page = 0, trial = "") {
  const opening = ++lastOpening;
  opened = item;
  if (!listing.trials) return showDrawer(item.key, ...withoutTrials(item));
  showDrawer(item.key, element("p", "soft", "Loading…"));
  try {
    const html = await trialsOf(item, page, trial);
    if (opening !== lastOpening) return;
    body.innerHTML = html; // rendered, and escaped, by the same templates as the page
    if (trial) showTrial(trial);
  } catch (error) {
    if (opening === lastOpening) body.replaceChildren(element("p", "notice error", `The trials did not load: ${error.message}`));
  }
}

function followAddress() {
  followedHash = location.hash;
  const address = new URLSearchParams(location.hash.slice(1)), key = address.get("case");
  const item = cases.find((one) => one.key === key);
  if (item) return open(item, 0, address.get("trial") ?? "");
  lastOpening++;
  opened = null;
  if (key === null) drawer.close();
  else showDrawer(key, element("p", "notice warn", "This run has no such case, or the case is held out."));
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
  // This event comes a moment after the closing, by when the user may have followed another link.
  if (drawer.open || location.hash !== followedHash) return;
  opened = null;
  if (location.hash.startsWith("#case=")) location.replace("#-");
});
addEventListener("keydown", (event) => {
  const by = { j: 1, k: -1 }[event.key];
  if (by && isShortcut(event)) step(by);
});
addEventListener("hashchange", followAddress);
drawMore();
followAddress();
