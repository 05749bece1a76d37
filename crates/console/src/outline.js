// The tables and columns beside the editor.

import { request } from "./live.js";

const outline = document.getElementById("outline");
const KEY = "weir.outline";

// Whether each entry is open, for those that the user has opened or closed.
const states = () => JSON.parse(sessionStorage.getItem(KEY) ?? "{}");

export async function loadOutline() {
  const reply = await request("/outline");
  if (reply?.status !== 200) return;
  const [scrolled, known] = [outline.scrollTop, states()];
  outline.innerHTML = reply.text;
  for (const entry of outline.querySelectorAll("details")) entry.open = known[entry.dataset.key] ?? entry.open;
  outline.scrollTop = scrolled;
}

async function toggled({ target: entry }) {
  sessionStorage.setItem(KEY, JSON.stringify({ ...states(), [entry.dataset.key]: entry.open }));
  const reply = entry.open && "lazy" in entry.dataset && (await request(entry.dataset.key));
  if (reply?.status === 200) entry.querySelector("div").innerHTML = reply.text;
}

outline?.addEventListener("toggle", toggled, true);
