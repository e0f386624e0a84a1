// A storefront over the service's catalog. Its visitor is a guest, whose history stays in the page.

import { byId, element, get } from "./common.js";

const RETRY_MS = 2000;
const MAX_ITEMS = 10;
const products = new Map();
let viewed = [];
let cart = [];
let latestVisit = 0;

const opened = () => new URLSearchParams(location.hash.slice(1)).get("item");
const title = (item) => String(products.get(item)?.title ?? item);
const appended = (items, item) => [...items.filter((other) => other !== item), item].slice(-MAX_ITEMS);

function price(item) {
  const value = products.get(item)?.price;
  return typeof value === "number" ? value.toFixed(2) : String(value ?? "");
}

function picture(item) {
  const src = String(products.get(item)?.image);
  // The page makes no outside requests, so any other picture gives way to an initial.
  if (src.startsWith("data:image/")) return element("img", { className: "picture", src, alt: "" });
  return element("span", { className: "picture", ariaHidden: "true" }, [...title(item)][0] ?? "");
}

function card(item) {
  const href = `#${new URLSearchParams({ item })}`;
  return element("li", {}, element("a", { href }, picture(item), title(item), element("small", {}, price(item))));
}

// By row: its scenario and items, or nothing if the row is not on this page.
function rows(item) {
  return {
    "for-cart": cart.length && ["together", cart],
    similar: item && ["similar", [item]],
    together: item && !cart.includes(item) && ["together", [item]],
    next: viewed.length && ["next", viewed],
    trending: !item && ["trending", []],
    new: !item && ["new", []],
  };
}

async function fetchRow(scenario, items) {
  const query = new URLSearchParams([["scenario", scenario], ...items.map((item) => ["item", item])]);
  const list = await get(`recommendations?${query}&n=6&fields=title,price,image`);
  const { title, price, image } = list.fields;
  list.items.forEach((item, at) => products.set(item, { title: title[at], price: price[at], image: image[at] }));
  // Items at score 0 only fill a list, and nobody has bought them with these.
  const shown = list.items.filter((_, at) => scenario !== "together" || list.scores[at] > 0);
  return { request: `GET /recommendations?${query}`, items: shown };
}

function showRow(id, list) {
  byId(id).hidden = !list?.items?.length;
  byId(id).querySelector("code").textContent = list?.request ?? "";
  byId(id).querySelector("ul").replaceChildren(...(list?.items ?? []).map(card));
}

function showProduct(item) {
  byId("product").hidden = !item;
  if (!item) return;
  byId("picture").replaceChildren(picture(item));
  byId("title").textContent = title(item);
  byId("price").textContent = price(item);
  byId("add").textContent = cart.includes(item) ? "Remove from cart" : "Add to cart";
}

function showCart() {
  byId("cart").hidden = !cart.length;
  byId("cart").querySelector("ul").replaceChildren(...cart.map((item) => {
    const onclick = () => {
      toggleInCart(item);
      (byId("cart").querySelector("button") ?? document.querySelector("h1 a")).focus();
    };
    return element("li", {}, element("button", { onclick, ariaLabel: `Remove ${title(item)}` }, `${title(item)} ×`));
  }));
}

async function show() {
  const visit = ++latestVisit;
  showProduct(opened());
  showCart();
  const wanted = Object.entries(rows(opened()));
  const results = await Promise.allSettled(wanted.map(([, request]) => request && fetchRow(...request)));
  if (visit !== latestVisit) return;
  wanted.forEach(([id], at) => showRow(id, results[at].value));
  const failure = results.find((result) => result.reason)?.reason;
  const isWaiting = failure || (!opened() && byId("trending").hidden);
  byId("problem").textContent = isWaiting ? `Waiting for lists: ${failure?.message ?? "nobody has clicked yet"}` : "";
  if (isWaiting) setTimeout(() => visit === latestVisit && show(), RETRY_MS);
}

function toggleInCart(item) {
  cart = cart.includes(item) ? cart.filter((other) => other !== item) : appended(cart, item);
  show();
}

function navigate() {
  if (opened()) viewed = appended(viewed, opened());
  show();
  scrollTo(0, 0);
  if (opened()) byId("title").focus();
}

function goHome() {
  history.replaceState(null, "", "#");
  show();
}

byId("add").onclick = () => toggleInCart(opened());
byId("reset").onclick = () => {
  [viewed, cart] = [[], []];
  goHome();
};
addEventListener("hashchange", navigate);
// A reload starts a new visit, since a product's fields come only with a list.
goHome();
