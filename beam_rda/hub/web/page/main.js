// The search lives in the URL: every control changes the URL, and the page is drawn from it.

import { $, count, element, moment, options, rows, toast } from "./dom.js";
import { drawFilters } from "./filters.js";
import { drawHistogram } from "./histogram.js";
import { drawTable } from "./table.js";

const DAY = 86400e3;
const RECENT = ["15 minutes", "1 hour", "24 hours", "7 days", "30 days"];
let tables = null;
let table = null;
let request = new AbortController();

const now = () => Object.fromEntries(new URLSearchParams(location.search));

function address(changes) {
  const spelt = Object.entries({ ...now(), ...changes }).map(([name, value]) => [
    name,
    Array.isArray(value) ? value.length && JSON.stringify(value) : value,
  ]);
  return `?${new URLSearchParams(spelt.filter(([, value]) => value))}`;
}

function go(changes) {
  history.pushState(null, "", address({ page: null, ...changes }));
  draw();
}

function list(name) {
  try {
    return Array.from(JSON.parse(now()[name] ?? "[]"));
  } catch {
    throw new Error("This link is damaged.");
  }
}

async function ask(path, settings = {}) {
  const response = await fetch(`api/${path}`, settings).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  const answer = await response.json().catch(() => ({ error: `The server failed, with status ${response.status}.` }));
  if (answer.error) throw Object.assign(new Error(answer.error), { login: answer.login });
  return answer;
}

async function draw() {
  request.abort();
  const { signal } = (request = new AbortController());
  $("main").ariaBusy = "true";
  if ($("results").hidden) notice("Loading…", "");
  try {
    if (!tables) {
      const answer = await ask("tables", { signal });
      tables = answer.tables;
      $("logout").hidden = !answer.login.length;
    }
    if (!tables.length) return notice("No tables yet", "Load one with: python -m beam_rda hub load TABLE --input FILES");
    await openTable(signal);
    drawControls();
    drawResults(await ask(`search${location.search}`, { signal }));
  } catch (error) {
    if (signal.aborted) return;
    if (error.login) return askForLogin(error.login);
    $("query").textContent = "";
    const afresh = () => location.assign(location.pathname);
    notice("The search failed", error.message, { "Try again": draw, "Start afresh": afresh }, true);
  } finally {
    if (!signal.aborted) $("main").ariaBusy = "false";
  }
}

async function openTable(signal) {
  const name = now().table ?? tables[0];
  options($("table"), tables, name);
  $("table").value = name;
  $("pickers").hidden = false;
  if (table?.name !== name) {
    $("search").hidden = $("times").hidden = true;
    table = null;
    const found = await ask(`table?${new URLSearchParams({ table: name })}`, { signal });
    table = { ...found, name, kinds: new Map(found.columns.map((each) => [each.name, each.kind])) };
  }
  if (!now().table || history.state?.fresh) history.replaceState(null, "", address({ table: name, ...ranges()["Latest day"] }));
  document.title = `${name} · Data hub`;
}

function ranges() {
  const last = Math.floor(table.span[1] / DAY) * DAY;
  const latest = (days) => ({ from: moment(last - (days - 1) * DAY), to: moment(last + DAY) });
  return {
    ...(table.span.length ? { "Latest day": latest(1), "Latest week": latest(7) } : {}),
    ...Object.fromEntries(RECENT.map((age) => [`Last ${age.replace(/^1 /, "")}`, { from: `-${age}`, to: "" }])),
    "All time": { from: "", to: "" },
  };
}

function drawControls() {
  const { from = "", to = "" } = now();
  const known = ranges();
  const chosen = Object.keys(known).find((name) => known[name].from === from && known[name].to === to) ?? "Custom";
  options($("range"), [...Object.keys(known), "Custom"], chosen);
  [$("from").value, $("to").value] = [from, to];
  $("times").hidden = !table.time;
  $("search").hidden = false;
  drawFilters(list("filters"), table, {
    change: (filters) => go({ filters }),
    commonest: (column, filters) => ask(`values${address({ columns: [column], filters })}`),
  });
}

function drawResults(found) {
  $("query").textContent = found.query;
  const { from, to, page = 1, size = 50 } = now();
  if (!found.rows.length) {
    const actions = {
      ...(found.total ? { "Go to the first page": () => go({}) } : {}),
      ...(from || to ? { "Search all time": () => go({ from: "", to: "" }) } : {}),
      ...(now().filters ? { "Remove the filters": () => go({ filters: [] }) } : {}),
    };
    const held = table.span.length ? `The table runs from ${table.span.map(moment).join(" to ")} UTC.` : "";
    const title = found.total ? "No rows on this page" : Object.keys(actions).length ? "No rows match" : "This table is empty";
    return notice(title, held, actions);
  }
  $("notice").hidden = true;
  $("results").hidden = false;
  $("total").textContent = rows(found.total);
  drawHistogram(found.histogram, (from, to) => go({ from, to }));
  drawTable(found, table.kinds, {
    sortBy: (sort, descending) => go({ sort, descending }),
    filter: (made) => go({ filters: [...list("filters"), made] }),
  });
  drawColumns(found.columns);
  const first = (page - 1) * size;
  $("shown").textContent = `${count(first + 1)}–${count(first + found.rows.length)} of ${count(found.total)}`;
  $("size").value = size;
  for (const [id, target] of [["previous", page - 1], ["next", +page + 1]]) {
    const exists = target >= 1 && (target - 1) * size < found.total && target * size <= found.reach;
    $(id).ariaDisabled = !exists;
    $(id).onclick = () => exists && go({ page: target });
  }
}

function drawColumns(shown) {
  const boxes = () => [...$("columns").querySelectorAll("input")];
  const focused = boxes().indexOf(document.activeElement);
  function onchange(event) {
    const columns = boxes().filter((box) => box.checked).map((box) => box.value);
    if (!columns.length) event.target.checked = true;
    else go({ columns: columns.length < table.columns.length ? columns : [], page: now().page });
  }
  const box = (name) => element("input", { type: "checkbox", value: name, checked: shown.includes(name), onchange });
  $("columns").replaceChildren(...table.columns.map(({ name }) => element("label", {}, box(name), name)));
  boxes()[focused]?.focus();
}

function notice(title, text, actions = {}, failed = false) {
  $("results").hidden = true;
  $("notice").hidden = false;
  $("notice").classList.toggle("failed", failed);
  $("notice-title").textContent = title;
  $("notice-text").textContent = text;
  $("notice-actions").replaceChildren(...Object.entries(actions).map(([label, onclick]) => element("button", { onclick }, label)));
}

function askForLogin(kinds) {
  $("main").hidden = $("pickers").hidden = $("logout").hidden = true;
  $("login").hidden = false;
  $("user-field").hidden = !kinds.includes("ldap");
  $("password-name").textContent = kinds.length > 1 ? "Password, or the token alone" : kinds[0] === "ldap" ? "Password" : "Token";
  $(kinds.includes("ldap") ? "user" : "password").focus();
}

async function copy(text, what) {
  try {
    await navigator.clipboard.writeText(text);
    toast(`The ${what} is copied.`);
  } catch {
    prompt(`Copy the ${what}:`, text);
  }
}

$("login").onsubmit = async (event) => {
  event.preventDefault();
  try {
    await ask("login", { method: "POST", body: JSON.stringify({ user: $("user").value, password: $("password").value }) });
    location.reload();
  } catch (error) {
    $("login-error").textContent = error.message;
    $("password").select();
  }
};
$("logout").onclick = () => ask("logout", { method: "POST" }).then(() => location.reload());
$("table").onchange = () => {
  history.pushState({ fresh: true }, "", `?${new URLSearchParams({ table: $("table").value })}`);
  draw();
};
$("range").onchange = () => ($("range").value === "Custom" ? $("from").select() : go(ranges()[$("range").value]));
$("custom").onsubmit = (event) => {
  event.preventDefault();
  go({ from: $("from").value.trim(), to: $("to").value.trim() });
};
$("size").onchange = () => go({ size: $("size").value });
$("share").onclick = () => copy(location.href, "link");
$("copy-query").onclick = () => copy($("query").textContent, "query");
for (const button of document.querySelectorAll("[data-format]")) {
  button.onclick = async () => {
    const path = `export${address({ format: button.dataset.format })}`;
    $("export-menu").open = false;
    $("export-menu").querySelector("summary").focus();
    try {
      await ask(`${path}&check=1`);
      element("a", { href: `api/${path}`, download: "" }).click();
      toast("The download has started.");
    } catch (error) {
      toast(error.message);
    }
  };
}
for (const menu of document.querySelectorAll(".menu")) {
  addEventListener("pointerdown", (event) => (menu.open &&= menu.contains(event.target)));
  addEventListener("focusin", (event) => (menu.open &&= menu.contains(event.target)));
  menu.onkeydown = (event) => {
    if (event.key !== "Escape") return;
    menu.open = false;
    menu.querySelector("summary").focus();
  };
}
$("details").addEventListener("click", (event) => event.target === $("details") && event.offsetX < 0 && $("details").close());
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select") || $("search").hidden || $("details").open) return;
  event.preventDefault();
  $("add").click();
});
addEventListener("popstate", draw);
draw();
