// The rows, and one row in full.

import { $, element } from "./dom.js";

export function drawTable({ columns, rows, sort }, kinds, { sortBy, filter }) {
  const head = document.querySelector("thead");
  const focused = [...head.querySelectorAll("button")].indexOf(document.activeElement);
  const headings = columns.map((name) => {
    const isSorted = sort?.[0] === name;
    const button = element("button", { onclick: () => sortBy(name, isSorted && !sort[1]) }, name);
    const ariaSort = isSorted ? (sort[1] ? "descending" : "ascending") : null;
    return element("th", { scope: "col", className: kinds.get(name), ariaSort }, button);
  });
  head.replaceChildren(element("tr", {}, ...headings));
  headings[focused]?.firstChild.focus();

  const lines = rows.map((row, at) => {
    const cells = row.map((text, n) => cell("td", text, kinds.get(columns[n])));
    const open = () => showRow(columns, row, filter);
    const onclick = () => getSelection().isCollapsed && open();
    function onkeydown(event) {
      const next = lines[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: lines.length - 1 }[event.key]];
      if (next || event.key === "Enter") event.preventDefault();
      if (event.key === "Enter") open();
      next?.focus();
    }
    return element("tr", { tabIndex: at ? -1 : 0, onclick, onkeydown }, ...cells);
  });
  document.querySelector("tbody").replaceChildren(...lines);
  $("scroller").scrollTop = 0;
}

function cell(tag, text, kind = "") {
  const shown = kind === "time" ? text?.replace("T", " ").replace(/Z$/, "") : text;
  return element(tag, { className: text === null ? `${kind} null` : kind }, shown ?? "null");
}

function showRow(columns, row, filter) {
  const fields = columns.map((name, n) => {
    function button(label, test) {
      const onclick = () => {
        $("details").close();
        filter([name, test, row[n] ?? ""]);
      };
      return element("button", { className: "plain", ariaLabel: `${label}: ${name}`, onclick }, label);
    }
    const [same, other] = row[n] ? ["is", "is not"] : ["is empty", "is not empty"];
    const buttons = row[n]?.length > 1000 ? [] : [button("Keep", same), button("Exclude", other)];
    return element("div", {}, element("dt", {}, name), cell("dd", row[n]), element("dd", { className: "row" }, ...buttons));
  });
  $("details").querySelector("dl").replaceChildren(...fields);
  $("details").showModal();
}
