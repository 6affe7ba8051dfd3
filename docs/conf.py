"""Sphinx settings. Build with: sphinx-build -W docs docs/_build"""

project = "skts"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
exclude_patterns = ["_build"]
myst_heading_anchors = 3
autodoc_typehints = "none"
napoleon_use_ivar = True
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,ClassifierMixin,Module,_SetOutputMixin,_MetadataRequester,BaseException",
}


def skip_routing(app, what, name, obj, skip, options):
    """scikit-learn's metadata routing methods refer to its own manual."""
    return True if name.endswith("_request") else None


def setup(app):
    app.connect("autodoc-skip-member", skip_routing)
