// Shows one token's vectors in two contexts.

/** Draws each word in a box. Without `starts`, each token is a word. */
function tokenBoxes(tokens, marked = () => false, starts = null) {
  const words = [];
  tokens.forEach((token, index) => {
    if (!starts || starts[index] || !index) words.push(el("span"));
    words.at(-1).append(el(marked(index) ? "mark" : "span", {}, tokenLabel(token)));
  });
  return el("div", { class: "tokens" }, words);
}

function contextsView({ token, contexts, vectors, cosines }) {
  if (!contexts) return note("No token occurs twice. Give a second text that shares a word with the first.");
  const [, depth, width] = vectors.shape;
  const names = range(depth).map((layer) => (layer ? `layer ${layer}` : "embedding"));
  const ticks = range(depth).filter((layer) => layer % Math.ceil(depth / 14) === 0).map((layer) => [layer, `${layer}`]);
  const chart = axes(900, 200, [0, depth - 1], [Math.min(0, cosines.low), 1], ticks);
  const points = range(depth).map((layer) => [layer, cosines.at(layer)]);
  const dots = points.map(([layer, cosine]) => {
    const text = `${names[layer]}: ${formatNumber(cosine)}`;
    const onfocus = ({ target }) => tip(text, target.getBoundingClientRect().x, target.getBoundingClientRect().y);
    const shape = { cx: chart.x(layer), cy: chart.y(cosine), r: 5, tabindex: 0, "aria-label": text };
    return svg("circle", { ...shape, ...withTooltip(text), onfocus, onblur: () => tip() });
  });

  // A few dimensions are often far larger than the rest, so the colours are scaled to the typical size.
  const typical = range(depth).map((layer) => typicalSize(range(width).map((c) => vectors.at(0, layer, c))));
  const contextCard = ([tokens, start, stop], which) =>
    card(
      `“${token}” in the ${["first", "second"][which]} context`,
      tokenBoxes(tokens, (index) => index >= start && index < stop),
      heatmap({
        rows: names,
        columns: range(width).map(String),
        value: (r, c) => vectors.at(which, r, c) / (typical[r] || 1),
        describe: (r, c) => `${names[r]}, dimension ${c}: ${formatNumber(vectors.at(which, r, c))}`,
        meaning: `${width} dimensions, in units of the layer's typical size`,
        ...{ limit: 2.5, signed: true, numbered: true },
      }),
    );
  const summary = `From ${formatNumber(cosines.at(0))} in the embedding to ${formatNumber(cosines.at(depth - 1))} after the last layer.`;
  const picture = svg("svg", { viewBox: "0 0 900 200", width: 900 }, chart.marks, chart.line(points), dots);
  return [row(contexts.map(contextCard)), row(card("The cosine between the two, by layer", note(summary), picture))];
}
