// Shows how good a classifier or a tagger is: its scores, which rows to trust, and its mistakes.

const { metrics } = report;
const NOTHING = "(none)";
const ROWS_AT_ONCE = 20;
const MAX_MATRIX_LABELS = 12;
const others = { ...metrics.parts, ...metrics.baselines }; // the scores that the model is compared with
const unit = report.f1_average === "micro" ? "entities" : "rows";
const inLanguage = (words) => words?.[IS_CHINESE ? 1 : 0];
const formatShare = (share) => `${+(100 * share).toFixed(1)}%`;
const labelName = (label) => (label === NOTHING || label === "" ? say("nothing") : label);
const pairName = (pair) => pair.map(labelName).join(" → ");

/** Makes a table whose first column names the rows. A long table scrolls under its header. */
function figures(header, rows) {
  const head = el("thead", {}, el("tr", {}, header.map((name) => el("th", { scope: "col" }, name))));
  const body = rows.map(([name, ...cells]) => el("tr", {}, el("th", { scope: "row" }, name), cells.map((cell) => el("td", {}, cell))));
  return el("div", { class: "scroller long-table", tabindex: 0 }, el("table", { class: "figures" }, head, el("tbody", {}, body)));
}

function scoresCard() {
  const names = ["accuracy", "f1"].filter((name) => name in metrics);
  const line = (title, scores) => [title, ...names.map((name) => formatNumber(scores[name]))];
  const intervals = names.map((name) => metrics.interval[name].map((bound) => formatNumber(bound)).join("–"));
  const baselines = Object.entries(others).map(([name, scores]) => line(inLanguage(report.names[name]), scores));
  const rows = [line(el("b", {}, say("thisModel")), metrics), [say("interval"), ...intervals], ...baselines];
  return card(say("scoresTitle"), say("scoresNote"), figures(["", ...names.map((name) => say(name))], rows));
}

function trustCard() {
  const { curve } = report;
  if (!curve.length) return null;
  const points = curve.map(([share, accuracy]) => [share, accuracy]);
  const levels = metrics.review ?? [];
  const chart = lineChart({
    label: say("trustTitle"),
    xRange: [0, 1],
    yRange: [Math.min(0.9, Math.floor(10 * Math.min(...points.map(([, accuracy]) => accuracy))) / 10), 1],
    xTicks: [0, 0.25, 0.5, 0.75, 1].map((share) => [share, formatShare(share)]),
    xTitle: say("trustAxis"),
    lines: [points],
    points,
    describe(index) {
      const [share, accuracy, score] = curve[index];
      return say("trustTip", { share: formatShare(share), score: formatNumber(score), accuracy: formatNumber(accuracy) });
    },
    marks: points.length > 1 ? levels.filter(({ share }) => share).map(({ share, accuracy }) => [share, accuracy]) : points,
  });
  const rows = levels.map((level) => [formatShare(level.target_accuracy), formatNumber(level.threshold), formatShare(level.share)]);
  const table = levels.length > 0 && [note(say("reviewNote")), figures([say("target"), say("threshold"), say("passes")], rows)];
  return fill(card(say("trustTitle"), say("trustNote"), chart.element, table), { id: "trust" });
}

/** Lists the wrong rows. Returns the panel, and a function that makes a button to show only some of the rows. */
function mistakesCard() {
  const [list, status] = [el("ol", { class: "mistakes" }), el("span", { role: "status" })];
  const more = el("button", { type: "button", onclick: showMore }, say("more"));
  const all = el("button", { type: "button", onclick: () => choose() }, say("showAll"));
  let chosen = [];

  const entry = (one) =>
    el(
      "li",
      {},
      el("p", { dir: "auto" }, one.text),
      el(
        "div",
        {},
        one.file && el("span", {}, one.file),
        one.number && el("span", {}, say("rowNumber", one)),
        el("span", { class: "right" }, say("labelled", { label: labelName(one.true) })),
        el("span", { class: "wrong" }, say("predicted", { label: labelName(one.predicted) })),
        one.score > 0 && el("span", {}, say("scored", { score: formatNumber(one.score) })),
      ),
    );

  function showMore() {
    list.append(...chosen.slice(list.children.length, list.children.length + ROWS_AT_ONCE).map(entry));
    more.hidden = list.children.length === chosen.length;
  }

  function choose(name, isWanted) {
    chosen = report.wrong.filter(({ pairs }) => !name || pairs.some(isWanted));
    const counts = { count: formatCount(name ? chosen.length : report.wrong_total), total: formatCount(metrics.validation_examples) };
    setChildren(status, say(name ? "someMistakes" : "allMistakes", { name, ...counts }));
    all.hidden = !name;
    setChildren(list);
    showMore();
  }

  choose();
  const isCut = report.wrong.length < report.wrong_total;
  const explanation = sentences(say("mistakesNote"), isCut && say("mistakesCut", { count: formatCount(report.wrong.length) }));
  const panel = card(say("mistakesTitle"), explanation, el("div", { class: "controls" }, status, all), list, more);

  function filter(name, isWanted) {
    function onclick() {
      choose(name, isWanted);
      panel.scrollIntoView();
    }
    return el("button", { type: "button", onclick }, name);
  }

  return [fill(panel, { id: "mistakes" }), filter];
}

function pairsCard(filter) {
  const rows = report.confused.map(([pair, count]) => [filter(pairName(pair), ([a, b]) => a === pair[0] && b === pair[1]), count]);
  const hasNothing = report.confused.some(([pair]) => pair.includes(NOTHING));
  const explanation = sentences(say("pairsNote"), hasNothing && say("nothingNote"));
  return rows.length > 0 && fill(card(say("pairsTitle"), explanation, figures([say("pair"), say(unit)], rows)), { id: "pairs" });
}

function labelsCard(filter) {
  const names = ["precision", "recall", "f1"];
  const rows = Object.entries(metrics.per_label)
    .sort(([, a], [, b]) => a.f1 - b.f1)
    .map(([label, one]) => [filter(label, (pair) => pair.includes(label)), ...names.map((name) => formatNumber(one[name], 2)), one.support]);
  const header = ["label", ...names, unit].map((name) => say(name));
  return fill(card(say("labelsTitle"), say("labelsNote", { count: formatCount(rows.length) }), figures(header, rows)), { id: "labels" });
}

function matrixCard({ labels, matrix }) {
  const rows = labels.map((label, index) => [labelName(label), ...matrix[index]]);
  return fill(card(say("matrixTitle"), say("matrixNote"), figures(["", ...labels.map(labelName)], rows)), { id: "matrix" });
}

/** Says which examples were scored. */
function howScored() {
  const values = { count: formatCount(metrics.validation_examples), data: report.validation };
  if (metrics.validated_on_training_data) return say("onTrainingData", values);
  if (metrics.cross_validated) return say("crossValidated", values);
  return say(report.validation ? "onOwnFile" : "heldOut", values);
}

function explanations() {
  const baselines = Object.keys(others).filter((name) => `baseline.${name}` in TEXTS);
  const terms = [
    ...["accuracy", "precision", "recall"].filter((name) => name !== "accuracy" || name in metrics).map((name) => [say(name), say(`term.${name}`)]),
    [say("f1"), sentences(say("term.f1"), say(`term.f1.${report.f1_average}`))],
    [say("interval"), say("term.interval")],
    [say("confidence"), say("term.confidence")],
    ...baselines.map((name) => [inLanguage(report.names[name]), say(`baseline.${name}`)]),
  ];
  const fewer = metrics.baseline_train_examples;
  const method = [
    say("alsoChose"),
    sentences(say("sameExamples"), fewer && say("fewerExamples", { count: formatCount(fewer) })),
    say("intervalMethod"),
    say("private"),
  ];
  return row(card(say("termsTitle"), say("termsNote"), definitions(terms)), card(say("methodTitle"), howScored(), method.map(note)));
}

const [mistakes, filter] = mistakesCard();
const hasSmallMatrix = metrics.confusion?.labels.length <= MAX_MATRIX_LABELS;
setChildren(
  document.querySelector("main"),
  report.verdict && el("p", { class: "lead" }, inLanguage(report.verdict)),
  report.warning && el("p", { class: "lead wrong" }, inLanguage(report.warning)),
  metrics.validated_on_training_data && el("p", { class: "lead wrong" }, howScored()),
  row(scoresCard(), trustCard()),
  row(pairsCard(filter), labelsCard(filter)),
  hasSmallMatrix && row(matrixCard(metrics.confusion)),
  row(mistakes),
);
setChildren(document.querySelector("footer"), explanations());
setUpFrame(
  sentences(
    say("about", { model: say(`model.${report.head}`), count: formatCount(metrics.parameters) }),
    say(report.start ? "startedFrom" : report.is_pretrained ? "startedFromObject" : "startedNew", report),
    say(metrics.train_examples ? "trainedOn" : "trainedOnStream", { count: formatCount(metrics.train_examples ?? 0), data: report.training }),
  ),
);
