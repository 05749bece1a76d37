// The editor: its line numbers, its draft, and runs that leave the page in place.

import { follow, pause, request, takeParts } from "./live.js";
import { loadOutline } from "./outline.js";

// What a tab keeps: its text, the text that an opened statement took the place of, and its last run.
const [DRAFT, EARLIER, RUN] = ["weir.draft", "weir.earlier", "weir.run"];
// The same text again within this time is the second half of a double click.
const DOUBLE_MILLIS = 500;
// A browser lets only a request below 64 KiB outlive its page.
const KEEPALIVE_BYTES = 60_000;

const element = (id) => document.getElementById(id);
const box = document.querySelector("textarea");
const isRunning = () => "live" in element("output").dataset;
const runPath = () => `/runs/${element("output").dataset.run}`;

// The request that starts a run, until it is answered.
let starting = null;
let last = { sql: null, at: 0 };
let errorLine = null;

export async function startEditor() {
  restoreDraft();
  box.addEventListener("input", () => {
    errorLine = null;
    edited();
  });
  box.addEventListener("scroll", () => (element("gutter").scrollTop = box.scrollTop));
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (!event.repeat) element("editor").requestSubmit();
  });
  element("editor").addEventListener("submit", run);
  element("cancelling").addEventListener("submit", cancel);
  document.addEventListener("click", clicked);
  element("earlier").addEventListener("click", () => replaceText(sessionStorage.getItem(EARLIER)));
  // The server shows the browser's last run, which may be another tab's.
  const own = sessionStorage.getItem(RUN);
  if (location.pathname === "/" && own && element("output").dataset.run && own !== element("output").dataset.run) {
    const reply = await request(`/runs/${own}`);
    if (reply?.status === 200 && !last.at) takeParts(reply.text);
  }
  // A page that was loaded again just after Run may have overtaken its own request.
  for (let tries = 0; element("unknown") && tries < 3; tries++) {
    await pause(400);
    if (!starting && element("unknown")) takeParts((await request(location.pathname))?.text ?? "");
  }
  await watch();
}

function restoreDraft() {
  const [given, draft] = [box.value, sessionStorage.getItem(DRAFT)];
  if (draft) box.value = draft;
  if ("opened" in box.dataset) {
    box.value = draft ?? "";
    replaceText(given);
    history.replaceState(null, "", "/");
  }
  element("earlier").hidden = !sessionStorage.getItem(EARLIER);
  edited();
}

function replaceText(text) {
  if (text !== box.value) sessionStorage.setItem(EARLIER, box.value);
  box.select();
  insert(text);
}

function insert(text) {
  box.focus();
  if (!document.execCommand("insertText", false, text)) box.setRangeText(text, box.selectionStart, box.selectionEnd, "end");
}

function edited() {
  try {
    sessionStorage.setItem(DRAFT, box.value);
  } catch {
    // The text is too long to keep, and an older one must not come back in its place.
    sessionStorage.removeItem(DRAFT);
  }
  numberLines();
}

function numberLines() {
  const numbers = box.value.split("\n").map((_, at) => `${at + 1}\n`);
  const mark = document.createElement("mark");
  const at = errorLine ? errorLine - 1 : numbers.length;
  mark.textContent = numbers[at] ?? "";
  element("gutter").replaceChildren(numbers.slice(0, at).join(""), ...(numbers[at] ? [mark] : []), numbers.slice(at + 1).join(""));
  element("gutter").scrollTop = box.scrollTop;
}

function scrollTo(line) {
  box.scrollTop = (line - 3) * parseFloat(getComputedStyle(box).lineHeight);
}

function clicked(event) {
  // The second click of a double click, however long its run took.
  if (event.detail > 1 && event.target.form === element("editor")) event.preventDefault();
  const { goTo, insert: name } = event.target.dataset;
  if (name) insert(name);
  if (goTo) {
    const lines = box.value.split("\n");
    const start = lines.slice(0, goTo - 1).reduce((length, line) => length + line.length + 1, 0);
    box.focus();
    box.setSelectionRange(start, start + (lines[goTo - 1] ?? "").length);
    scrollTo(goTo);
  }
}

async function run(event) {
  event.preventDefault();
  const [sql, repeat] = [box.value, event.submitter?.name === "repeat" && event.submitter.value];
  if (starting || isRunning() || (!repeat && sql === last.sql && Date.now() - last.at < DOUBLE_MILLIS)) return;
  last = { sql, at: Date.now() };
  edited();
  const id = Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
  const body = new URLSearchParams({ sql, run: id, context: event.target.elements.context.value, ...(repeat && { repeat }) });
  remember(id);
  // Without an answer, the run may have started all the same. Following it tells.
  Object.assign(element("output").dataset, { run: id, live: "" });
  element("output").replaceChildren();
  showState();
  starting = request("/", { method: "POST", body, keepalive: body.toString().length < KEEPALIVE_BYTES });
  const reply = await starting;
  starting = null;
  if (reply && !takeParts(reply.text)) refused(reply);
  if (element("output").dataset.run) remember(element("output").dataset.run);
  await watch();
}

function remember(run) {
  history.replaceState(null, "", `/runs/${run}`);
  sessionStorage.setItem(RUN, run);
}

function refused({ status, text }) {
  const message = Object.assign(document.createElement("p"), { className: "error" });
  message.textContent = status === 413 ? "The script is too long for the console; `weir sql -f` runs it." : text;
  delete element("output").dataset.live;
  element("output").replaceChildren(message);
}

async function cancel(event) {
  event.preventDefault();
  await starting;
  await request(`${runPath()}/cancel`, { method: "POST" });
}

async function watch() {
  showState();
  await follow(runPath, showState);
  await loadOutline();
}

function showState() {
  if (!isRunning() && document.activeElement === element("cancel")) box.focus();
  element("cancel").hidden = !isRunning();
  element("run").setAttribute("aria-disabled", isRunning());
  const list = document.querySelector(".steps");
  const current = list?.querySelector(".running, .failed, .cancelled, .shown")?.closest("tr");
  if (current) list.scrollTop = current.offsetTop + current.offsetHeight - list.clientHeight;
  // Lines that were typed since the run began may have moved the one that its error is about.
  errorLine = last.sql === null || last.sql === box.value ? document.querySelector("[data-line]")?.dataset.line : null;
  if (errorLine) scrollTo(errorLine);
  numberLines();
}
