"""Sphinx settings. From the repository's root: `sphinx-build -W -c docs . site`.

The root is the source directory, so one relative link serves both the repository and the site.
"""

import ast
import re
import shutil
from pathlib import Path

from docutils import nodes
from sphinx.addnodes import pending_xref

import survacc

project, release = "survacc", survacc.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "tutorials/*"]
exclude_patterns = [".venv", "docs/conf.py", "docs/_templates"]
source_suffix = {".rst": "restructuredtext", ".md": "markdown", ".py": "markdown"}
templates_path = [str(Path(__file__).parent / "_templates")]
myst_heading_anchors = 3
smartquotes_action = "D"  # dashes only

default_role = "literal"
autodoc_typehints = "none"
autosummary_ignore_module_all = False
napoleon_use_ivar = True
napoleon_use_param = napoleon_use_rtype = False

html_theme, html_title = "furo", f"survacc {release}"
html_show_copyright = html_copy_source = False

# In the manual, these are more often a keyword or a column than the function of that name.
AMBIGUOUS = {"landmark", "metric"}


def toctree(targets, caption=""):
    option = f":caption: {caption}\n" if caption else ""
    return f"\n```{{toctree}}\n:hidden:\n{option}\n" + "\n".join(targets) + "\n```\n"


def complete_page(app, name, source):
    """Make a page of each tutorial script, and the sidebar from the tables that list the pages."""
    text = source[0]
    if app.env.doc2path(name).suffix == ".py":
        docstring = ast.parse(text).body[0]
        code = "".join(text.splitlines(keepends=True)[docstring.end_lineno :]).strip()
        text = f"# {Path(name).name}.py\n\n{docstring.value.value}\n\n```python\n{code}\n```\n"
    elif name == root_doc:
        for caption, rows in re.findall(r"^\| (.+) \| Covers \|\n((?:\|.*\n)+)", text, re.M):
            text += toctree(re.findall(r"^\| \[.*?\]\((.*?)\)", rows, re.M), caption)
    elif name == "tutorials/README":
        text += toctree(re.findall(r"\]\((\w+\.(?:py|md))\)", text))
    source[0] = text


def link_to_reference(app, doctree):
    """Code such as `auc` or `survacc.curve(...)` in the manual leads to its reference page."""
    if not app.env.docname.startswith("docs/api/"):
        for code in list(doctree.findall(nodes.literal)):
            found = re.fullmatch(r"(?:survacc\.)?(\w+)(?:\(.*\))?", code.astext())
            is_public = found and found[1] in survacc.__all__ and found[0] not in AMBIGUOUS
            if is_public and isinstance(code.parent, nodes.paragraph):
                target = {"refdomain": "py", "reftype": "obj", "reftarget": f"survacc.{found[1]}"}
                code.replace_self(pending_xref("", code.deepcopy(), **target))


def add_index(app, error):
    if error is None and app.builder.name == "html":
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", complete_page)
    app.connect("doctree-read", link_to_reference)
    app.connect("build-finished", add_index)
