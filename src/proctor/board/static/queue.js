// What Label and Review share: one card at a time, by keyboard. The server renders a card again after each decision,
// and a card moves on only then. What was typed and not saved stays with its card for as long as the tab is open.
"use strict";

const [queue, end, progress, trouble, undoButton] = ["queue", "end", "progress", "trouble", "undo"].map((id) => document.getElementById(id));
const cards = [...all("form[data-id]"), end];
const cardAt = (id) => cards.findIndex((card) => card.dataset.id === id);
let place = queue.dataset.at ? cardAt(queue.dataset.at) : cards.length - 1;
let busy = false;
// A request this short is sent even if the page is being left. Browsers refuse that for one over 64 KiB.
const KEPT_ALIVE = 16000;

// An address with some of its parameters changed. An empty value removes one.
function addressWith(changes) {
  const address = new URL(location.href);
  for (const [name, value] of Object.entries(changes)) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  return address;
}

function load(changes) {
  busy = true;
  location.replace(addressWith(changes));
}

function recall(key) {
  return JSON.parse(sessionStorage.getItem(`${location.pathname} ${key}`));
}

function remember(key, value) {
  if (value) sessionStorage.setItem(`${location.pathname} ${key}`, JSON.stringify(value));
  else sessionStorage.removeItem(`${location.pathname} ${key}`);
}

const fieldsOf = (card) => all("textarea, input:not([type=checkbox])", card);
const isEdited = (field) => field.value !== field.defaultValue;
const draftKey = (card) => `draft ${card.dataset.id}`;

function keepDraft(card) {
  const typed = fieldsOf(card).filter(isEdited).map(({ name, value }) => [name, value]);
  remember(draftKey(card), typed.length ? { version: card.dataset.version, typed } : null);
  card.querySelector("[data-unsaved]").hidden = !typed.length;
}

// What was typed over another version of the card goes beside the fields, so that it cannot replace what is new unseen.
function restoreDraft(card) {
  const draft = recall(draftKey(card));
  for (const [name, value] of draft?.typed ?? []) {
    const field = card.elements[name];
    if (field?.defaultValue.trim() === value.trim()) continue;
    if (field && draft.version === card.dataset.version) {
      field.value = value;
      card.querySelector("[data-unsaved]").hidden = false;
    } else {
      const aside = Object.assign(document.createElement("pre"), { className: "notice warn" });
      aside.textContent = `You had typed this ${name}, which was not saved:\n${value}`;
      card.querySelector(".stack").prepend(aside);
    }
  }
}

function showProgress() {
  const { skipped, total, decidedElsewhere } = queue.dataset;
  const saved = Number(decidedElsewhere) + all("form[data-decided]").length;
  const unsaved = all("[data-unsaved]:not([hidden])").length;
  const position = Math.min(Number(skipped) + place + 1, total);
  progress.textContent = `${position} of ${total}` + (saved ? `, ${saved} saved` : "") + (unsaved ? `, ${unsaved} with unsaved edits` : "");
  undoButton.disabled = !recall("undo")?.length;
}

function show(next) {
  const { earlier, later } = queue.dataset;
  if (next < 0 && earlier) return load({ at: earlier });
  if (next >= cards.length - 1 && later) return load({ at: later });
  document.activeElement.blur();
  place = Math.min(Math.max(next, 0), cards.length - 1);
  cards.forEach((card, index) => (card.hidden = index !== place));
  history.replaceState(null, "", addressWith({ at: cards[place].dataset.id }));
  trouble.hidden = true;
  showProgress();
  scrollTo(0, 0);
}

// The notice joins the card's buttons, so it is in sight however far the page is scrolled, and covers none of them.
function refuse(id, reason) {
  if (cardAt(id) >= 0 && cardAt(id) !== place) show(cardAt(id));
  (cards[place].querySelector(".actions") ?? cards[place]).prepend(trouble);
  Object.assign(trouble, { textContent: `Not saved. ${reason}`, hidden: false });
  trouble.scrollIntoView({ block: "nearest" });
}

function replaceCard(id, html) {
  const index = cardAt(id);
  if (index < 0 || !html) return;
  const card = document.createRange().createContextualFragment(html).firstElementChild;
  const { form, name, selectionStart, selectionEnd } = document.activeElement, isTypedIn = form === cards[index];
  cards[index].replaceWith(card);
  cards[index] = card;
  card.hidden = index !== place;
  restoreDraft(card);
  // Whoever is typing must stay in their field, or their next letters would be taken for shortcuts.
  const field = isTypedIn && fieldsOf(card).find((one) => one.name === name);
  if (!field) return;
  field.focus();
  field.setSelectionRange(selectionStart, selectionEnd);
}

// Post a decision on the card `id`, and return the server's answer, or nothing if it was refused outright.
async function post(id, decision, whenSaved) {
  busy = true;
  try {
    const body = JSON.stringify(decision);
    const response = await fetch("save", { method: "POST", headers: { "Content-Type": "application/json" }, body, keepalive: body.length < KEPT_ALIVE });
    if (!response.ok && response.status !== 409) return refuse(id, await response.text());
    const answer = await response.json();
    if (response.ok) whenSaved(answer);
    replaceCard(id, answer.card);
    if (answer.conflict) refuse(id, answer.conflict);
    return answer;
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    refuse(id, "Is proctor board still running?");
  } finally {
    busy = false;
    showProgress();
  }
}

// `savesFields` says that the decision carries what was typed, and `movesOn` that the card is then done with.
async function decide(card, decision, { savesFields, movesOn }) {
  if (busy) return;
  const { id, version } = card.dataset, sent = JSON.stringify(recall(draftKey(card)));
  const answer = await post(id, { ...decision, version }, ({ undo }) => {
    remember("undo", [...(recall("undo") ?? []), { id, decision: undo }]);
    if (!savesFields) return;
    // What was typed while the server worked is an edit of the version that it has just saved.
    const draft = recall(draftKey(card));
    remember(draftKey(card), draft && JSON.stringify(draft) !== sent ? { ...draft, version: undo.version } : null);
  });
  if (answer?.undo && movesOn && place === cardAt(id)) show(place + 1);
}

async function undo() {
  const steps = recall("undo") ?? [], last = steps.pop();
  if (busy || !last) return;
  const answer = await post(last.id, last.decision, () => {});
  if (!answer) return;
  // A step that has met a conflict can never be taken, so it goes too.
  remember("undo", steps);
  showProgress();
  if (answer.conflict) return;
  if (cardAt(last.id) < 0) load({ at: last.id });
  else show(cardAt(last.id));
}

// The second click of a double click would land on the next card, which nobody has read.
queue.addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button:not([data-move]), a")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

queue.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.move) show(place + Number(button.dataset.move));
  else if (button === undoButton) undo();
  else if (button?.id === "reload") load({ at: "" });
});

queue.addEventListener("input", ({ target }) => {
  if (!cards.includes(target.form)) return;
  keepDraft(target.form);
  showProgress();
});

queue.addEventListener("submit", (event) => event.preventDefault());

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Escape") {
    target.blur();
  } else if (key === "Enter" && (event.ctrlKey || event.metaKey)) {
    target.form?.requestSubmit();
    target.blur();
  } else if (isShortcut(event) && !event.repeat) {
    const control = [...all("[data-key]", cards[place]), ...all("#queue > header [data-key]")].find((one) => one.dataset.key === key);
    if (!control) return;
    event.preventDefault();
    if (control.matches("button")) control.click();
    else control.focus();
  }
});

// A page that the browser kept for its Back button would show the cards as they were.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

cards.slice(0, -1).forEach(restoreDraft);
