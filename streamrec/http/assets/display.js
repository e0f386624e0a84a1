// How the dashboard writes numbers, times, items and tables.

import { byId, element } from "./common.js";

const UNITS = [[86400, "days"], [3600, "h"], [60, "min"]];

export const count = (value) => (value == null ? "–" : Math.round(value).toLocaleString("en"));
export const decimal = (value, digits) => value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const date = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function duration(seconds) {
  const [size, unit] = UNITS.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

export const ago = (seconds) => (seconds < 1 ? "just now" : `${duration(seconds)} ago`);

// A value with smaller lines under it.
export const noted = (value, ...notes) => [value, ...notes.filter(Boolean).map((note) => element("small", {}, note))];

// An item as its title with its id beside it, or as its id alone.
export const titled = ({ item, title }) => (title ? [title, " ", element("code", {}, item)] : [item]);

export const itemsOf = (list) => list.items.map((item, at) => ({ item, title: String(list.fields.title[at] ?? "") }));

// Replace an element's content unless it is the same, so that a selection or the focus stays.
export function fill(id, ...children) {
  const [node, next] = [byId(id), element("div", {}, ...children)];
  if (next.innerHTML !== node.innerHTML) node.replaceChildren(...next.childNodes);
}

// Each cell is text, a node or a list of those. It is aligned as its column's heading is.
export function fillTable(id, rows, otherwise) {
  const headings = byId(id).closest("table").tHead.rows[0].cells;
  const cell = (content, column) => element("td", { className: headings[column].className }, ...[content].flat());
  const filled = rows.map((cells) => element("tr", {}, ...cells.map(cell)));
  fill(id, ...(rows.length ? filled : [element("tr", {}, element("td", { colSpan: headings.length }, otherwise))]));
}
