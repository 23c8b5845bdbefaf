"use strict";
// Shared by the review page and the review app: the clipboard and keyboard shortcuts.
const selectAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const getElement = (id) => document.getElementById(id);
const formatNumber = (value) => value.toLocaleString("en", { maximumFractionDigits: 6 });
const fillTemplate = (template, values) =>
  template.replace(/\{(\w+)\}/g, (_, name) => (typeof values[name] === "number" ? formatNumber(values[name]) : values[name]));
let toastTimer;

// `caveat` states what `text` omits. Without the clipboard API, `text` is shown selected in a dialog.
async function copyText(text, confirmation = getElement("toast").dataset.copied, caveat = "") {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    const dialog = getElement("clipboard");
    getElement("clipboard-caveat").textContent = caveat;
    dialog.querySelector("textarea").value = text;
    dialog.showModal();
    dialog.querySelector("textarea").select();
    return;
  }
  getElement("toast").textContent = `${confirmation} ${caveat}`.trim();
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (getElement("toast").textContent = ""), caveat ? 12000 : 3000);
}

function copyKeys(keys, caveat) {
  const confirmation = fillTemplate(getElement("copy-keys").dataset.copied, { count: keys.length });
  return copyText(keys.join("\n"), confirmation, caveat);
}

function bindShortcuts(clearFilters) {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || getElement("clipboard").open) return;
    if (event.key === "Escape") {
      clearFilters();
      event.target.blur();
    } else if (event.target.matches("input:not([type=checkbox]), select")) {
      return;
    } else if (event.key === "/") {
      event.preventDefault();
      getElement("search").focus();
    } else if (event.code === "KeyJ" || event.code === "KeyK") {
      // `code` is the physical key, so this also works with a Hangul input method.
      const summaries = selectAll(".request summary").filter((summary) => summary.checkVisibility());
      summaries[summaries.indexOf(document.activeElement) + (event.code === "KeyJ" ? 1 : -1)]?.focus();
    }
  });
}

document.body.classList.add("js");
for (const button of selectAll("[data-copy-from]")) {
  button.onclick = () => copyText(getElement(button.dataset.copyFrom).textContent);
}
