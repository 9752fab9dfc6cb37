// Shows which source tokens each output token attended to.

function links(sources, outputs, weight) {
  const widthOf = (tokens) => Math.max(30, 12 + 9 * Math.max(...tokens.map((token) => tokenLabel(token).length)));
  const width = Math.max(480, ...[sources, outputs].map((tokens) => tokens.length * widthOf(tokens)));
  const x = (tokens, index) => ((index + 0.5) * width) / tokens.length;
  const drawn = outputs.flatMap((output, r) =>
    sources.flatMap((source, c) => {
      const [from, to, share] = [x(sources, c), x(outputs, r), weight(r, c)];
      const shape = { class: "line", d: `M${from} 28C${from} 110 ${to} 110 ${to} 192`, opacity: Math.min(1, 1.5 * share) };
      const text = `${tokenLabel(output)} → ${tokenLabel(source)}: ${formatNumber(share, 4)}`;
      const path = () => svg("path", { ...shape, style: `stroke-width: ${1 + 4 * share}`, ...withTooltip(text) });
      return share < 0.02 ? [] : [{ r, c, path: path() }];
    }),
  );
  const showOnly = (keep) => drawn.forEach((link) => (link.path.style.display = keep(link) ? "" : "none"));
  const labels = (tokens, y, axis) =>
    tokens.map((token, index) => {
      const [enter, leave] = [() => showOnly((link) => link[axis] === index), () => showOnly(() => true)];
      const handlers = { onpointerenter: enter, onfocus: enter, onpointerleave: leave, onblur: leave };
      const place = { x: x(tokens, index), y, "text-anchor": "middle" };
      return svg("text", { class: "token", tabindex: 0, ...place, ...handlers }, tokenLabel(token));
    });
  const paths = drawn.map((link) => link.path);
  return svg("svg", { class: "links", width, height: 220 }, paths, labels(sources, 18, "c"), labels(outputs, 212, "r"));
}

function alignmentView(report, state) {
  const cross = report.attention.cross;
  const [layers, heads] = cross.shape;
  Object.assign(state, { layer: "all", head: "all", ...state });
  const choices = (count) => [["all", "mean of all"], ...range(count).map((index) => [index, index + 1])];
  const body = el("div", { class: "row" });

  function draw() {
    const selected = (choice, count) => (choice === "all" ? range(count) : [+choice]);
    const chosen = selected(state.layer, layers).flatMap((layer) => selected(state.head, heads).map((head) => [layer, head]));
    const value = (r, c) => chosen.reduce((sum, [layer, head]) => sum + cross.at(layer, head, r, c), 0) / chosen.length;
    const [rows, columns] = [report.output_tokens, report.tokens];
    setChildren(
      body,
      card("As a heat map", note("A row is an output token."), heatmap({ rows, columns, value, meaning: "weight" })),
      card(
        "As lines",
        note("The source is above. Point at a token to see only its lines; weights under 0.02 are left out."),
        links(columns, rows, value),
      ),
    );
  }

  draw();
  const menus = [menu("Layer", choices(layers), state, "layer", draw), menu("Head", choices(heads), state, "head", draw)];
  return [el("p", { class: "said" }, `${report.texts[0]} → ${report.output}`), el("div", { class: "controls" }, menus), body];
}
