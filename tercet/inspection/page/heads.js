// Shows an overview of all attention heads, and one head in detail.

const SCORES = ["entropy", "previous", "neighbours", "separators", "first", "removal"];

/** Returns the query tokens and the key tokens of one kind of attention. */
function labelsOf(report, kind) {
  if (kind === "cross") return [report.output_tokens, report.tokens];
  return kind === "decoder" ? [report.decoder_tokens, report.decoder_tokens] : [report.tokens, report.tokens];
}

/** Returns the model as it is now, and as it was before training. */
const versionsOf = (report) => [
  { name: say("now"), attention: report.attention, scores: report.scores },
  { name: say(`before.${report.before}`), attention: report.attention_before, scores: report.scores_before },
];

function headDetail(report, { kind, layer, head }) {
  const [rows, columns] = labelsOf(report, kind);
  const versions = versionsOf(report);
  const cells = (name) => versions.map(({ scores }) => el("td", {}, formatNumber(scores[kind][name]?.at(layer, head))));
  const table = el(
    "table",
    {},
    el("tr", {}, el("td"), versions.map(({ name }) => el("th", { scope: "col" }, name))),
    SCORES.map((name) => el("tr", {}, el("th", { scope: "row" }, say(`score.${name}`)), cells(name))),
  );
  const maps = versions.map(({ name, attention }) => [
    el("h3", {}, capitalized(name)),
    heatmap({ label: name, rows, columns, value: attention[kind].matrix(layer, head) }),
  ]);
  return fill(card(say("headName", { layer: layer + 1, head: head + 1 }), say("headNote"), table, maps), { id: "detail" });
}

/** Explains the scores and the flags. */
function scoreNotes({ texts, several, loss }) {
  return [
    note(say(texts.length === 1 ? "scoredOnOne" : "scoredOnMany", { count: texts.length })),
    note(say("entropyNote")),
    note(say("removalNote", { meaning: say(`loss.${loss.name}`), value: formatNumber(loss.value) })),
    note(say(several ? "flagsNote" : "noFlagsNote")),
  ];
}

function headsView(report, state) {
  const kinds = Object.keys(report.attention);
  const versions = versionsOf(report);
  Object.assign(state, { kind: kinds[0], when: 0, score: "entropy", layer: 0, head: 0, ...state });
  const panels = row();

  /** Scrolls to the chosen head, unless its title and its first map are in view. */
  function revealDetail() {
    const detail = panels.lastChild;
    const [{ top }, map] = [detail, detail.querySelector(".picture")].map((one) => one.getBoundingClientRect());
    const isBeside = detail.offsetTop === panels.firstChild.offsetTop; // then a part of the map is enough
    if (top < 0 || (isBeside ? map.top : map.bottom) > innerHeight) detail.scrollIntoView();
  }

  function draw() {
    const version = versions[state.when];
    const [weights, scores] = [version.attention[state.kind], version.scores[state.kind]];
    const [layers, heads, queries, keys] = weights.shape;

    function open(layer, head) {
      Object.assign(state, { layer: clamp(layer, layers - 1), head: clamp(head, heads - 1) });
      const chosen = buttons[state.layer][state.head];
      buttons.flat().forEach((one) => fill(one, { "aria-pressed": one === chosen, tabindex: one === chosen ? 0 : -1 }));
      panels.lastChild.replaceWith(headDetail(report, state));
      return chosen;
    }

    function button(layer, head) {
      const flag = ["stuck", "uniform"].find((name) => scores[name].at(layer, head) > 0.5) ?? "";
      const [name, score] = [say("headName", { layer: layer + 1, head: head + 1 }), scores[state.score]?.at(layer, head)];
      const text = `${name}${flag && ` (${say(flag)})`}\n${say(`score.${state.score}`)}: ${formatNumber(score)}`;
      const onclick = () => open(layer, head) && revealDetail();
      const attributes = { ...withTooltip(text), type: "button", class: flag, "aria-label": name, onclick };
      const picture = pixels(queries, keys, weights.matrix(layer, head), WEIGHTS);
      return el("button", attributes, picture, formatNumber(score, 2), flag && el("div", {}, say(flag)));
    }

    function move(event) {
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      const chosen = open(state.layer + ARROWS[event.key][0], state.head + ARROWS[event.key][1]);
      chosen.focus({ preventScroll: true });
      chosen.scrollIntoView({ block: "nearest", inline: "nearest" });
    }

    const buttons = range(layers).map((layer) => range(heads).map((head) => button(layer, head)));
    const grid = el(
      "div",
      { class: keys > 32 ? "heads" : "heads few", style: `--heads: ${heads}`, onkeydown: move },
      ["", ...range(heads).map((head) => say("headShort", { number: head + 1 }))].map((text) => el("span", {}, text)),
      buttons.map((line, layer) => [el("span", {}, say("layerShort", { number: layer + 1 })), line]),
    );
    const explanation = sentences(say("headsNote"), say(`kindNote.${state.kind}`));
    setChildren(panels, card(say("headsTitle"), explanation, scroller(grid), WEIGHTS.legend(), scoreNotes(report)), el("section"));
    open(state.layer, state.head);
  }

  draw();
  const menus = [
    kinds.length > 1 && menu(say("attention"), kinds.map((kind) => [kind, say(`kind.${kind}`)]), state, "kind", draw),
    menu(say("model"), versions.map(({ name }, index) => [index, name]), state, "when", draw),
    menu(say("score"), SCORES.map((name) => [name, say(`score.${name}`)]), state, "score", draw),
  ];
  return [el("div", { class: "controls" }, menus), panels];
}
