"""Builds the manual and the API reference: sphinx-build -W docs build/manual."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import baracuda_array

project, release = "baracuda_array", baracuda_array.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
myst_heading_anchors = 3

# Docstrings put code between single backticks, as Markdown does.
default_role = "code"
add_module_names = False
autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_typehints = "none"


def _is_numpys(item):
    owner = getattr(item, "__objclass__", item)
    return (getattr(owner, "__module__", None) or "").startswith(("numpy", "ml_dtypes"))


def _skip_numpys(app, what, name, item, skip, options):
    """The names that are NumPy's own objects have their documentation there."""
    return skip or _is_numpys(item)


def setup(app):
    app.connect("autodoc-skip-member", _skip_numpys)
