// What the pages share. Ids and titles come from users, so they reach a page as text nodes only.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// The JSON at `path`. Whatever goes wrong, the error's message says it in words.
export async function get(path, seconds = 12) {
  let response, body;
  try {
    // Not relative to the page's own address, which may hold a password that fetch refuses.
    const url = new URL(path, location.origin + location.pathname);
    response = await fetch(url, { signal: AbortSignal.timeout(1000 * seconds) });
    body = await response.json();
  } catch {
    if (!response) throw new Error("the service does not answer");
  }
  if (response.ok && body !== undefined) return body;
  throw new Error(refusal(response.status, body?.detail));
}

function refusal(status, detail) {
  if (status === 401) return "the token was not accepted; reload the page to enter it again";
  if (Array.isArray(detail)) {
    const [{ loc, msg }] = detail;
    return msg.includes(loc[1]) ? msg : `${loc[1]}: ${msg}`;
  }
  if (detail) return detail;
  return status === 500 ? "the service failed, and its log says why" : "something other than the service answered, such as a proxy";
}
