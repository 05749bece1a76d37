// Keeps a page up to date by fetching it again, and taking its elements that are marked `data-part`.

const POLL_MILLIS = 400;

// A part that was replaced between the press of a button and its release would lose the click.
let isPressing = false;
addEventListener("pointerdown", () => (isPressing = true));
for (const end of ["pointerup", "pointercancel", "blur"]) addEventListener(end, () => (isPressing = false));

export const pause = (millis) => new Promise((done) => setTimeout(done, millis));

// The reply to a request, or null if the server gives none.
export async function request(path, options) {
  // Resolved against the origin, since a request may not carry the password that the page's address can.
  const target = new URL(path, location.origin);
  const reply = await fetch(location.origin + target.pathname + target.search, options).catch(() => null);
  const text = await reply?.text().catch(() => undefined);
  document.getElementById("offline").hidden = text !== undefined;
  return text === undefined ? null : { text, status: reply.status };
}

// Returns false if `html` is no page like this one.
export function takeParts(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  const pairs = [...document.querySelectorAll("[data-part]")].map((old) => [old, page.getElementById(old.id)]);
  if (pairs.some(([, fresh]) => !fresh)) return false;
  for (const [old, fresh] of pairs.filter(([old, fresh]) => !old.isEqualNode(fresh))) {
    const focused = old.contains(document.activeElement) && document.activeElement.id;
    const scrolled = old.querySelector("[data-scroll]")?.scrollTop;
    old.replaceWith(fresh);
    fresh.querySelector("[data-scroll]")?.scrollTo(0, scrolled ?? 0);
    if (focused) document.getElementById(focused)?.focus();
  }
  return true;
}

// Fetches the page at `path()` for as long as a part says that it is live, and calls `changed` each time.
export async function follow(path, changed = () => {}) {
  while (document.querySelector("[data-live]")) {
    await pause(POLL_MILLIS);
    const reply = await request(path());
    if (reply && !isPressing && takeParts(reply.text)) changed();
  }
}
