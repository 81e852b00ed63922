"""A MkDocs hook that brings the files outside docs/ into the site.

Links are written as they work in the repository. Here each is pointed at its page of the site, and
one that has no target is left for the strict build to report.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page
from pymdownx.slugs import slugify

ROOT = Path(__file__).parent.parent
EXAMPLES = [x.relative_to(ROOT).as_posix() for x in sorted(ROOT.glob("examples/**/*.py"))]
FOLDERS = sorted({posixpath.dirname(path) for path in EXAMPLES})
#: From a path in the repository to its page.
PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "CHANGELOG.md",
    "CONTRIBUTING.md": "CONTRIBUTING.md",
    **{path: f"{path}.md" for path in ("LICENSE", *EXAMPLES, *FOLDERS)},
}
SOURCES = {page: path for path, page in PAGES.items()}


def _as_markdown(path: str) -> str:
    if path in FOLDERS:
        inside = (x for x in EXAMPLES if posixpath.dirname(x) == path)
        links = (f"- [{x}]({posixpath.relpath(x, posixpath.dirname(path) or '.')})" for x in inside)
        return "\n".join([f"# {path}\n", *links])
    text = (ROOT / path).read_text(encoding="utf-8")
    language = "python" if path in EXAMPLES else "text"
    return text if path.endswith(".md") else f"# {path}\n\n```{language}\n{text}```\n"


def on_config(config: MkDocsConfig) -> None:
    """Gives headings the anchors that they have in the repository."""
    config.mdx_configs.setdefault("toc", {})["slugify"] = slugify(case="lower")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for path, page in PAGES.items():
        inclusion = InclusionLevel.INCLUDED if path.endswith(".md") else InclusionLevel.NOT_IN_NAV
        files.append(File.generated(config, page, content=_as_markdown(path), inclusion=inclusion))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    here = page.file.src_uri
    folder = posixpath.dirname(SOURCES.get(here, f"docs/{here}"))

    def in_site(link: re.Match[str]) -> str:
        path = posixpath.normpath(posixpath.join(folder, link[0]))
        if path not in PAGES and not (path.startswith("docs/") and (ROOT / path).exists()):
            return link[0]
        target = PAGES.get(path, path.removeprefix("docs/"))
        return posixpath.relpath(target, posixpath.dirname(here) or ".")

    return re.sub(r"(?<=\]\()[\w./-]+(?=[#)])", in_site, markdown)
