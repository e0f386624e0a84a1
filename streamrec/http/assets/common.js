// What the pages share. Ids and titles come from users, so they reach a page as text nodes only.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export async function get(path) {
  // Not relative to the page's own address, which may hold a password that fetch refuses.
  const response = await fetch(new URL(path, location.origin + location.pathname));
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(detail?.[0]?.msg ?? detail ?? `the service answered ${response.status}`);
}
