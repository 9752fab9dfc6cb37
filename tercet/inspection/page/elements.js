// Builds the elements of the views. Text enters the page only as text nodes, so it is never read as HTML.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}
const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const setChildren = (node, ...children) => {
  node.replaceChildren();
  return fill(node, {}, children);
};

const card = (title, ...children) => el("section", { class: "card" }, el("h2", {}, title), children);
const row = (...cards) => el("div", { class: "row" }, cards);
const note = (text) => el("p", { class: "note" }, text);
const range = (count) => Array.from({ length: count }, (_, index) => index);
const clamp = (value, last) => Math.max(0, Math.min(last, value));
const typicalSize = (values) => Math.sqrt(values.reduce((sum, one) => sum + one * one, 0) / values.length);
const formatNumber = (value, digits = 3) => (value == null ? "–" : value.toFixed(digits).replace(/^-(0\.0*)$/, "$1"));
const tokenLabel = (token) => token.replace(/\n/g, "⏎").replace(/\t/g, "⇥").trim() || "␣";
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** Makes a labelled menu that sets `state[key]`. `choices` maps values to what is shown. */
function menu(label, choices, state, key, changed) {
  const options = [...choices].map(([value, text]) => el("option", { value }, text));
  const select = el("select", { name: key }, options);
  select.value = state[key];
  select.addEventListener("change", () => {
    state[key] = select.value;
    changed();
  });
  return el("label", {}, `${label} `, select);
}

function tip(text, x, y) {
  const box = document.getElementById("tip");
  box.hidden = !text;
  box.textContent = text ?? "";
  box.style.left = `${clamp(x + 14, innerWidth - box.offsetWidth - 8)}px`;
  box.style.top = `${clamp(y + 16, innerHeight - box.offsetHeight - 8)}px`;
}
const withTooltip = (text) => ({ onpointermove: (at) => tip(text, at.clientX, at.clientY), onpointerleave: () => tip() });

/** Decodes an array of the report, which is stored with 16 bits for each number. */
class Numbers {
  constructor({ shape, low, high, levels }) {
    const text = atob(levels);
    Object.assign(this, { shape, low, high, values: new Float64Array(text.length / 2) });
    for (let index = 0; index < this.values.length; index++) {
      const level = text.charCodeAt(2 * index) + 256 * text.charCodeAt(2 * index + 1);
      this.values[index] = low + ((high - low) * level) / 65535;
    }
  }

  /** Returns a function (row, column) that reads the last two axes at these leading indices. */
  matrix(...indices) {
    const [start, columns] = [this.offset([...indices, 0, 0]), this.shape.at(-1)];
    return (r, c) => this.values[start + r * columns + c];
  }

  offset(indices) {
    return indices.reduce((offset, index, axis) => offset * this.shape[axis] + index, 0);
  }

  at(...indices) {
    return this.values[this.offset(indices)];
  }
}

/** Draws the axes of a chart, with round numbers on the y axis. */
function axes(width, height, [left, right], [bottom, top], xTicks) {
  const x = (value) => 44 + ((width - 60) * (value - left)) / (right - left || 1);
  const y = (value) => height - 28 - ((height - 40) * (value - bottom)) / (top - bottom || 1);
  const rough = (top - bottom || 1) / 5;
  const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(rough))).find((one) => one >= rough);
  const levels = range(7).map((index) => (Math.ceil(bottom / step) + index) * step);
  const marks = [
    levels.filter((level) => level <= top + 1e-9).map((level) => [
      svg("path", { class: "rule", d: `M44 ${y(level)}H${width - 16}` }),
      svg("text", { x: 38, y: y(level) + 4, "text-anchor": "end" }, String(+level.toPrecision(4))),
    ]),
    xTicks.map(([at, text]) => svg("text", { x: x(at), y: height - 8, "text-anchor": "middle" }, text)),
  ];
  const line = (points, kind = "") =>
    svg("polyline", { class: `line ${kind}`, points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ") });
  return { x, y, marks, line };
}
