// Filters the static page. The URL fragment holds the filters, the search and the sort order, so a view can be linked.
const FILTERS = ["section", "incident", "owner", "verdict", "change", "rule"];
const getText = (element, selector) => element.querySelector(selector).textContent;
const getParameters = () => new URLSearchParams(location.hash.slice(1));

const requests = selectAll(".request").map((node, urgency) => ({
  ...node.dataset,
  node,
  urgency,
  count: 1,
  section: node.closest(".section").dataset.section,
  incident: node.closest(".incident")?.dataset.incident,
  key: getText(node, ".key"),
  owner: getText(node, ".owner"),
  amount: getText(node, ".amount").replaceAll(",", ""),
  searchText: [...selectAll("summary > *, td", node), node.closest(".incident")?.querySelector("h3")]
    .map((part) => part?.textContent).join(" ").normalize().toLowerCase(),
}));
// Each stands for `count` requests that have the same filter values and are not listed. A search cannot match them.
const unlistedGroups = JSON.parse(getElement("unlisted-groups").textContent);
const initialFigures = new Map(selectAll("[data-count], [data-total]").map((node) => [node, node.textContent]));
const countRequests = (members) => members.reduce((sum, { count }) => sum + count, 0);

const collator = new Intl.Collator(document.documentElement.lang, { numeric: true });
const COMPARATORS = new Map([
  ["urgency", () => 0],
  ["row", (a, b) => a.row - b.row],
  ["newest", (a, b) => b.time - a.time],
  ["owner", (a, b) => collator.compare(a.owner, b.owner)],
  ["key", (a, b) => collator.compare(a.key, b.key)],
]);
let currentOrder = "urgency";

function matchesFilter(request, name, value) {
  if (name === "owner") return request.owner === value && request.section !== "finished";
  return request[name]?.split(" ").includes(value);
}

function setParameter(name, value) {
  const parameters = getParameters();
  if (value === null) parameters.delete(name);
  else parameters.set(name, value);
  history[name === "q" ? "replaceState" : "pushState"](null, "", `#${parameters}`);
  applyFilters();
}

function sortRequests(order) {
  requests.sort((a, b) => COMPARATORS.get(order)(a, b) || a.urgency - b.urgency);
  // An incident takes the position of its first request.
  const entries = new Set(requests.map(({ node }) => node.closest(".incident") ?? node));
  for (const node of [...requests.map((request) => request.node), ...entries]) node.parentElement.append(node);
  currentOrder = order;
}

function showFigures(element, matches) {
  const amounts = matches.filter(({ amount }) => amount).map(({ amount }) => Number(amount));
  element.querySelector("[data-count]").textContent = formatNumber(countRequests(matches));
  const total = element.querySelector("[data-total]");
  if (total) total.textContent = amounts.length ? formatNumber(amounts.reduce((a, b) => a + b)) : "";
}

function showListedCount(element, members) {
  const [count, listed] = [countRequests(members), members.filter(({ node }) => node).length];
  element.textContent = fillTemplate(element.dataset.template, { count, listed });
  element.hidden = listed === count;
}

function describeFilter(name, value) {
  const element = selectAll(`[data-${name}]:not(.request), .line[data-filter=${name}]`)
    .find(({ dataset }) => (dataset.value ?? dataset[name]) === value);
  const template = getElement("filter-names").getAttribute(`data-name-${name}`);
  return fillTemplate(template, { value: element ? getText(element, ".name") : value });
}

function showStatus(parameters, matches, outsideCount) {
  const names = [...FILTERS, "q"].filter((name) => parameters.has(name));
  getElement("filter-names").textContent = names.map((name) => describeFilter(name, parameters.get(name))).join(" · ");
  for (const [id, count] of [["match-count", countRequests(matches)], ["outside", outsideCount]]) {
    getElement(id).textContent = fillTemplate(getElement(id).dataset.template, { count });
  }
  showListedCount(getElement("listed-count"), matches);
  getElement("outside").hidden = !outsideCount;
  getElement("outside").href = `#${new URLSearchParams({ q: parameters.get("q") ?? "" })}`;
}

function applyFilters() {
  const parameters = getParameters();
  const names = FILTERS.filter((name) => parameters.has(name));
  const query = parameters.get("q") ?? "";
  const terms = query.normalize().toLowerCase().split(/\s+/).filter(Boolean);
  const order = COMPARATORS.has(parameters.get("sort")) ? parameters.get("sort") : "urgency";
  const isFiltered = names.length + terms.length > 0;
  if (order !== currentOrder) sortRequests(order);

  const found = terms.length
    ? requests.filter((request) => terms.every((term) => request.searchText.includes(term)))
    : [...requests, ...unlistedGroups];
  const selectRequests = (ignoredName) =>
    found.filter((request) => names.every((name) => name === ignoredName || matchesFilter(request, name, parameters.get(name))));
  const matches = selectRequests();
  const matchSet = new Set(matches);
  for (const request of requests) request.node.hidden = !matchSet.has(request);

  for (const name of ["section", "incident"]) {
    const groups = Map.groupBy(matches, (request) => request[name]);
    for (const element of selectAll(`[data-${name}]`)) {
      const members = groups.get(element.dataset[name]) ?? [];
      showFigures(element.querySelector("h2, h3"), members);
      element.hidden = !members.length;
      const listedCount = element.querySelector(".listed-count");
      if (listedCount) showListedCount(listedCount, isFiltered ? members : []);
      if (element.tagName === "DETAILS") element.open = isFiltered;
    }
  }
  const candidates = new Map(FILTERS.map((name) => [name, selectRequests(name)]));
  for (const link of selectAll("[data-filter]:not(.expand)")) {
    const { filter, value } = link.dataset;
    const members = candidates.get(filter).filter((request) => matchesFilter(request, filter, value));
    showFigures(link, members);
    link.classList.toggle("zero", isFiltered ? !members.length : initialFigures.get(link.querySelector("[data-count]")) === "0");
    link.ariaCurrent = parameters.get(filter) === value ? "true" : null;
  }
  if (!isFiltered) initialFigures.forEach((text, node) => (node.textContent = text));

  document.body.classList.toggle("collapsed", !isFiltered);
  document.body.classList.toggle("filtered", isFiltered);
  if (getElement("search").value !== query) getElement("search").value = query;
  getElement("sort").value = order;
  getElement("status").hidden = !isFiltered;
  showStatus(parameters, matches, terms.length ? found.length - matches.length : 0);
}

function copyMatchingKeys() {
  const keys = requests.filter(({ node }) => !node.hidden && node.closest(".section").open !== false).map(({ key }) => key);
  return copyKeys(keys.filter(Boolean), getElement("unlisted")?.textContent);
}

if (requests.length) {
  // Without JavaScript a tile jumps to its section. With it, the tile filters in place.
  for (const section of selectAll(".section")) section.removeAttribute("id");
  for (const link of selectAll("[data-filter]")) {
    const { filter, value } = link.dataset;
    link.href = `#${new URLSearchParams({ [filter]: value })}`;
    link.onclick = (event) => {
      event.preventDefault();
      setParameter(filter, link.ariaCurrent ? null : value);
      getElement("status").scrollIntoView({ block: "nearest" });
    };
  }
  getElement("search").oninput = (event) => setParameter("q", event.target.value || null);
  getElement("sort").onchange = (event) => setParameter("sort", event.target.value);
  getElement("copy-keys").onclick = copyMatchingKeys;
  addEventListener("hashchange", applyFilters);
  bindShortcuts(() => (location.hash = ""));
  applyFilters();
}
