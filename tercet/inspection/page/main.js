// Sets up the tabs. A view is drawn when it is opened, and keeps the user's choices in `states`.

const views = [
  report.log.length && ["replay", replayView],
  report.attention.cross && ["alignment", alignmentView],
  ["heads", headsView],
  ["contexts", contextsView],
  ["inputs", modelInputsView],
].filter(Boolean);
const states = views.map(() => ({}));
const viewInAddress = () => Math.max(0, views.findIndex(([name]) => location.hash === `#${name}`));
let current = viewInAddress();

function openView(index) {
  current = (index + views.length) % views.length;
  tabs.forEach((tab, other) => fill(tab, { "aria-selected": other === current, tabindex: other === current ? 0 : -1 }));
  hideTip();
  setChildren(document.querySelector("main"), views[current][1](report, states[current]));
}

/** Opens a view, and names it in the address, so that a reload or a link opens it too. */
function chooseView(index) {
  openView(index);
  tabs[current].focus();
  const isInNotebook = location.protocol === "about:"; // a notebook's frame has no address of its own
  if (!isInNotebook) history.replaceState(null, "", new URL(`#${views[current][0]}`, location.href));
}

const tabs = views.map(([name], index) => el("button", { type: "button", role: "tab", onclick: () => chooseView(index) }, say(`view.${name}`)));
const onTabKey = ({ key }) => ARROWS[key]?.[1] && chooseView(current + ARROWS[key][1]);
fill(document.querySelector("nav"), { role: "tablist", onkeydown: onTabKey, "aria-label": say("views") }, tabs);
fill(document.querySelector("main"), { role: "tabpanel" });
addEventListener("hashchange", () => openView(viewInAddress()));

setChildren(document.querySelector("footer"), tokenGlossary(report), note(say("howToRead")));
const about = say("about", { model: say(`model.${report.head}`), count: formatCount(report.parameters) });
setUpFrame(about, () => openView(current)); // a canvas keeps its old colours until it is drawn again
