"use strict";
// The server renders every view. This script swaps them in and follows the ledger.
const POLL_INTERVAL_MS = 1000;
const LIVE_REGIONS = ["overview", "results", "facets", "appendix"];
// Subject -> the token that was displayed when it was opened or copied. A refresh keeps that token, so the server
// rejects a recording if the request has changed since.
const pinnedTokens = new Map();
let latestLoad = 0;

const getControls = (root = document) => selectAll("[data-subject]", root);
const getSubject = (details) => details.closest(".request")?.querySelector("[data-subject]")?.dataset.subject ?? details.id;
const getRevision = () => document.querySelector("[data-revision]").dataset.revision;

function pinTokens(root) {
  for (const control of getControls(root)) pinnedTokens.set(control.dataset.subject, control.value);
}

// With `isRefresh`, the view is the same one after a change to the ledger, and the user's state in it is kept.
async function loadView(isRefresh) {
  const load = ++latestLoad;
  const response = await fetch(location.href);
  const view = new DOMParser().parseFromString(await response.text(), "text/html");
  if (load !== latestLoad) return;
  if (!view.getElementById("selection") || !getElement("selection")) return location.reload();

  const opened = new Set(selectAll(".columns details[open]").map(getSubject));
  const focused = document.activeElement.closest(".request")?.querySelector("[data-subject]")?.dataset.subject;
  for (const id of LIVE_REGIONS) getElement(id).replaceWith(view.getElementById(id));
  for (const control of getControls()) {
    const { subject } = control.dataset;
    control.value = pinnedTokens.get(subject) ?? control.value;
    if (subject === focused) control.closest(".request").querySelector("summary").focus({ preventScroll: true });
  }
  if (isRefresh) for (const details of selectAll(".columns details")) details.open = opened.has(getSubject(details));
  showSelection();
}

function setParameter(name, value) {
  const url = new URL(location);
  for (const obsolete of ["page", name]) url.searchParams.delete(obsolete);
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

async function loadTimeline({ target }) {
  const key = target.open && target.closest(".request")?.querySelector(".record")?.dataset.key;
  if (!key || target.querySelector(".log")) return;
  const response = await fetch(`timeline?${new URLSearchParams({ key })}`);
  if (response.ok) target.querySelector(".history").insertAdjacentHTML("beforeend", await response.text());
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
  addEventListener("click", ({ target }) => {
    if (target.closest(".request summary")) pinTokens(target.closest(".incident") ?? target.closest(".request"));
  });
  addEventListener("toggle", (event) => loadTimeline(event).catch(() => {}), true);
  bindShortcuts(() => location.search && location.assign("./"));
}
