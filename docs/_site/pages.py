"""A MkDocs hook that adds the README, the changelog, the examples and the API reference.

The manual links to files of the repository, so that it reads well there too. On the site, each such
link leads to the page that was made from the file.
"""

import ast
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
MODULES = {
    name: (DOCS / target).resolve()
    for name, target in re.findall(
        r"^\| \[`([\w.]+)`\]\((.+?)\)", (DOCS / "api.md").read_text("utf-8"), re.M
    )
}
PAGE_OF = {
    ROOT / "README.md": "index.md",
    ROOT / "CHANGELOG.md": "changelog.md",
    ROOT / "examples": "examples/index.md",
    **{script: f"examples/{script.stem}.md" for script in EXAMPLES},
    **{source: f"api/{name}.md" for name, source in MODULES.items()},
}
CODE_OR_LINK = re.compile(r"```.*?```|`[^`]*`|\]\((?!https?:)([^)#]+)", re.S)
BASES = {
    "Learner": "ocofast.Learner",
    "Domain": "ocofast.Domain",
    "Losses": "ocofast.losses.Losses",
}
SOURCE_SUFFIXES = (".py", ".pyx", ".pxd", ".pxi", ".c", ".h", ".toml")


def on_config(config: MkDocsConfig) -> None:
    sections = {title: pages for entry in config.nav[1:-1] for title, pages in entry.items()}
    sections["Examples"] += [
        "examples/index.md",
        *({each.name: PAGE_OF[each]} for each in EXAMPLES),
    ]
    sections["API reference"] += [{"Modules": "api.md"}]
    sections["API reference"] += [{name: PAGE_OF[source]} for name, source in MODULES.items()]


def on_files(files: Files, config: MkDocsConfig) -> None:
    written = [ROOT / "README.md", ROOT / "CHANGELOG.md"]
    made = {PAGE_OF[page]: page.read_text("utf-8") for page in written}
    made |= {PAGE_OF[source]: _reference(name) for name, source in MODULES.items()}
    made[PAGE_OF[ROOT / "examples"]] = "# Examples\n\n" + _table_of_examples()
    for uri, content in [*made.items(), *(each for path in EXAMPLES for each in _example(path))]:
        files.append(File.generated(config, uri, content=content))
    linked = {path for page in [*written, *DOCS.glob("*.md")] for path in _linked_from(page)}
    for path in linked - PAGE_OF.keys():
        if path.exists() and not path.is_relative_to(DOCS):
            unlisted = InclusionLevel.NOT_IN_NAV
            files.append(
                File.generated(config, _uri(path), content=_listing(path), inclusion=unlisted)
            )


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    uri = page.file.src_uri
    if "/" in uri:  # a generated page, whose links are the site's already
        return markdown
    folder = ROOT if uri in PAGE_OF.values() else DOCS

    def relinked(match: re.Match[str]) -> str:
        return f"]({_uri((folder / match[1]).resolve())}" if match[1] else match[0]

    return CODE_OR_LINK.sub(relinked, markdown)


def _uri(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    return PAGE_OF.get(path) or f"source/{path.relative_to(ROOT).as_posix().lstrip('.')}.md"


def _linked_from(page: Path) -> list[Path]:
    targets = CODE_OR_LINK.findall(page.read_text("utf-8"))
    return [(page.parent / target).resolve() for target in targets if target]


def _listing(path: Path) -> str:
    """The text of a file, or of the sources in a folder."""
    sources = sorted(each for each in path.rglob("*") if each.suffix in SOURCE_SUFFIXES)
    return f"# {path.relative_to(ROOT).as_posix()}\n\n" + "".join(
        f'```{each.suffix[1:]} title="{each.relative_to(path.parent).as_posix()}"\n'
        f"{each.read_text('utf-8')}```\n\n"
        for each in sources or [path]
    )


def _parts(script: Path) -> tuple[str, str, str]:
    """The first line of its docstring, the rest of that, and its code."""
    source = script.read_text("utf-8")
    module = ast.parse(source)
    title, _, description = (ast.get_docstring(module) or "").partition("\n")
    code = "\n".join(source.splitlines()[module.body[0].end_lineno :])
    return title.removesuffix("."), description.strip(), code.strip()


def _table_of_examples() -> str:
    rows = (f"| [`{each.name}`]({each.stem}.md) | {_parts(each)[0]} |\n" for each in EXAMPLES)
    return (
        "Each page shows a script from `examples/`, with the output and the figures that it made "
        "when this site was built.\n\n| Script | Shows |\n| --- | --- |\n" + "".join(rows)
    )


def _example(script: Path) -> Iterator[tuple[str, str | bytes]]:
    """Run it, and yield its page and its figures."""
    # StatsForecast needs an older pandas, so the Makefile installs it in a folder of its own.
    paths = [ROOT, *([Path(sys.prefix, "statsforecast")] if "statsforecast" in script.name else [])]
    environment = os.environ | {"MPLBACKEND": "Agg", "PYTHONPATH": os.pathsep.join(map(str, paths))}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, script]
        output = subprocess.check_output(command, cwd=folder, env=environment, text=True)
        figures = {each.name: each.read_bytes() for each in Path(folder).glob("*.png")}
    title, description, code = _parts(script)
    images = "".join(f"![{title}]({name})\n\n" for name in figures)
    page = (
        f"# {title}\n\n{description}\n\n{images}## Output\n\n```text\n{output}```\n\n"
        f'## Code\n\n```python title="examples/{script.name}"\n{code}\n```\n'
    )
    yield PAGE_OF[script], page
    yield from ((f"examples/{name}", data) for name, data in figures.items())


def _reference(name: str) -> str:
    """The module's docstring, and then its public names in alphabetical order."""
    module = griffe.load(name, search_paths=[ROOT], resolve_aliases=True)
    public = [each for each in module.members.values() if _is_public(each) and not each.is_module]
    public.sort(key=lambda each: each.name.lower())
    options = "{members: false, show_root_heading: false, show_root_toc_entry: false}"
    index = "".join(f"| [`{each.name}`][{each.path}] | {_summary(each)} |\n" for each in public)
    return (
        f"# {name}\n\n::: {name}\n    options: {options}\n\n"
        f"| Name | Summary |\n| --- | --- |\n{index}\n" + "".join(map(_entry, public))
    )


def _is_public(member: Any) -> bool:
    return member.is_public and not member.name.startswith("_")


def _summary(member: Any) -> str:
    return member.docstring.lines[0].replace("|", "&#124;") if member.docstring else ""


def _entry(target: Any) -> str:
    """A class leaves out what it inherits from one of `BASES`, and links to that instead."""
    if not target.is_class:
        return f"::: {target.path}\n\n"
    bases = [base for base in target.mro() if base.name in BASES and base.name != target.name]
    shared = {member.canonical_path for base in bases for member in base.all_members.values()}
    shown = [
        name
        for name, member in target.all_members.items()
        if _is_public(member)
        and (member.docstring or member.is_function or member.value is None)  # no bare assignment
        and member.canonical_path not in shared
    ]
    links = "".join(f"It also has the members of [`{b.name}`][{BASES[b.name]}].\n\n" for b in bases)
    options = f"{{members: {shown or False}, inherited_members: {shown}}}"
    return f"::: {target.path}\n    options: {options}\n\n{links}"
