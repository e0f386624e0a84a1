import { byId, element, get } from "./common.js";

const REFRESH_MS = 2000;
const REASONS = { item: "follows", similar: "like", together: "ordered with", trend: "trending", catalog: "in the catalog" };
const count = (value) => (value == null ? "–" : Math.round(value).toLocaleString("en"));
const rate = (value) => (value == null ? "–" : value.toFixed(3));
const form = byId("try");
// By name: the parameter that the scenario needs, or null.
let scenarios = {};

function fillTable(id, rows, textColumns, otherwise) {
  const cell = (text, column) => element("td", { className: column < textColumns ? "" : "number" }, text);
  const row = (cells) => element("tr", {}, ...cells.map(cell));
  byId(id).replaceChildren(...(rows.length ? rows : [[otherwise]]).map(row));
}

const label = (list, rank) => String(list.fields.title[rank] ?? list.items[rank]);

function explanation({ because, item, boost }) {
  const cause = `${REASONS[because] ?? because} ${item ?? ""}`.trim();
  return boost == null ? cause : `${cause}, boosted ×${boost}`;
}

async function recommend() {
  const { scenario, kind, id, filter } = form.elements;
  const given = [["scenario", scenario.value], [kind.value, id.value], ["filter", filter.value]];
  byId("unknown").textContent = "";
  try {
    const query = new URLSearchParams(given.filter(([, value]) => value));
    const list = await get(`recommendations?${query}&n=10&fields=title&explain=true`);
    const rows = list.scores.map((score, at) => [label(list, at), explanation(list.explanations[at]), rate(score)]);
    fillTable("answer", rows, 2, "Nothing to recommend yet");
    byId("unknown").textContent = list.unknown.length ? `Not known: ${list.unknown.join(", ")}` : "";
  } catch (error) {
    fillTable("answer", [], 2, `No list: ${error.message}`);
  }
}

// The scenario stays if it is asked with items.
function recommendFor(item) {
  const { scenario, kind, id } = form.elements;
  if (scenarios[scenario.value] !== "item") scenario.value = "next";
  [kind.value, id.value] = ["item", item];
  recommend();
}

function showScenarios(given) {
  if (Object.keys(scenarios).length) return;
  scenarios = given;
  form.elements.scenario.append(...Object.keys(given).filter((name) => name !== "next").map((name) => new Option(name, name)));
}

function show(status) {
  byId("state").textContent = status.trending ? "ready" : "catching up";
  showScenarios(status.scenarios);
  for (const name of ["events_per_second", "lag", "users", "items"]) byId(name).textContent = count(status[name]);
  for (const name of ["served", "fresh"]) byId(name).textContent = rate(status.models[0]?.[name]);
  fillTable("models", status.models.map((one) => [one.model, rate(one.served), rate(one.fresh), count(one.edges)]), 1, "None yet");
  fillTable("types", status.types.map(([type, meaning, total]) => [type, meaning, count(total)]), 2, "None yet");
  fillTable("reasons", status.reasons.map(([reason, total]) => [reason, count(total)]), 1, "None");
  byId("trending").replaceChildren(...(status.trending?.items ?? []).map((item, at) => {
    return element("li", {}, element("button", { onclick: () => recommendFor(item) }, label(status.trending, at)));
  }));
  for (const image of document.querySelectorAll("[data-chart]")) {
    image.src = `dashboard/${image.dataset.chart}.svg?${Date.now()}`;
  }
}

async function refresh() {
  try {
    if (!document.hidden) show(await get("dashboard/status"));
  } catch {
    byId("state").textContent = "not reachable";
  }
  byId("state").dataset.state = byId("state").textContent;
  setTimeout(refresh, REFRESH_MS);
}

form.onsubmit = (event) => {
  event.preventDefault();
  recommend();
};
form.elements.scenario.onchange = ({ target }) => {
  form.elements.kind.value = scenarios[target.value] ?? form.elements.kind.value;
};
fillTable("answer", [], 2, "Enter an id, or click a trending item");
refresh();
