"use strict";
// Form behaviour on every screen: dependent fields, drafts and protection against a double submission.
const DRAFT_KEY = `draft ${location.pathname}`;

// Hidden fields are disabled, so that only those of the chosen operation are submitted.
function enableChosenFields() {
  for (const fields of selectAll(".option .fields")) fields.disabled = !fields.parentElement.querySelector("[type=radio]").checked;
}

function getDraftUrl() {
  const url = new URL(location);
  url.searchParams.delete("response");
  return url.href;
}

function saveDraft(isLanguageSwitch) {
  const entries = selectAll("main form").flatMap((form) => [...new FormData(form)]);
  sessionStorage.setItem(DRAFT_KEY, JSON.stringify({ url: getDraftUrl(), isLanguageSwitch, entries }));
}

// The draft applies after a language switch, and after Back. An acknowledgement is never restored.
function restoreDraft() {
  const draft = JSON.parse(sessionStorage.getItem(DRAFT_KEY));
  const isBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  if (draft?.url !== getDraftUrl() || !(draft.isLanguageSwitch || isBack)) return;
  sessionStorage.setItem(DRAFT_KEY, JSON.stringify({ ...draft, isLanguageSwitch: false }));
  const values = Map.groupBy(draft.entries, ([name]) => name);
  for (const input of selectAll("main form :is([type=radio], [type=checkbox]):not([name=acknowledged])")) {
    input.checked = values.get(input.name)?.some(([, value]) => value === input.value);
    if (input.checked) input.closest("details")?.setAttribute("open", "");
  }
  enableChosenFields();
  for (const field of selectAll("main form :is(input, select, textarea):enabled")) {
    if (["radio", "checkbox", "hidden", "file"].includes(field.type)) continue;
    field.value = values.get(field.name)?.shift()?.[1] ?? field.value;
  }
}

addEventListener("change", ({ target }) => {
  enableChosenFields();
  if (target.dataset.submitter) target.form.requestSubmit(getElement(target.dataset.submitter));
  // A column's option carries the cell's current text, which is the starting point of a correction.
  const cellText = target.selectedOptions?.[0].dataset.cellText;
  if (cellText !== undefined) target.closest(".fields").querySelector("[name=value]").value = cellText;
});
// A second click or key press must not post a change twice.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (document.body.ariaBusy) event.preventDefault();
  document.body.ariaBusy = "true";
  saveDraft(event.submitter?.name === "lang");
});
addEventListener("pageshow", () => {
  document.body.ariaBusy = null;
  restoreDraft();
  enableChosenFields();
});
