// Shows the model's inputs: which keys each query sees, the positions and, for BERT, words and masking.

const POSITIONS = {
  sinusoidal: "Sines, then cosines, of falling frequency. They are added to the embeddings.",
  learned: "Each position has a learned vector, which is added to the embedding.",
  rotary: "Nothing is added. Each head's queries and keys are rotated; the map shows the sines and cosines of the angles.",
  relative: "Nothing is added. Each head adds a learned number to a score, by the distance from the query to the key.",
  none: "This model has no position encoding.",
};

function visibilityCards(report, kind) {
  const [rows, columns] = labelsOf(report, kind);
  const [visible, cells] = [report.visible[kind], rows.length * columns.length];
  const pattern = (layer) => visible.values.subarray(layer * cells, (layer + 1) * cells).join("");
  const patterns = Map.groupBy(range(visible.shape[0]), pattern);
  return [...patterns.values()].map((layers) => {
    const which = patterns.size > 1 ? `, layer ${layers.map((layer) => layer + 1).join(", ")}` : "";
    const value = (r, c) => visible.at(layers[0], r, c);
    const describe = (r, c) => `${tokenLabel(rows[r])} ${value(r, c) ? "sees" : "cannot see"} ${tokenLabel(columns[c])}`;
    const map = heatmap({ rows, columns, value: (r, c) => value(r, c) / 3, describe, limit: 1, meaning: "visibility" });
    const swatch = el("b", { style: "background: var(--more); opacity: 0.55; height: 12px" });
    setChildren(map.querySelector(".legend"), swatch, "the row sees the column");
    return card(`Who sees whom: ${KINDS[kind]}${which}`, map);
  });
}

function modelInputsView(report) {
  const { positions, position_encoding: encoding, masking, tokens } = report;
  const table =
    positions &&
    heatmap({
      rows: tokens,
      columns: range(positions.shape[1]).map(String),
      value: (r, c) => positions.at(r, c),
      describe: (r, c) => `position ${r}, dimension ${c}: ${formatNumber(positions.at(r, c))}`,
      limit: Math.min(Math.max(positions.high, -positions.low), 3 * typicalSize(positions.values)),
      ...{ meaning: "by dimension", signed: true, numbered: true },
    });
  const draws = Object.entries(masking?.draws ?? {}).map(([name, draw]) => [
    note(`Masked ${name}. Of the marked tokens, 80% become the mask, 10% another token, and 10% stay.`),
    tokenBoxes(draw.tokens, (index) => draw.chosen[index], masking.starts),
  ]);
  const words = () => tokenBoxes(tokens, undefined, masking.starts);
  return [
    masking && row(card("Words and masking", note(`A box is a ${masking.starts ? "word" : "token"}.`), words(), draws)),
    row(
      Object.keys(report.visible).map((kind) => visibilityCards(report, kind)),
      card(`Positions: ${encoding}`, note(POSITIONS[encoding] ?? "They are added to the embeddings."), table),
    ),
  ];
}
