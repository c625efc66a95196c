// The page keeps all of its state here and sends it with each request, so the service has nothing to remember.

const MAX_CLICKS = 50; // As in page.py.
const RANGE_INPUTS = { number: "number", date: "date" };
const EVENTS = {
  impression: "Shown", click: "Viewed", bookmark: "Saved", apply: "Applied", delete: "Dismissed", recruiter: "Contacted",
};

const state = {
  token: null,
  columns: [],
  user: null, // null is a new visitor.
  clicks: [], // Item ids, oldest first.
  where: new Map(),
  opened: null,
  listed: null, // The ids in the list on screen, to tell which entries of the next one are new.
};
const requests = new Map();

const $ = (id) => document.getElementById(id);

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function say(id, text) {
  $(id).textContent = text;
  $(id).hidden = !text;
}

// Requests

/** Ask a route, and pass its answer to `show`. This cancels the route's earlier request, whose answer could come later. */
async function load(route, body, area, show, clear) {
  requests.get(route)?.abort();
  const request = new AbortController();
  requests.set(route, request);
  area.ariaBusy = "true";
  const { status, answer } = await send(route, body, request.signal);
  if (request.signal.aborted) return;
  area.ariaBusy = "false";
  if (status === 200 && answer) return show(answer);
  clear?.();
  if (status === 401) return askForToken();
  $("error").hidden = false;
  $("retry").hidden = status >= 400 && status < 500; // The same request would be refused again.
  $("error-text").textContent = errorText(status, answer);
}

async function send(route, body, signal) {
  const headers = { "Content-Type": "application/json", ...(state.token && { Authorization: `Bearer ${state.token}` }) };
  try {
    const response = await fetch(`try/${route}`, { headers, signal, ...(body && { method: "POST", body: JSON.stringify(body) }) });
    return { status: response.status, answer: await response.json().catch(() => null) };
  } catch {
    return { status: null };
  }
}

function errorText(status, answer) {
  if (status === null) return "The service cannot be reached.";
  return typeof answer?.detail === "string" ? answer.detail : `The service could not answer (status ${status}).`;
}

function askForToken() {
  $("token-text").textContent = state.token ? "The service refused that token." : "This service needs its token.";
  $("main").hidden = true;
  $("token-form").hidden = false;
  $("token").focus();
}

function start() {
  $("error").hidden = true;
  load("choices", null, $("main"), (choices) => {
    showChoices(choices);
    refresh();
  });
}

function refresh() {
  const where = Object.fromEntries(state.where);
  $("error").hidden = true;
  showUser();
  showFilters();
  load("jobs", { user_id: state.user, clicks: state.clicks, where }, $("list"), showList, clearList);
  if (state.opened) load("similar", { item_id: state.opened.item_id, where }, $("opened"), showSimilar, clearSimilar);
}

// Drawing

function ago(seconds) {
  const units = [["year", 365 * 86400], ["day", 86400], ["hour", 3600], ["minute", 60]];
  const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  return unit ? new Intl.RelativeTimeFormat("en").format(-Math.trunc(seconds / size), unit) : "just now";
}

function card(job, isNew) {
  const button = element("button", "job");
  const summary = element("span", "summary", job.summary.join(" · "));
  if (job.age !== null) summary.append(job.summary.length ? " · " : "", element("span", "age", ago(job.age)));
  if (isNew) button.append(element("span", "badge", "New in list"));
  button.append(element("span", "title", job.title), summary, element("span", "reason", job.reason));
  button.dataset.id = job.item_id;
  // By the second half of a double click, another job is under the pointer.
  button.addEventListener("click", (event) => event.detail < 2 && openJob(job));
  const item = element("li", "");
  item.append(button);
  return item;
}

function historyEntry({ job, event, age }) {
  const item = element("li", age === null ? "local" : "");
  item.append(
    element("span", "title", job.title),
    element("span", "summary", job.summary.join(" · ")),
    element("span", "event", `${EVENTS[event] ?? event} ${age === null ? "on this page" : ago(age)}`),
  );
  return item;
}

function showChoices({ users, columns }) {
  state.columns = columns;
  $("user").replaceChildren(new Option("New visitor", ""), ...users.map((id) => new Option(id, id)));
  $("column").replaceChildren(...columns.map(({ name }) => new Option(name, name)));
  $("filter-form").hidden = !columns.length;
  if (columns.length) showFilterFields();
  $("main").hidden = false;
}

function showUser() {
  const id = state.user ?? "";
  if (![...$("user").options].some((option) => option.value === id)) $("user").add(new Option(id, id));
  $("user").value = id;
  $("list-title").textContent = state.user === null ? "Jobs for a new visitor" : `Jobs for user ${id}`;
}

function showFilterFields() {
  const { kind, values } = state.columns[$("column").selectedIndex];
  const range = RANGE_INPUTS[kind];
  $("value-field").hidden = Boolean(range);
  $("min-field").hidden = $("max-field").hidden = !range;
  $("min").type = $("max").type = range ?? "text";
  $("value").value = $("min").value = $("max").value = "";
  $("value").placeholder = values.length ? `e.g. ${values[0]}` : "";
  $("values").replaceChildren(...values.map((value) => new Option(value, value)));
}

function showFilters() {
  const chips = [...state.where].map(([name, wanted]) => {
    const text = typeof wanted === "string" ? wanted
      : Object.entries(wanted).map(([side, bound]) => `${side === "min" ? "from" : "to"} ${bound}`).join(" ");
    const button = element("button", "", `${name}: ${text}`);
    button.ariaLabel = `Remove the filter ${button.textContent}`;
    button.addEventListener("click", () => {
      state.where.delete(name);
      $("column").focus();
      refresh();
    });
    const item = element("li", "");
    item.append(button);
    return item;
  });
  $("filters").replaceChildren(...chips);
}

function showList({ jobs, history }) {
  const isNew = (job) => state.listed !== null && !state.listed.has(job.item_id);
  const noJobs = state.where.size ? "No open job for this user matches the filters."
    : "No jobs to list. The user may be blocked or inactive, or no open job is left for them.";
  const noHistory = state.user === null ? "Nothing yet. The jobs that you open appear here."
    : "This id has no events. If the model does not know it, it counts as a new visitor.";
  $("jobs").replaceChildren(...jobs.map((job) => card(job, isNew(job))));
  $("history").replaceChildren(...history.map(historyEntry));
  $("changes").textContent = state.listed && jobs.length ? `${jobs.filter(isNew).length} of ${jobs.length} new` : "";
  say("no-jobs", jobs.length ? "" : noJobs);
  say("no-history", history.length ? "" : noHistory);
  state.listed = new Set(jobs.map((job) => job.item_id));
}

function clearList() {
  for (const id of ["jobs", "history", "changes"]) $(id).replaceChildren();
  say("no-jobs", "The list could not be loaded.");
  say("no-history", "The history could not be loaded.");
}

function showOpened() {
  const job = state.opened;
  $("opened-job").hidden = $("close").hidden = !job;
  $("none-opened").hidden = Boolean(job);
  $("similar").replaceChildren();
  say("no-similar", "");
  if (!job) return;
  const rows = [["id", job.item_id], ...(job.age === null ? [] : [["posted", ago(job.age)]]), ...job.columns];
  $("posting-title").textContent = job.title;
  $("posting-columns").replaceChildren(...rows.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));
}

function showSimilar({ jobs }) {
  const none = state.where.size ? "No similar job matches the filters." : "No open job is like this one.";
  $("similar").replaceChildren(...jobs.map((job) => card(job, false)));
  say("no-similar", jobs.length ? "" : none);
}

function clearSimilar() {
  $("similar").replaceChildren();
  say("no-similar", "Similar jobs could not be loaded.");
}

// What the user does

/** Focus a heading and bring it into view. The button that had the focus is about to go. */
function goTo(id) {
  $(id).focus({ preventScroll: true });
  const { top } = $(id).getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) $(id).scrollIntoView();
}

function openJob(job) {
  state.clicks = [...state.clicks.filter((id) => id !== job.item_id), job.item_id].slice(-MAX_CLICKS);
  state.opened = job;
  showOpened();
  goTo("opened-title");
  refresh();
}

function closeJob() {
  requests.get("similar")?.abort();
  state.opened = null;
  showOpened();
}

function become(user) {
  Object.assign(state, { user, clicks: [], listed: null });
  requests.get("jobs")?.abort();
  for (const id of ["jobs", "history", "changes"]) $(id).replaceChildren();
  $("user-id").value = "";
  closeJob();
}

/** Numbers go as numbers, since text would be read with the export's decimal mark. */
function typedRange(kind) {
  const sides = ["min", "max"].filter((side) => $(side).value);
  const bound = (side) => (kind === "number" ? $(side).valueAsNumber : $(side).value);
  return sides.length ? Object.fromEntries(sides.map((side) => [side, bound(side)])) : null;
}

function onSubmit(id, handle) {
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    handle();
  });
}

onSubmit("token-form", () => {
  state.token = $("token").value;
  $("token").value = "";
  $("token-form").hidden = true;
  start();
});
onSubmit("user-form", () => {
  become($("user-id").value.trim() || null);
  refresh();
});
onSubmit("filter-form", () => {
  const { name, kind } = state.columns[$("column").selectedIndex];
  const wanted = RANGE_INPUTS[kind] ? typedRange(kind) : $("value").value.trim();
  if (wanted) state.where.set(name, wanted);
  else state.where.delete(name);
  showFilterFields();
  refresh();
});
$("user").addEventListener("change", () => {
  become($("user").value || null);
  refresh();
});
$("column").addEventListener("change", showFilterFields);
$("close").addEventListener("click", () => {
  closeJob();
  goTo("list-title");
});
$("start-over").addEventListener("click", () => {
  become(null);
  state.where.clear();
  start();
});
$("retry").addEventListener("click", start);

start();
