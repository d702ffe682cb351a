// Making elements. Text only ever becomes a text node.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function options(select, values, chosen) {
  select.replaceChildren(...values.map((value) => new Option(value, value)));
  select.value = values.includes(chosen) ? chosen : values[0];
}

export const count = (number) => number.toLocaleString("en");
export const rows = (number) => `${count(number)} ${number === 1 ? "row" : "rows"}`;
export const moment = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 19).replace("T", " ");

let fading;
export function toast(text) {
  $("toast").textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => $("toast").replaceChildren(), 2000 + 60 * text.length);
}
