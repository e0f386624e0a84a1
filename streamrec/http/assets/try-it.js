// The dashboard's "Try it": any scenario's list, for a user or for items found by their titles.

import { byId, element, get } from "./common.js";
import { date, decimal, fill, fillTable, itemsOf, plural, titled } from "./display.js";

const TYPING_MS = 250;
const REASONS = { item: "follows", similar: "like", together: "ordered with", trend: "trending", catalog: "in the catalog" };
const [scenario, user, item, filter] = ["scenario", "user", "item", "filter"].map((name) => byId("try").elements.namedItem(name));
// By name: the parameter that the scenario needs, or null.
let scenarios = {};
// Replies may overtake each other, and only the latest request's is shown.
let latestList = 0;
let latestSearch = 0;

export function showScenarios(given) {
  const names = Object.keys(given);
  if (!names.length || String(names) === String(Object.keys(scenarios))) return;
  const chosen = names.includes(scenario.value) ? scenario.value : "next";
  scenarios = given;
  scenario.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
}

// List entries that each ask for their item's list.
export function itemButtons(items) {
  return items.map((one) => element("li", {}, element("button", { type: "button", onclick: () => recommendFor(one.item) }, ...titled(one))));
}

function recommendFor(id) {
  // The scenario stays if it is asked with items.
  if (scenarios[scenario.value] !== "item") scenario.value = "next";
  [user.value, item.value, byId("search").value] = ["", id, ""];
  search();
  byId("recommend").focus();
  recommend();
}

function explanation({ because, item: source, boost }, titles) {
  const cause = [REASONS[because] ?? because, titles.get(source) || source].filter(Boolean).join(" ");
  return boost == null ? cause : `${cause}, boosted ×${boost}`;
}

// The list, the user's history, and the titles of the given items and of those in explanations.
async function ask() {
  const given = [scenario, user, item, filter].filter(({ value }) => value).map(({ name, value }) => [name, value]);
  const asked = { user: user.value, items: [...new Set([item.value, ...item.value.split(",")])].filter(Boolean) };
  const list = await get(`recommendations?${new URLSearchParams(given)}&n=10&fields=title&explain=true`);
  const named = [...asked.items.slice(0, 20), ...list.explanations.map((one) => one.item).filter(Boolean)];
  const [known, history] = await Promise.all([
    named.length ? get(`dashboard/titles?${new URLSearchParams(named.map((id) => ["item", id]))}`) : [],
    asked.user ? get(`dashboard/history?${new URLSearchParams({ user: asked.user })}`) : null,
  ]);
  return { asked, list, history, titles: new Map(known.map((one) => [one.item, one.title])) };
}

function showList({ asked, list, history, titles }) {
  const rows = itemsOf(list).map((one, at) => [titled(one), explanation(list.explanations[at], titles), decimal(list.scores[at], 3)]);
  fillTable("answer", rows, list.model === "none" ? "This arm of the experiment gets no lists" : "Nothing to recommend");
  const given = asked.items.filter((id) => titles.has(id)).flatMap((id) => [" for ", ...titled({ item: id, title: titles.get(id) })]);
  fill("source", `By ${list.model}`, list.arm ? `, in the arm ${list.arm}` : "", ...given, ".");
  fill("problem", list.unknown.length ? `Not known: ${list.unknown.join(", ")}. The list does without.` : "");
  showHistory(history);
}

function showHistory(history) {
  byId("past").hidden = !history;
  if (!history) return;
  const { latest, length, time } = history;
  fill("past-note", length ? `${plural(length, "item")}, the latest first. Last seen ${date(time)}.` : "It is empty.");
  fill("history", ...itemButtons(latest));
}

async function recommend() {
  const request = ++latestList;
  try {
    const answer = await ask();
    if (request === latestList) showList(answer);
  } catch (error) {
    if (request !== latestList) return;
    fill("problem", `No list: ${error.message}`);
    fill("source");
    fillTable("answer", [], "");
    showHistory(null);
  }
}

async function search() {
  const [request, text] = [++latestSearch, byId("search").value.trim()];
  fill("search-note", text && "Searching…");
  if (!text) return fill("found");
  await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
  if (request !== latestSearch) return;
  let [found, note] = [[], "No title has these words."];
  try {
    found = await get(`dashboard/search?${new URLSearchParams({ text })}`);
  } catch (error) {
    note = `Cannot search: ${error.message}`;
  }
  if (request !== latestSearch) return;
  fill("found", ...itemButtons(found));
  fill("search-note", found.length ? "The closest titles:" : note);
}

byId("try").onsubmit = (event) => {
  event.preventDefault();
  recommend();
};
byId("search").oninput = search;
byId("search").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  byId("found").querySelector("button")?.focus();
};
fillTable("answer", [], "Give a user or an item, or choose a trending one");
