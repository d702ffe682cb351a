// The filters in force, and the menus that make one.

import { $, element, options, rows } from "./dom.js";

const needsValue = (test) => !test.endsWith("empty");

export function drawFilters(filters, table, { change, commonest }) {
  function edit(at) {
    const others = filters.filter((_, n) => n !== at);
    const [name, test, value = ""] = filters[at] ?? [table.columns.find((each) => each.name !== table.time)?.name];
    async function fill(chosen) {
      const column = $("filter-column").value;
      const kind = table.kinds.get(column);
      options($("filter-test"), table.tests[kind], chosen);
      $("filter-test").onchange();
      $("values").replaceChildren();
      const found = kind === "time" ? [] : await commonest(column, others).catch(() => []);
      if (column !== $("filter-column").value) return;
      $("values").replaceChildren(...found.filter(([text]) => text).map(([text, count]) => new Option(rows(count), text)));
    }
    options($("filter-column"), [...table.kinds.keys()], name);
    $("filter-value").value = value;
    $("filter-column").onchange = () => fill($("filter-test").value);
    $("filter-test").onchange = () => {
      const input = $("filter-value");
      input.hidden = input.disabled = !needsValue($("filter-test").value);
      input.placeholder = $("filter-test").value.endsWith(" of") ? "Values, with commas between" : "Pick or type a value";
    };
    $("editor").onsubmit = (event) => {
      event.preventDefault();
      const made = [$("filter-column").value, $("filter-test").value, $("filter-value").disabled ? "" : $("filter-value").value];
      show(false);
      change(filters.toSpliced(at, 1, made));
    };
    fill(test);
    show(true);
  }

  function show(editing) {
    $("editor").hidden = !editing;
    $("add").hidden = editing;
    $(editing ? "filter-column" : "add").focus();
  }

  const chips = filters.map(([name, test, value], at) => {
    const remove = () => {
      $("add").focus();
      change(filters.toSpliced(at, 1));
    };
    return element(
      "li",
      {},
      element("button", { onclick: () => edit(at), title: "Change" }, element("b", {}, name), ` ${test} `, element("b", {}, value)),
      element("button", { onclick: remove, ariaLabel: `Remove ${name} ${test} ${value}` }, "×"),
    );
  });
  $("filters").replaceChildren(...chips);
  $("editor").hidden = true;
  $("add").hidden = false;
  $("add").onclick = () => edit(filters.length);
  $("cancel").onclick = () => show(false);
  $("editor").onkeydown = (event) => {
    if (event.key === "Escape") show(false);
  };
}
