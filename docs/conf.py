"""Settings for the manual's site. Build it with `sphinx-build -W docs target/manual`."""

import hmmrs

project = "hmmrs"
release = hmmrs.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# The same anchors as in a repository's view of the Markdown, so that one link serves both.
myst_heading_anchors = 3
# Docstrings mark code as Markdown does.
default_role = "literal"
# Quotes stay straight, as they often hold a value to type.
smartquotes_action = "D"

_REQUESTS = [name for name in dir(hmmrs.HMM) if name.endswith("_request")]

autodoc_default_options = {"members": True, "exclude-members": ",".join(_REQUESTS)}
autodoc_member_order = "groupwise"
# Most annotations are private aliases, and the docstrings say what an argument may be.
autodoc_typehints = "none"
# Attributes are listed as arguments are, and a fitted one keeps its last underscore.
napoleon_custom_sections = [("Attributes", "params_style")]
strip_signature_backslash = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
# A line of 100 characters then fits.
html_theme_options = {"light_css_variables": {"code-font-size": "73%"}}
html_title = f"hmmrs {release}"
html_show_copyright = False
html_copy_source = False
