// Reads a page's data, and sets up what every page has: its language, its header and its theme.

const report = JSON.parse(document.getElementById("data").textContent, (_, value) => (value?.levels ? new Numbers(value) : value));

/** Fills the header. `redraw` is called at once, and whenever the theme changes. */
function setUpFrame(about, redraw = () => {}) {
  const root = document.documentElement;
  function setTheme(dark) {
    root.dataset.theme = dark ? "dark" : "light";
    redraw();
  }

  root.lang = LANGUAGE;
  document.title = `${report.name} · tercet`;
  setChildren(document.querySelector("h1"), report.name);
  setChildren(document.getElementById("about"), about);
  fill(document.getElementById("theme"), { onclick: () => setTheme(root.dataset.theme !== "dark") }, [say("theme")]);
  const darkness = matchMedia("(prefers-color-scheme: dark)");
  darkness.addEventListener("change", () => setTheme(darkness.matches));
  setTheme(darkness.matches);
}
