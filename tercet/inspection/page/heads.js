// Shows an overview of all attention heads, and one head in detail.

const KINDS = { self: "self-attention", encoder: "encoder", decoder: "decoder", cross: "cross attention" };
const SCORES = {
  entropy: "entropy, as a share of the largest",
  previous: "weight on the previous token",
  neighbours: "weight on the two neighbours",
  separators: "weight on separators and punctuation",
  first: "weight on the first token",
  removal: "change of the loss without this head",
};

/** Returns the query tokens and the key tokens of one kind of attention. */
function labelsOf(report, kind) {
  if (kind === "cross") return [report.output_tokens, report.tokens];
  return kind === "decoder" ? [report.decoder_tokens, report.decoder_tokens] : [report.tokens, report.tokens];
}

function headDetail(report, { kind, layer, head }) {
  const [rows, columns] = labelsOf(report, kind);
  const [now, before] = [report.scores[kind], report.scores_before[kind]];
  const cells = (name) => [now, before].map((scores) => el("td", {}, formatNumber(scores[name]?.at(layer, head))));
  const table = el(
    "table",
    {},
    el("tr", {}, ["", "now", report.before].map((text) => el("th", { scope: "col" }, text))),
    Object.entries(SCORES).map(([name, text]) => el("tr", {}, el("th", { scope: "row" }, text), cells(name))),
  );
  const map = (title, weights) => [
    el("h2", {}, title),
    heatmap({ rows, columns, value: weights[kind].matrix(layer, head), meaning: "a row's weight on a column" }),
  ];
  return [
    el("h2", {}, `Layer ${layer + 1}, head ${head + 1}`),
    table,
    map("Now", report.attention),
    map(report.before[0].toUpperCase() + report.before.slice(1), report.attention_before),
  ];
}

function headsView(report, state) {
  const kinds = Object.keys(report.attention);
  Object.assign(state, { kind: kinds[0], when: "now", score: "entropy", layer: 0, head: 0, ...state });
  const overview = el("section", { class: "card" });
  const detail = el("section", { class: "card", id: "detail" });

  function draw() {
    const suffix = state.when === "now" ? "" : "_before";
    const [weights, scores] = ["attention", "scores"].map((name) => report[name + suffix][state.kind]);
    const [layers, heads, queries, keys] = weights.shape;

    function open(layer, head) {
      Object.assign(state, { layer: clamp(layer, layers - 1), head: clamp(head, heads - 1) });
      const chosen = buttons[state.layer][state.head];
      buttons.flat().forEach((one) => fill(one, { "aria-pressed": one === chosen, tabindex: one === chosen ? 0 : -1 }, []));
      setChildren(detail, headDetail(report, state));
      return chosen;
    }

    function button(layer, head) {
      const value = weights.matrix(layer, head);
      const flag = ["stuck", "uniform"].find((name) => scores[name].at(layer, head) > 0.5) ?? "";
      const [name, score] = [`Layer ${layer + 1}, head ${head + 1}`, scores[state.score]?.at(layer, head)];
      const text = `${name}${flag && ` (${flag})`}\n${SCORES[state.score]}: ${formatNumber(score)}`;
      const onclick = () => open(layer, head) && detail.querySelector("table").scrollIntoView({ block: "nearest" });
      const attributes = { type: "button", class: flag, "aria-label": name, onclick };
      const picture = pixels(queries, keys, value, largest(queries, keys, value));
      return el("button", { ...attributes, ...withTooltip(text) }, picture, formatNumber(score, 2), flag && el("div", {}, flag));
    }

    function move(event) {
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      open(state.layer + ARROWS[event.key][0], state.head + ARROWS[event.key][1]).focus();
    }

    const buttons = range(layers).map((layer) => range(heads).map((head) => button(layer, head)));
    const grid = el(
      "div",
      { class: keys > 32 ? "heads" : "heads few", style: `grid-template-columns: 2em repeat(${heads}, minmax(36px, 110px))`, onkeydown: move },
      ["", ...range(heads).map((head) => `H${head + 1}`)].map((text) => el("span", {}, text)),
      buttons.map((line, layer) => [el("span", {}, `L${layer + 1}`), line]),
    );
    const flags = report.several
      ? "A head is stuck if it gives one position over 0.8 of its weight in every text, and uniform if its entropy stays over 0.95."
      : "With several texts, heads that are stuck or uniform are flagged.";
    const texts = report.texts.length === 1 ? "the text" : `${report.texts.length} texts`;
    setChildren(
      overview,
      el("h2", {}, "Layers and heads"),
      grid,
      el("p"),
      note(`Each picture is of the first text, scaled to its own largest weight. The scores are over ${texts}. ${flags}`),
      note(`Removing a head is judged by ${report.loss.meaning}, which is ${formatNumber(report.loss.value)} with all heads.`),
    );
    open(state.layer, state.head);
  }

  draw();
  const menus = [
    kinds.length > 1 && menu("Attention", kinds.map((kind) => [kind, KINDS[kind]]), state, "kind", draw),
    menu("Model", [["now", "now"], ["before", report.before]], state, "when", draw),
    menu("Score", Object.entries(SCORES), state, "score", draw),
  ];
  return [el("div", { class: "controls" }, menus), row(overview, detail)];
}
