"use strict";
// The selected requests. The selection outlasts a search, a filter and a page change, and ends with a recording.
const SELECTION_KEY = `selection ${location.pathname}`;
// Subject -> { token, size }. The token is the one that was displayed, so the server rejects a change after that.
const selection = new Map(JSON.parse(sessionStorage.getItem(SELECTION_KEY)));
const getCheckboxes = (root = document) => selectAll(".select input", root);
const getGroupCheckbox = (checkbox) => checkbox.closest(".rows")?.parentElement.querySelector("[data-size]");

function showSelection() {
  for (const checkbox of getCheckboxes()) {
    checkbox.checked = [checkbox, getGroupCheckbox(checkbox)].some((each) => selection.has(each?.dataset.subject));
  }
  const form = getElement("selection");
  for (const input of selectAll("[name=selected]", form)) input.remove();
  let count = 0;
  for (const { token, size } of selection.values()) {
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "selected", value: token }));
    count += size;
  }
  const label = getElement("selection-bar").firstElementChild;
  label.textContent = fillTemplate(label.dataset.template, { count });
  getElement("selection-bar").hidden = !count;
  sessionStorage.setItem(SELECTION_KEY, JSON.stringify([...selection]));
}

function setSelected({ dataset, value }, isSelected) {
  if (isSelected) selection.set(dataset.subject, { token: value, size: Number(dataset.size ?? 1) });
  else selection.delete(dataset.subject);
}

function onSelect({ target }) {
  if (!target.matches(".select input")) return;
  const group = getGroupCheckbox(target);
  if (target.dataset.size) {
    for (const member of getCheckboxes(target.closest(".incident"))) setSelected(member, false);
  } else if (selection.delete(group?.dataset.subject)) {
    for (const member of getCheckboxes(target.closest(".rows"))) setSelected(member, true);
  }
  setSelected(target, target.checked);
  showSelection();
}

function clearSelection() {
  selection.clear();
  showSelection();
}

if (getElement("selection")) {
  addEventListener("change", onSelect);
  addEventListener("pageshow", showSelection);
  addEventListener("click", ({ target }) => target.id === "clear-selection" && clearSelection());
  const url = new URL(location);
  if (url.searchParams.has("changed")) {
    clearSelection();
    url.searchParams.delete("changed");
    history.replaceState(null, "", url);
  }
}
