// Draws a matrix as colours, with labels and a legend. The pointer or the arrow keys show each number.

const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Draws one pixel for each cell; `limit` gets the full colour. A square root keeps small weights visible. */
function pixels(rows, columns, value, limit, signed = false) {
  const [none, more, less] = ["none", "more", "less"].map((name) =>
    theme(name).match(/\w\w/g).map((pair) => parseInt(pair, 16)),
  );
  const canvas = el("canvas", { width: columns, height: rows });
  const image = new ImageData(columns, rows);
  for (let cell = 0; cell < rows * columns; cell++) {
    const share = value(Math.floor(cell / columns), cell % columns) / (limit || 1);
    const full = share < 0 ? less : more;
    const strength = Math.min(1, signed ? Math.abs(share) : Math.sqrt(share));
    for (let channel = 0; channel < 3; channel++) {
      image.data[4 * cell + channel] = none[channel] + (full[channel] - none[channel]) * strength;
    }
    image.data[4 * cell + 3] = 255;
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function largest(rows, columns, value) {
  let found = 0;
  for (let r = 0; r < rows; r++) for (let c = 0; c < columns; c++) found = Math.max(found, Math.abs(value(r, c)));
  return found;
}

function legend(limit, signed, meaning) {
  const colours = signed ? "var(--less), var(--none), var(--more)" : "var(--none), 25%, var(--more)";
  const bar = el("i", { style: `background: linear-gradient(to right, ${colours})` });
  return el("div", { class: "legend" }, signed ? formatNumber(-limit, 2) : "0", bar, formatNumber(limit, 2), el("span", {}, meaning));
}

/** Draws a heat map. `rows` and `columns` are labels. With `numbered`, the columns are thin and have no labels. */
function heatmap({ rows, columns, value, meaning, limit, signed = false, numbered = false, width = 400, describe }) {
  limit ??= largest(rows.length, columns.length, value);
  describe ??= (r, c) => `${tokenLabel(rows[r])} → ${tokenLabel(columns[c])}: ${formatNumber(value(r, c), 4)}`;
  const side = Math.max(13, Math.min(30, Math.floor(width / Math.max(rows.length, numbered ? 0 : columns.length))));
  const across = numbered ? width / columns.length : side;
  const canvas = el("canvas", { tabindex: 0, role: "img", "aria-label": `${meaning}. The arrow keys read the numbers.` });
  const pen = canvas.getContext("2d");
  const font = `${Math.min(14, side - 1)}px ${getComputedStyle(document.body).fontFamily}`;
  pen.font = font;
  const labelWidth = (labels) => Math.min(110, Math.max(...labels.map((label) => pen.measureText(tokenLabel(label)).width)));
  const [left, top] = [Math.ceil(labelWidth(rows)) + 8, numbered ? 0 : Math.ceil(Math.max(14, labelWidth(columns))) + 8];
  const [wide, high] = [across * columns.length, side * rows.length];
  const picture = pixels(rows.length, columns.length, value, limit, signed);
  Object.assign(canvas, { width: (left + wide) * devicePixelRatio, height: (top + high) * devicePixelRatio });
  Object.assign(canvas.style, { width: `${left + wide}px`, height: `${top + high}px` });
  let chosen = null;

  function draw() {
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font, imageSmoothingEnabled: false, textBaseline: "middle", textAlign: "right" });
    pen.fillStyle = pen.strokeStyle = theme("ink");
    pen.drawImage(picture, left, top, wide, high);
    rows.forEach((label, r) => pen.fillText(tokenLabel(label), left - 6, top + (r + 0.5) * side, left - 8));
    (numbered ? [] : columns).forEach((label, c) => {
      const upright = labelWidth([label]) <= side;
      pen.save();
      pen.textAlign = upright ? "center" : "left";
      pen.translate(left + (c + 0.5) * side, top - (upright ? 11 : 6));
      pen.rotate(upright ? 0 : -Math.PI / 2);
      pen.fillText(tokenLabel(label), 0, 0, upright ? side : top - 8);
      pen.restore();
    });
    if (chosen) pen.strokeRect(left + chosen[1] * across, top + chosen[0] * side, across, side);
  }

  function choose(cell) {
    const box = canvas.getBoundingClientRect();
    chosen = cell;
    draw();
    if (cell) tip(describe(...cell), box.left + left + (cell[1] + 0.5) * across, box.top + top + (cell[0] + 0.5) * side);
    else tip();
  }

  const handlers = {
    onpointermove({ offsetX, offsetY }) {
      const [r, c] = [Math.floor((offsetY - top) / side), Math.floor((offsetX - left) / across)];
      choose(r in rows && c in columns ? [r, c] : null);
    },
    onkeydown(event) {
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      const [[r, c], [down, right]] = [chosen ?? [0, 0], ARROWS[event.key]];
      choose([clamp(r + down, rows.length - 1), clamp(c + right, columns.length - 1)]);
    },
    onfocus: () => choose(chosen ?? [0, 0]),
    onpointerleave: () => choose(null),
    onblur: () => choose(null),
  };
  draw();
  return el("div", { class: left + wide > 520 ? "heatmap wide" : "heatmap" }, fill(canvas, handlers, []), legend(limit, signed, meaning));
}
