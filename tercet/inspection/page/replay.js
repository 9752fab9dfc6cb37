// Shows the loss curve, and the model's output for one input at several training steps.

function replayView(report, state) {
  const { log, replay } = report;
  const last = Math.max(...[...log, ...replay].map((point) => point.step));
  const series = (key) => log.filter((line) => line[key] != null).map((line) => [Math.log1p(line.step), line[key]]);
  const [training, validation] = [series("loss"), series("eval_loss")];
  const top = Math.max(1e-9, ...[...training, ...validation].map(([, loss]) => loss));
  const powers = range(9).map((power) => 10 ** power).filter((step) => step <= last);
  const ticks = [0, ...powers].map((step) => [Math.log1p(step), step.toLocaleString("en")]);
  const chart = axes(520, 250, [0, Math.log1p(last)], [0, top], ticks);
  const xOf = (snapshot) => chart.x(Math.log1p(snapshot.step));
  const nearest = (items, distance) => items.reduce((best, one) => (distance(one) < distance(best) ? one : best));

  const cursor = svg("path", { class: "line", "stroke-dasharray": "3 3", style: "stroke-width: 1" });
  const dots = replay.map((snapshot) => svg("circle", { cx: xOf(snapshot), cy: chart.y(0), r: 3.5 }));
  const lines = [chart.line(training), chart.line(validation, "other")];
  const curve = svg("svg", { class: "curve", viewBox: "0 0 520 250" }, chart.marks, lines, cursor, dots);
  const pointed = (at) => ((at.clientX - curve.getBoundingClientRect().left) * 520) / curve.getBoundingClientRect().width;
  const handlers = {
    onclick: (at) => replay.length && go(replay.indexOf(nearest(replay, (one) => Math.abs(xOf(one) - pointed(at))))),
    onpointerleave: () => tip(),
    onpointermove(at) {
      const line = nearest(log, (one) => Math.abs(xOf(one) - pointed(at)));
      const more = line.eval_loss == null ? "" : `, validation ${formatNumber(line.eval_loss)}`;
      tip(`step ${line.step}: training ${formatNumber(line.loss)}${more}`, at.clientX, at.clientY);
    },
  };
  fill(curve, handlers, []);
  const key = (colour, text) => [el("b", { style: `background: var(--${colour})` }), text];
  const keys = el("div", { class: "legend" }, key("more", "training"), key("less", "validation"), el("span", {}, "○ snapshot"));
  const curveCard = card("Loss, by step on a logarithmic scale", curve, keys);
  if (!replay.length) return [row(curveCard), note("This run recorded no snapshots.")];

  const slider = el("input", { type: "range", max: replay.length - 1, "aria-label": "Snapshot" });
  slider.addEventListener("input", () => go(+slider.value));
  const entries = replay.map(({ step, output }, index) =>
    el("button", { type: "button", tabindex: -1, onclick: () => go(index) }, el("span", {}, step), el("span", {}, output)),
  );
  const timeline = el("div", { class: "timeline", tabindex: -1 }, entries);
  const moment = el("section", { class: "card", id: "moment" });

  function go(index) {
    const { step, loss, input, output, expected, alignment } = replay[index];
    state.snapshot = slider.value = index;
    slider.setAttribute("aria-valuetext", `step ${step}`);
    cursor.setAttribute("d", `M${xOf(replay[index])} 12V${chart.y(0)}`);
    dots.forEach((dot, other) => dot.classList.toggle("chosen", other === index));
    entries.forEach((entry, other) => entry.setAttribute("aria-current", other === index));
    requestAnimationFrame(() => (timeline.scrollTop = entries[index].offsetTop - timeline.clientHeight / 2));
    const field = (name, text, kind = "") => text != null && [el("dt", {}, name), el("dd", { class: kind }, text)];
    setChildren(
      moment,
      el("h2", {}, `Step ${step.toLocaleString("en")}${step === 0 ? ", before training" : `, loss ${formatNumber(loss)}`}`),
      el("dl", {}, field("input", input), field("the model", output, "said"), field("expected", expected)),
      alignment &&
        heatmap({
          rows: alignment.output,
          columns: alignment.source,
          value: (r, c) => alignment.weights[r][c],
          meaning: "cross attention, mean of all heads",
        }),
    );
  }

  go(state.snapshot ?? replay.length - 1);
  return [el("div", { class: "controls" }, "Training", slider), row(fill(curveCard, {}, [timeline]), moment)];
}
