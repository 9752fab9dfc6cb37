// Sets up the header and the tabs. A view is drawn when it is opened, and keeps the user's choices in `states`.

const report = JSON.parse(document.getElementById("data").textContent, (_, value) => (value?.levels ? new Numbers(value) : value));
const views = [
  report.log.length && ["Replay", replayView],
  report.attention.cross && ["Alignment", alignmentView],
  ["Heads", headsView],
  ["One token, two contexts", contextsView],
  ["What it sees", modelInputsView],
].filter(Boolean);
const states = views.map(() => ({}));
let current = 0;

function openView(index) {
  current = (index + views.length) % views.length;
  tabs.forEach((tab, other) => fill(tab, { "aria-selected": other === current, tabindex: other === current ? 0 : -1 }, []));
  tip();
  setChildren(document.querySelector("main"), views[current][1](report, states[current]));
  return tabs[current];
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  openView(current); // a canvas keeps its old colours until it is drawn again
}

const tabs = views.map(([name], index) => el("button", { type: "button", role: "tab", onclick: () => openView(index) }, name));
const onkeydown = ({ key }) => ARROWS[key]?.[1] && openView(current + ARROWS[key][1]).focus();
fill(document.querySelector("nav"), { onkeydown }, tabs);
document.title = `${report.name} · tercet`;
setChildren(document.querySelector("h1"), report.name);
setChildren(document.getElementById("about"), `${report.kind}, ${report.parameters.toLocaleString("en")} parameters`);
document.getElementById("theme").addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
const darkness = matchMedia("(prefers-color-scheme: dark)");
darkness.addEventListener("change", () => setTheme(darkness.matches));
setTheme(darkness.matches);
