"""MkDocs hooks that add files from outside docs/ to the site: the README, notebooks and sources.

Links are written relative to the repository. The site's root is docs/, so the hooks rewrite them.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel
from nbconvert import HTMLExporter

ROOT = Path(__file__).resolve().parent.parent
RELATIVE_LINK_PATTERN = re.compile(r"(?<=\]\()(?!https?:|#)[^)#\s]+(?=[)#])")
EXTERNAL_PAGES = {
    "index.md": "README.md",
    "notebooks/index.md": "notebooks/README.md",
    "CHANGELOG.md": "CHANGELOG.md",
    "CONTRIBUTING.md": "CONTRIBUTING.md",
}
NOTEBOOK_HEADER = """
<style>
main { max-width: 1000px; margin: auto }
.jp-RenderedSVG img { max-width: 100%; height: auto }
.jp-RenderedMarkdown .highlight { margin-bottom: 1em }
</style>
<nav class="jp-RenderedHTMLCommon"><a href="../index.html">autograd-core</a> /
<a href="index.html">The course</a></nav>
"""


def to_site_path(path: str) -> str:
    """Map a repository path to its site path. Source files become .txt, which browsers display."""
    path = path.removeprefix("docs/").replace("README.md", "index.md").replace(".ipynb", ".html")
    return path if path.endswith((".md", ".html", ".svg", ".png")) else f"{path}.txt"


def resolve_link(page: str, link: str) -> str:
    """Return the repository path that `link` refers to, from the site path `page`."""
    directory = posixpath.dirname(EXTERNAL_PAGES.get(page, f"docs/{page}"))
    return posixpath.normpath(posixpath.join(directory, link))


def on_config(config):
    manual_section = (ROOT / "README.md").read_text("utf-8").partition("## Manual")[2]
    rows = re.findall(r"^\| \[(.+?)\]\((.+?)\)", manual_section, re.M)
    config.nav = [{"Start": "index.md"}]
    for title, path in rows:
        pages = to_site_path(path)
        if path.startswith("docs/reference/"):
            reference_pages = sorted(
                f"reference/{page.name}" for page in ROOT.glob("docs/reference/*.md")
            )
            pages = list(dict.fromkeys([pages, *reference_pages]))
        config.nav.append({title: pages})


def on_files(files, config):
    def add_file(path, content):
        files.append(
            File.generated(
                config, to_site_path(path), content=content, inclusion=InclusionLevel.INCLUDED
            )
        )

    for path in EXTERNAL_PAGES.values():
        add_file(path, (ROOT / path).read_text("utf-8"))
    linked_paths = {
        resolve_link(page.src_uri, link)
        for page in files.documentation_pages()
        for link in RELATIVE_LINK_PATTERN.findall(page.content_string)
    }
    for path in sorted(linked_paths):
        if path.endswith(".ipynb"):
            add_file(path, render_notebook(ROOT / path))
        elif to_site_path(path).endswith(".txt") and (ROOT / path).is_file():
            # The byte order mark tells browsers the encoding.
            add_file(path, (ROOT / path).read_text("utf-8").encode("utf-8-sig"))


def on_page_markdown(markdown, page, **_):
    def rewrite_link(match):
        target = to_site_path(resolve_link(page.file.src_uri, match[0]))
        return posixpath.relpath(target, posixpath.dirname(page.file.src_uri) or ".")

    return RELATIVE_LINK_PATTERN.sub(rewrite_link, markdown)


def render_notebook(notebook: Path) -> str:
    exporter = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True)
    html, _ = exporter.from_filename(notebook)

    def rewrite_link(match):
        target = to_site_path(posixpath.normpath(f"notebooks/{match[0]}"))
        return posixpath.relpath(target, "notebooks").replace(".md", ".html")

    html = re.sub(r'(?<=href=")[\w./-]+\.(?:ipynb|md)(?=["#])', rewrite_link, html)
    # With automatic line breaks, MathJax lets one formula take a table's whole width.
    html = html.replace("automatic: true", "automatic: false")
    return html.replace("<main>", f"<main>{NOTEBOOK_HEADER}", 1)
