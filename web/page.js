// All that a program wrote reaches the page by way of fill(), and so only ever as text.

const POLL_MS = 1000;
// So that a click which was meant for one call cannot land on another that took its place.
const SETTLE_MS = 600;
const INVISIBLE = /(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;
// A string, or one of the other tokens of JSON.
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]:,]|[^\s"{}[\]:,]+/g;

const find = (selector, within = document) => within.querySelector(selector);

// Text

/** Spells out what would be unseen, or would reorder its neighbours, with the escapes of JSON. */
function inert(text) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return String(text).replace(INVISIBLE, (character) => character.split("").map(escape).join(""));
}

/** Each approval's arguments, indented. They are cut out of the text, since parsing would round
 * their numbers, and a reviewer must see and send back the very ones that will run. */
function argumentsIn(text) {
  const found = [];
  let depth = 0, isWithin = false, previous = "", key = "";
  for (const [token] of text.matchAll(JSON_TOKEN)) {
    const opens = token === "{" || token === "[", closes = token === "}" || token === "]";
    depth -= closes;
    if (token === ":") key = previous;
    if (depth === 3 && opens && key === '"args"') isWithin = found.push("");
    if (isWithin) {
      const follows = previous === "{" || previous === "[";
      const breaks = previous === "," || follows !== closes;
      found[found.length - 1] += (breaks ? "\n" + "  ".repeat(depth - 3) : "") + token;
      if (token === ":") found[found.length - 1] += " ";
      isWithin = !(closes && depth === 3);
    }
    depth += opens;
    previous = token;
  }
  return found;
}

const size = (bytes) =>
  bytes < 2 ** 30 ? `${Math.round(bytes / 2 ** 20)} MiB` : `${+(bytes / 2 ** 30).toFixed(1)} GiB`;
const duration = (ms) =>
  ms < 1e3 ? `${ms} ms` : ms < 1e5 ? `${(ms / 1e3).toFixed(1)} s` : `${Math.round(ms / 6e4)} min`;
const counted = (count, one, many) => `${count} ${count === 1 ? one : many}`;
const labelled = ({ labels }) => Object.entries(labels).map((pair) => pair.join("=")).join(" · ");

// Drawing

function fill(element, texts) {
  for (const [name, value] of Object.entries(texts)) {
    const slot = find(`[data-text="${name}"]`, element), text = inert(value);
    if (slot.textContent !== text) slot.textContent = text;
    if (name === "status") slot.dataset.is = value;
  }
}

/** Brings a list up to date. An item keeps its element, and so any edit, focus or selection. */
function reconcile(list, items, template, update, wire = () => {}) {
  const ids = new Set(items.map((item) => item.id));
  const kept = new Map();
  for (const element of [...list.children]) {
    if (ids.has(element.dataset.id)) kept.set(element.dataset.id, element);
    else element.remove();
  }
  items.forEach((item, index) => {
    let element = kept.get(item.id);
    if (!element) {
      element = find(template).content.firstElementChild.cloneNode(true);
      element.dataset.id = item.id;
      wire(element, item);
    }
    if (list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null);
    update(element, item);
  });
}

// The server

async function ask(method, path, body) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { method, headers, body });
  const text = await response.text();
  if (response.ok) return text;
  throw Object.assign(new Error(JSON.parse(text).error), { status: response.status });
}

const get = async (path) => JSON.parse(await ask("GET", path));

function onClick(element, selector, action) {
  find(selector, element).addEventListener("click", async () => {
    try {
      await action();
      await refresh();
    } catch (error) {
      find(".problem", element).textContent = inert(error.message);
    }
  });
}

// Approvals

function decide(element, id, approved) {
  const editor = find("textarea", element);
  const reason = find(".reason", element).value || undefined;
  let body = JSON.stringify({ approved, reason, reviewer: find("#reviewer").value || undefined });
  if (approved && !editor.hidden) {
    if (JSON.parse(editor.value) === null) throw new Error("The arguments must be a map.");
    body = `${body.slice(0, -1)},"args":${editor.value}}`;
  }
  return ask("POST", `v1/approvals/${id}`, body);
}

function wireApproval(element, approval) {
  const { id, tool, reason, run, code, args } = approval;
  const editor = find("textarea", element);
  fill(element, { tool, reason, run, code, args, labels: labelled(approval) });
  onClick(element, ".approve", () => decide(element, id, true));
  onClick(element, ".deny", () => decide(element, id, false));
  find(".edit", element).addEventListener("click", ({ target }) => {
    find(".args", element).hidden = editor.hidden;
    editor.hidden = !editor.hidden;
    editor.value = inert(args);
    target.textContent = editor.hidden ? "Edit" : "Undo edit";
    editor.focus();
  });
}

function updateApproval(element, approval) {
  const left = Math.max(0, Math.round(approval.expires_at - Date.now() / 1000));
  fill(element, { expiry: `expires in ${Math.floor(left / 60)}:${`${left % 60}`.padStart(2, "0")}` });
  if (element.dataset.top === `${element.offsetTop}`) return;
  element.dataset.top = element.offsetTop;
  const button = find(".approve", element);
  button.disabled = true;
  setTimeout(() => (button.disabled = false), SETTLE_MS);
}

// Sandboxes and runs

function wireSandbox(element, { id }) {
  const stop = id.startsWith("run-") ? ["POST", `v1/runs/${id}/cancel`] : ["DELETE", `v1/sandboxes/${id}`];
  onClick(element, "button", () => ask(...stop));
}

function updateSandbox(element, sandbox) {
  const { id, status, stats } = sandbox;
  const usage = stats && [
    `${size(stats.memory_bytes)} of ${size(stats.memory_limit_bytes)}`,
    `${duration(stats.cpu_ms)} CPU`,
    counted(stats.processes, "process", "processes"),
  ];
  fill(element, { id, status, labels: labelled(sandbox), usage: usage?.join(" · ") ?? "not started" });
  find("progress", element).value = stats ? stats.memory_bytes / stats.memory_limit_bytes : 0;
}

async function showTimeline(element) {
  if (!element.open) return;
  const run = await get(`v1/runs/${element.dataset.id}`).catch(() => null);
  if (!run) return;
  const calls = run.calls.map((call) => ({ ...call, id: `${call.number}` }));
  fill(element, { code: run.code });
  reconcile(find(".timeline", element), calls, "#call", (item, { number, tool, args, status }) => {
    const isOpen = "stats" in run && status === "unknown";
    fill(item, { number, tool, args, status: isOpen ? "pending" : status });
  });
}

function wireRun(element) {
  element.addEventListener("toggle", () => showTimeline(element));
}

function updateRun(element, run) {
  const hasChanged = "stats" in run || find(".badge", element).dataset.is !== run.status;
  const facts = `${counted(run.call_count, "call", "calls")} · ${duration(run.wall_ms)}`;
  fill(element, { id: run.id, status: run.status, labels: labelled(run), facts });
  if (hasChanged) showTimeline(element);
}

// The page

async function refresh() {
  const [pending, { sandboxes }, { runs }] = await Promise.all([
    ask("GET", "v1/approvals"),
    get("v1/sandboxes"),
    get("v1/runs"),
  ]);
  const args = argumentsIn(pending);
  const approvals = JSON.parse(pending).approvals.map((each, i) => ({ ...each, args: args[i] }));
  const live = [...sandboxes, ...runs.filter((run) => "stats" in run && !run.sandbox)];
  showSignedIn(true);
  reconcile(find("#approvals"), approvals, "#approval", updateApproval, wireApproval);
  reconcile(find("#sandboxes"), live, "#sandbox", updateSandbox, wireSandbox);
  reconcile(find("#runs"), runs, "#run", updateRun, wireRun);
  document.title = approvals.length ? `(${approvals.length}) Cloche` : "Cloche";
}

function showSignedIn(isSignedIn) {
  find("#login").hidden = isSignedIn;
  find("main").hidden = find("#who").hidden = !isSignedIn;
}

function showLink(state) {
  find("#link").textContent = find("#link").dataset.is = state;
}

async function poll() {
  try {
    await refresh();
    showLink("live");
  } catch (error) {
    showLink(error.status === 401 ? "" : "offline");
    if (error.status === 401) {
      find("#login .problem").textContent = sessionStorage.getItem("token") ? "That token is wrong." : "";
      sessionStorage.removeItem("token");
      showSignedIn(false);
      return;
    }
  }
  setTimeout(poll, POLL_MS);
}

find("#login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", find("#token").value.trim());
  find("#token").value = "";
  poll();
});
poll();
