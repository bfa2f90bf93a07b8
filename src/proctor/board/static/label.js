// The Label page: who is labelling, and their scores and notes.
"use strict";

const authorForm = document.getElementById("author");
// The cards are those of the author that the page was loaded for, whatever is typed into the form later.
const author = { by: authorForm.elements.by.value, name: authorForm.elements.name.defaultValue };

function label(card, score, movesOn) {
  const decision = { type: "label", id: card.dataset.id, score, note: card.elements.note.value, ...author };
  decide(card, decision, { savesFields: true, movesOn });
}

authorForm.addEventListener("change", () => {
  const { by, name, second } = authorForm.elements, chosen = { by: by.value, name: name.value.trim() };
  localStorage.setItem("proctor-author", JSON.stringify(chosen));
  if (chosen.by !== author.by || chosen.name !== author.name) remember("undo", null);
  // A card that is already labelled was the earlier author's, and the new one starts at the first that waits.
  const at = "decided" in cards[place].dataset && trouble.hidden ? "" : cards[place].dataset.id;
  load({ ...chosen, second: second.checked && "yes", at });
});

queue.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.score) label(button.form, button.dataset.score, true);
  else if (button?.matches("[data-withdraw]")) label(button.form, null, false);
});

queue.addEventListener("submit", ({ target: card }) => {
  if (card !== authorForm) label(card, card.elements.score.value || (card.dataset.score ?? ""), true);
});

queue.addEventListener("keydown", (event) => {
  const { key, target, shiftKey, ctrlKey, metaKey, isComposing } = event;
  if (key !== "Enter" || target.name !== "note" || shiftKey || ctrlKey || metaKey || isComposing) return;
  event.preventDefault();
  target.blur();
});

// A note on a reply that has its score is saved on leaving it, unless for another window or for the card's own buttons.
queue.addEventListener("focusout", ({ target, relatedTarget }) => {
  const card = target.form;
  if (target.name !== "note" || !isEdited(target) || !card.dataset.score) return;
  if (document.activeElement !== target && !card.contains(relatedTarget)) label(card, card.dataset.score, false);
});

// An address that names no author is the last one's. It then names them, so that two tabs can be two people's.
const lastAuthor = JSON.parse(localStorage.getItem("proctor-author"));
if (!new URLSearchParams(location.search).has("by")) {
  if (lastAuthor) load(lastAuthor);
  else history.replaceState(null, "", addressWith(author));
}
if (!busy) show(place);
