"""Lets MkDocs build its site from Markdown that is written for the repository.

The two READMEs become the home pages. Any other file outside docs/ joins the site if a page links to it.
"""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

_HOME_PAGES = {"README.md": "index.md", "README.zh.md": "zh/index.md"}
_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+(?=[)#])")  # the path of a link that stays in the repository


def on_config(config: MkDocsConfig) -> None:
    """Replace each folder in the navigation with its pages."""
    for entry in config.nav or ():
        for title, target in entry.items():
            if isinstance(target, str) and target.endswith("/"):
                entry[title] = _pages_in(target, _root(config))


def _pages_in(folder: str, root: Path) -> list[Any]:
    """Return the folder's pages in the order of its README's links. Pages without such a link come last."""
    readme = next((name for name, home in _HOME_PAGES.items() if home.startswith(folder)), "README.md")
    present = sorted(path.relative_to(root).as_posix() for path in root.glob(f"docs/{folder}*.md"))
    linked = [path for path in _linked_files(readme, root) if path in present]
    home = [{"首页": _HOME_PAGES[readme]}] if readme != "README.md" else []
    return home + [_place_in_site(path) for path in dict.fromkeys(linked + present)]


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add the READMEs, and the files outside docs/ that the pages link to."""
    root = _root(config)
    paths = [*_HOME_PAGES, *(f"docs/{file.src_uri}" for file in files.documentation_pages())]
    for path in paths:  # which grows as links are found
        if not path.startswith("docs/"):
            place, source = _place_in_site(path), str(root / path)
            files.append(File.generated(config, place, abs_src_path=source, inclusion=InclusionLevel.NOT_IN_NAV))
        if path.endswith(".md"):
            outside = {one for one in _linked_files(path, root) if not one.startswith("docs/")}
            paths.extend(sorted(outside.difference(paths)))


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Point each link at the place that its file has in the site."""
    path = Path(str(page.file.abs_src_path)).relative_to(_root(config)).as_posix()

    def move(link: re.Match[str]) -> str:
        return posixpath.relpath(_place_in_site(_resolve(link[0], path)), posixpath.dirname(page.file.src_uri) or ".")

    return _LINK.sub(move, markdown)


def on_post_page(output: str, page: Page, config: MkDocsConfig) -> str:
    """Mark the Chinese pages as such, so that a browser chooses a Chinese font."""
    is_chinese = page.file.src_uri.startswith("zh/")
    return output.replace('<html lang="en"', '<html lang="zh-Hans"', 1) if is_chinese else output


def _root(config: MkDocsConfig) -> Path:
    return Path(config.docs_dir).parent


def _linked_files(page: str, root: Path) -> Iterator[str]:
    """Yield the files that a page links to, as paths in the repository. MkDocs reports those that are missing."""
    for link in _LINK.findall((root / page).read_text("utf-8")):
        if (root / (path := _resolve(link, page))).is_file():
            yield path


def _resolve(link: str, page: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def _place_in_site(path: str) -> str:
    return _HOME_PAGES.get(path, path.removeprefix("docs/"))
