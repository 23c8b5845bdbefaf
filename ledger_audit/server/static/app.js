"use strict";
// The server renders every view. This script swaps them in, follows the ledger and tracks the selection.
const POLL_INTERVAL_MS = 1000;
const LIVE_REGIONS = ["overview", "results", "facets", "appendix"];
// Subject -> the token that was displayed when it was opened, selected or copied. A refresh keeps that token, so the
// server rejects the change if another attempt has followed.
const pinnedTokens = new Map();
let latestLoad = 0;

const getControls = (root = document) => selectAll("[data-subject]", root);
const getSubject = (details) => details.closest(".request")?.querySelector("[data-subject]")?.dataset.subject ?? details.id;
const getRevision = () => document.querySelector("[data-revision]").dataset.revision;

function pinTokens(root) {
  for (const control of getControls(root)) pinnedTokens.set(control.dataset.subject, control.value);
}

function showSelection() {
  let count = 0;
  for (const checkbox of selectAll("[name=selected]")) {
    const group = checkbox.closest(".rows")?.parentElement.querySelector("[data-size]");
    if (group?.checked) checkbox.checked = true;
    else if (checkbox.checked) count += Number(checkbox.dataset.size ?? 1);
  }
  const label = getElement("selection-bar").firstElementChild;
  label.textContent = label.dataset.template.replace("{count}", formatNumber(count));
  getElement("selection-bar").hidden = !count;
}

function onSelect({ target }) {
  if (target.name !== "selected") return;
  const incident = target.closest(".incident");
  if (target.dataset.size) {
    for (const member of selectAll(".rows [name=selected]", incident)) member.checked = target.checked;
  } else if (incident) {
    incident.querySelector("[data-size]").checked = false;
  }
  pinTokens(incident ?? target.closest(".request"));
  showSelection();
}

// With `isRefresh`, the view is the same one after a change to the ledger, and the user's state in it is kept.
async function loadView(isRefresh) {
  const load = ++latestLoad;
  const response = await fetch(location.href);
  const view = new DOMParser().parseFromString(await response.text(), "text/html");
  if (load !== latestLoad) return;
  if (!view.getElementById("selection") || !getElement("selection")) return location.reload();

  const checked = new Set(selectAll("[name=selected]:checked").map((checkbox) => checkbox.dataset.subject));
  const opened = new Set(selectAll("#results details[open]").map(getSubject));
  const focused = document.activeElement.closest(".request")?.querySelector("[data-subject]")?.dataset.subject;
  for (const id of LIVE_REGIONS) getElement(id).replaceWith(view.getElementById(id));
  if (!isRefresh) pinnedTokens.delete("matches");
  for (const control of getControls()) {
    const { subject } = control.dataset;
    // The token of an incident covers the requests that match the filters, so it is valid for one view only.
    if (!isRefresh && subject.startsWith("incident")) pinnedTokens.delete(subject);
    control.value = pinnedTokens.get(subject) ?? control.value;
    if (isRefresh && control.name === "selected") control.checked = checked.has(subject);
    if (subject === focused) control.closest(".request").querySelector("summary").focus({ preventScroll: true });
  }
  if (isRefresh) for (const details of selectAll("#results details")) details.open = opened.has(getSubject(details));
  showSelection();
}

function setParameter(name, value) {
  const url = new URL(location);
  for (const obsolete of ["page", "changed", name]) url.searchParams.delete(obsolete);
  if (value) url.searchParams.set(name, value);
  history.replaceState(null, "", url);
  loadView(false).catch(() => {}); // The next poll reports a stopped server.
}

async function followLedger() {
  try {
    const { revision, scope } = await (await fetch("revision")).json();
    if (revision !== getRevision()) await loadView(true);
    const label = getElement("scope");
    if (label && scope) label.textContent = scope;
    document.body.classList.remove("offline");
  } catch {
    document.body.classList.add("offline");
  }
  if (getElement("offline")) getElement("offline").hidden = !document.body.classList.contains("offline");
  setTimeout(followLedger, POLL_INTERVAL_MS);
}

// Hidden fields are disabled, so that only those of the chosen operation are submitted.
function enableChosenFields() {
  for (const fields of selectAll(".option .fields")) fields.disabled = !fields.parentElement.querySelector("[type=radio]").checked;
}

if (document.querySelector("[data-revision]")) setTimeout(followLedger, POLL_INTERVAL_MS);
if (getElement("search")) {
  let searchTimer;
  getElement("search").oninput = ({ target }) => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(() => setParameter("q", target.value.trim()), 80);
  };
  getElement("sort").value = new URL(location).searchParams.get("sort") ?? "urgency";
  getElement("sort").onchange = ({ target }) => setParameter("sort", target.value);
  getElement("copy-keys").onclick = async () => {
    pinTokens();
    copyKeys(await (await fetch(`keys${location.search}`)).json());
  };
  addEventListener("change", onSelect);
  addEventListener("pageshow", showSelection);
  addEventListener("click", ({ target }) => {
    if (target.closest(".request summary")) pinTokens(target.closest(".incident") ?? target.closest(".request"));
    if (target.id !== "clear-selection") return;
    for (const checkbox of selectAll("[name=selected]")) checkbox.checked = false;
    showSelection();
  });
  bindShortcuts(() => location.search && location.assign("./"));
}
addEventListener("change", ({ target }) => {
  enableChosenFields();
  if (target.dataset.submitter) target.form.requestSubmit(getElement(target.dataset.submitter));
});
addEventListener("pageshow", enableChosenFields);
// A second click or key press must not post a change twice.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (document.body.ariaBusy) event.preventDefault();
  document.body.ariaBusy = "true";
});
addEventListener("pageshow", () => (document.body.ariaBusy = null));
