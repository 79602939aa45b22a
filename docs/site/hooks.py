"""Lets MkDocs build pages that are written to be read on GitHub too, with nothing fetched from the network."""

import html
import re
from pathlib import Path

import griffe
from latex2mathml.converter import convert
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]


class HideUnknown(griffe.Extension):
    """`**unknown` only catches misspelt arguments."""

    def on_function_instance(self, *, func, **_):
        if "unknown" in func.parameters:
            del func.parameters["unknown"]


def on_files(files, config):
    """The changelog and the example scripts become pages."""
    pages = {"CHANGELOG.md": (ROOT / "CHANGELOG.md").read_text("utf-8").replace("](docs/", "](")}
    for script in sorted(ROOT.glob("examples/*.py")):
        pages[f"examples/{script.stem}.md"] = f"# examples/{script.name}\n\n```python\n{script.read_text('utf-8')}```"
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown, **_):
    return re.sub(r"\]\(\.\./(examples/\w+|CHANGELOG)\.(?:py|md)\)", r"](\1.md)", markdown)


def _mathml(match):
    return convert(html.unescape(match[2]), display="block" if match[1] == "div" else "inline")


def on_page_content(page_html, **_):
    # GitHub needs a bar in a table's code escaped, and Python-Markdown would show the backslash.
    page_html = re.sub(r"<td>.*?</td>", lambda cell: cell[0].replace(r"\|", "|"), page_html)
    return re.sub(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', _mathml, page_html, flags=re.DOTALL)
