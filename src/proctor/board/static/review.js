// The Review page: keeping, dropping and editing candidates.
"use strict";

function review(card, action) {
  const { text, label, label_is_new: isNew } = card.elements;
  const savesFields = action === "keep" || action === "edit";
  const edits = savesFields && { text: isEdited(text) ? text.value : null, label: label?.value || null, label_is_new: isNew?.checked };
  const decision = { type: "review", name: card.dataset.id, action, ...edits };
  decide(card, decision, { savesFields, movesOn: action === "keep" || action === "drop" });
}

queue.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-action]");
  if (button) review(button.form, button.dataset.action);
});

queue.addEventListener("submit", ({ target }) => review(target, "edit"));

show(place);
