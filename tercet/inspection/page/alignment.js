// Shows which source tokens each output token attended to, now and before training.

const FAINTEST_LINK = 0.02;

/** Returns the width that a line of tokens needs, in pixels, and each token's centre as a share of that width. */
function spaced(tokens) {
  const letterWidth = (letter) => (letter > "\u2e7f" ? 14 : 9); // Chinese characters are wider
  const widths = tokens.map((token) => [...tokenLabel(token)].reduce((sum, letter) => sum + letterWidth(letter), 10));
  let width = 0;
  const centres = widths.map((one) => (width += one) - one / 2);
  return { width, centres: centres.map((centre) => centre / width) };
}

function links(sources, outputs, weight) {
  const [above, below] = [spaced(sources), spaced(outputs)];
  const describe = describeWeight(outputs, sources, weight);
  const pairs = outputs.flatMap((_, r) => sources.map((_, c) => ({ r, c, share: weight(r, c) })));
  const drawn = pairs.filter(({ share }) => share >= FAINTEST_LINK).map(({ r, c, share }) => {
    const [from, to] = [above.centres[c], below.centres[r]];
    const shape = { class: "line", d: `M${from} .14C${from} .5 ${to} .5 ${to} .86`, opacity: Math.min(1, 1.5 * share) };
    return { r, c, path: svg("path", { ...shape, style: `stroke-width: ${1 + 4 * share}`, ...withTooltip(describe(r, c)) }) };
  });
  let held = null; // the token that was clicked. Its lines stay when the pointer leaves.
  const showOnly = (one) => drawn.forEach((link) => (link.path.style.display = !one || link[one.axis] === one.index ? "" : "none"));
  function hold(one) {
    held?.label.setAttribute("aria-pressed", false);
    held = held === one ? null : one;
    held?.label.setAttribute("aria-pressed", true);
    showOnly(held);
  }

  const labels = (tokens, { centres }, y, axis) =>
    tokens.map((token, index) => {
      const one = { axis, index };
      const [enter, leave] = [() => showOnly(one), () => showOnly(held)];
      const place = { x: percent(centres[index]), y, "text-anchor": "middle" };
      const onkeydown = ({ key }) => key === "Enter" && hold(one);
      const handlers = { ...pointing(enter, leave), onclick: () => hold(one), onkeydown, onfocus: enter, onblur: leave };
      const button = { class: "token", role: "button", tabindex: 0, "aria-pressed": false, "aria-label": tokenAt(tokens, index) };
      one.label = svg("text", { ...button, ...place, ...handlers }, tokenLabel(token));
      return one.label;
    });
  const size = { class: "links", style: `min-width: ${Math.max(above.width, below.width)}px` };
  const paths = stretched(drawn.map((link) => link.path));
  return scroller(svg("svg", size, paths, labels(sources, above, "9%", "c"), labels(outputs, below, "96%", "r")));
}

function alignmentView(report, state) {
  const [layers, heads] = report.attention.cross.shape;
  Object.assign(state, { layer: "all", head: "all", ...state });
  const choices = (count) => [["all", say("meanOfAll")], ...range(count).map((index) => [index, index + 1])];
  const body = el("div", { class: "row" });

  function draw() {
    const selected = (choice, count) => (choice === "all" ? range(count) : [+choice]);
    const chosen = selected(state.layer, layers).flatMap((layer) => selected(state.head, heads).map((head) => [layer, head]));
    const [rows, columns] = [report.output_tokens, report.tokens];
    const explanations = [say("alignmentNowNote"), say("alignmentBeforeNote")];
    const cards = versionsOf(report).map(({ name, attention }, index) => {
      const value = (r, c) => chosen.reduce((sum, [layer, head]) => sum + attention.cross.at(layer, head, r, c), 0) / chosen.length;
      const map = heatmap({ label: name, rows, columns, value });
      return card(capitalized(name), explanations[index], map, note(say("linksNote", { faintest: FAINTEST_LINK })), links(columns, rows, value));
    });
    setChildren(body, cards);
  }

  draw();
  const menus = [menu(say("layer"), choices(layers), state, "layer", draw), menu(say("head"), choices(heads), state, "head", draw)];
  return [el("p", { class: "said" }, `${report.texts[0]} → `, outputOf(report)), el("div", { class: "controls" }, menus), body];
}
