// What every page does: the theme, ages, long tables and tabs.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const isTyping = (event) => event.target.matches("input, textarea, select");
const isShortcut = (event) => !isTyping(event) && !event.ctrlKey && !event.metaKey && !event.altKey;
const press = (chosen) => all("button", chosen.parentNode).forEach((one) => one.setAttribute("aria-pressed", one === chosen));

function useTheme(theme) {
  const root = document.documentElement;
  if (theme) root.dataset.theme = theme;
  try {
    if (theme) localStorage.setItem("proctor-theme", theme);
    else root.dataset.theme = localStorage.getItem("proctor-theme") ?? "";
  } catch {
    // A sandboxed page has no storage, and the choice then lasts for this page.
  }
}

function showAge(time) {
  const minutes = (Date.now() - Date.parse(time.dateTime)) / 60000;
  const [size, unit] = minutes < 60 ? [1, "minute"] : minutes < 2880 ? [60, "hour"] : [1440, "day"];
  if (minutes < 0) return;
  time.textContent = minutes < 1 ? "just now" : new Intl.RelativeTimeFormat("en").format(-Math.floor(minutes / size), unit);
}

function pageTable(card) {
  const rows = all("tbody tr", card), search = card.querySelector("input"), more = card.querySelector(".more");
  const none = card.querySelector("[data-none]");
  let most = Number(card.dataset.paged);
  const draw = () => {
    const words = (search?.value ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    const found = rows.filter((row) => words.every((word) => row.textContent.toLowerCase().includes(word)));
    const shown = new Set(found.slice(0, most));
    rows.forEach((row) => (row.hidden = !shown.has(row)));
    more.hidden = found.length <= most;
    more.textContent = `Show all ${found.length.toLocaleString("en")}`;
    if (none) none.hidden = found.length > 0;
  };
  search?.addEventListener("input", draw);
  more.addEventListener("click", () => ((most = Infinity), draw()));
  draw();
}

useTheme();

addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme").addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    useTheme((document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark");
  });
  const showAges = () => all("time[data-age]").forEach(showAge);
  showAges();
  setInterval(showAges, 60000);
  all("[data-paged]").forEach(pageTable);
  for (const tab of all("[data-tab]")) {
    tab.addEventListener("click", () => {
      press(tab);
      all("[data-pane]").forEach((pane) => (pane.hidden = pane.dataset.pane !== tab.dataset.tab));
    });
  }
  document.getElementById("pick")?.addEventListener("submit", (event) => {
    event.preventDefault();
    const { first, second } = event.target.elements;
    location.href = `${document.body.dataset.root}compare/${first.value}_${second.value}.html`;
  });
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && isShortcut(event) && search) {
    event.preventDefault();
    search.focus();
  }
});
