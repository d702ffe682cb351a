// Rows over time. A click, a drag or Enter zooms in.

import { $, count, element, moment, rows } from "./dom.js";

const DAY = 86400e3;
const UNITS = [["day", DAY], ["hour", 3600e3], ["minute", 60e3], ["second", 1e3]];

export function drawHistogram({ start, width, counts }, zoom) {
  $("chart").hidden = !counts.length;
  const [unit, length] = UNITS.find(([, each]) => width % each === 0);
  const peak = Math.max(1, ...counts);
  $("chart-title").textContent = `Rows per ${width === length ? unit : `${width / length} ${unit}s`}`;
  $("peak").textContent = count(peak);
  const columns = counts.map((each) => {
    const bar = element("i");
    bar.style.height = each ? `max(2px, ${(100 * each) / peak}%)` : 0;
    return element("div", {}, bar);
  });
  const bars = $("bars");
  bars.replaceChildren(...columns);
  drawTicks(start, width, counts.length);

  let anchor = null;
  let at = null;
  const ends = () => [Math.min(anchor ?? at, at), Math.max(anchor ?? at, at) + 1];
  function point(place) {
    at = place === null ? null : Math.max(0, Math.min(counts.length - 1, place));
    const [first, after] = at === null ? [0, 0] : ends();
    columns.forEach((column, n) => column.classList.toggle("chosen", first <= n && n < after));
    const total = counts.slice(first, after).reduce((sum, each) => sum + each, 0);
    const range = `${moment(start + first * width)} to ${moment(start + after * width)}`;
    $("reading").textContent = at === null ? "Click or drag to zoom in" : `${range}: ${rows(total)}`;
  }
  const under = (event) => Math.floor(((event.clientX - bars.getBoundingClientRect().left) / bars.clientWidth) * counts.length);
  const choose = () => zoom(...ends().map((n) => moment(start + n * width)));
  bars.onpointerdown = (event) => {
    if (event.button) return;
    bars.setPointerCapture(event.pointerId);
    anchor = null;
    point(under(event));
    anchor = at;
  };
  bars.onpointermove = (event) => point(under(event));
  bars.onpointerup = () => anchor !== null && choose();
  bars.onpointerleave = bars.onblur = () => point((anchor = null));
  bars.onkeydown = (event) => {
    const place = { ArrowLeft: (at ?? counts.length) - 1, ArrowRight: (at ?? -1) + 1, Home: 0, End: counts.length }[event.key];
    if (event.key === "Enter" && at !== null) choose();
    if (place === undefined) return;
    event.preventDefault();
    anchor = event.shiftKey ? (anchor ?? at) : null;
    point(place);
  };
  point(null);
}

function drawTicks(start, width, bins) {
  const steps = [1, 2, 3, 4, 6, 8, 12, 15, 20, 24, 30];
  const isRound = (step) => step * width >= DAY || DAY % (step * width) === 0;
  const step = steps.find((each) => bins / each <= 9 && isRound(each)) ?? 30;
  const ticks = [];
  for (let n = 0; n < bins * 0.96; n++) {
    const time = start + n * width;
    if (time % (step * width) !== 0 && bins > 1) continue;
    const text = moment(time);
    const label = time % DAY === 0 ? text.slice(0, 10) : text.slice(11, width < 60e3 ? 19 : 16);
    ticks.push(element("span", {}, label));
    ticks.at(-1).style.left = `${(100 * n) / bins}%`;
  }
  $("ticks").replaceChildren(...ticks);
}
