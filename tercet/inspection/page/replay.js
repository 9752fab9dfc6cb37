// Shows the loss curve, and the model's output for one input at several training steps.

/** Names the losses of a point of the curve. The tip and the snapshot both show these lines, so the two agree. */
function lossLines({ first_step: first, step, loss, eval_loss: validation }) {
  const values = { loss: formatNumber(loss), first: formatCount(first), step: formatCount(step) };
  const lines = [say(first < step ? "meanLoss" : "stepLoss", values)];
  if (validation != null) lines.push(say("validationLoss", { ...values, loss: formatNumber(validation) }));
  return lines;
}

function lossChart({ log, replay }, picked) {
  const last = Math.max(...[...log, ...replay].map((point) => point.step));
  const series = (key) => log.filter((line) => line[key] != null).map((line) => [Math.log1p(line.step), line[key]]);
  const lines = [series("loss"), series("eval_loss")];
  const powers = range(9).map((power) => 10 ** power).filter((step) => step <= last);
  return lineChart({
    label: say("lossTitle"),
    xRange: [0, Math.log1p(last)],
    yRange: [0, Math.max(1e-9, ...lines.flat().map(([, loss]) => loss))],
    xTicks: [0, ...powers].map((step) => [Math.log1p(step), formatCount(step)]),
    xTitle: say("lossAxis"),
    lines,
    points: log.map((line) => [Math.log1p(line.step), line.loss ?? 0]),
    describe: (index) => lossLines(log[index]).join("\n"),
    marks: replay.map(({ step }) => [Math.log1p(step), 0]),
    picked,
  });
}

const outputOf = ({ output }) => (output.trim() ? el("span", { class: "output" }, output) : el("i", {}, say("writesNothing")));

/** Marks an output as right or wrong, if the snapshot has an expected output. */
function verdictOf({ output, expected }) {
  if (expected == null) return null;
  const verdict = output.trim() === expected.trim() ? "right" : "wrong";
  return el("span", { class: `verdict ${verdict}` }, say(verdict));
}

function snapshotCard({ log, head }, snapshot) {
  const { step, input, expected, alignment } = snapshot;
  const point = log.find((line) => line.first_step <= step && step <= line.step);
  const fields = [
    [say("input"), input],
    [say("output"), [el("span", { class: "said" }, outputOf(snapshot)), " ", verdictOf(snapshot)]],
    [say("expected"), expected],
  ];
  const map = () =>
    heatmap({ label: say("view.alignment"), rows: alignment.output, columns: alignment.source, value: (r, c) => alignment.weights[r][c] });
  const content = card(
    say(step ? "step" : "stepZero", { step: formatCount(step) }),
    sentences(say("snapshotNote"), `snapshot.${head}` in TEXTS && say(`snapshot.${head}`), expected != null && say("verdictNote")),
    definitions(fields.filter(([, value]) => value != null)),
    point && el("p", { class: "losses" }, lossLines(point).join("\n")),
    alignment && [map(), note(say("alignmentNote"))],
  );
  return fill(content, { id: "moment" });
}

function replayView(report, state) {
  const { replay } = report;
  const chart = lossChart(report, go);
  const key = (colour, text) => el("span", {}, el("b", { style: `background: var(--${colour})` }), text);
  const keys = el("div", { class: "legend" }, key("more", say("training")), key("less", say("validation")), `○ ${say("snapshot")}`);
  const curveCard = card(say("lossTitle"), say("lossNote"), chart.element, keys);
  if (!replay.length) return [row(curveCard), note(say("noSnapshots"))];

  const slider = el("input", { type: "range", max: replay.length - 1, oninput: () => go(+slider.value) });
  const entries = replay.map((snapshot, index) =>
    el("button", { type: "button", tabindex: -1, onclick: () => show(index) }, el("span", {}, snapshot.step), outputOf(snapshot), verdictOf(snapshot)),
  );
  const timeline = el("div", { class: "timeline", tabindex: -1 }, entries);
  const panels = row(fill(curveCard, {}, [timeline]), el("section"));

  function show(index) {
    state.snapshot = slider.value = index;
    slider.setAttribute("aria-valuetext", say("step", { step: replay[index].step }));
    chart.highlight(index);
    entries.forEach((entry, other) => entry.setAttribute("aria-current", other === index));
    panels.lastChild.replaceWith(snapshotCard(report, replay[index]));
  }

  /** Shows a snapshot that was chosen outside the list, and scrolls the list to it. */
  function go(index) {
    show(index);
    requestAnimationFrame(() => (timeline.scrollTop = entries[index].offsetTop - timeline.clientHeight / 2));
  }

  go(state.snapshot ?? replay.length - 1);
  return [el("div", { class: "controls" }, el("label", { class: "slider" }, say("slider"), slider)), panels];
}
