"""Settings of the manual's site: ``sphinx-build -W docs build/manual``."""

from importlib.metadata import version as installed

project = "manifold_plm"
author = "the manifold_plm contributors"
copyright = author
release = installed("manifold-plm")

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["site/templates"]
exclude_patterns = ["site/templates"]

myst_heading_anchors = 3  # so that links to headings work here as they do in the repository
smartquotes = False  # it would curl the prime of x'β, and turn --time into a dash

default_role = "code"
autodoc_typehints = "none"  # the docstrings give the types in words
napoleon_custom_sections = [("Attributes", "params_style")]  # several names may share an entry
napoleon_use_rtype = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "image_srcset": ["2x"],
    "capture_repr": (),
    "download_all_examples": False,
    "write_computation_times": False,
    "min_reported_time": float("inf"),
    "show_signature": False,
}

html_theme = "pydata_sphinx_theme"
html_title = f"{project} {release}"
html_show_sourcelink = False
# The manual is small, so all of its pages fit in the sidebar and the top bar needs none.
html_sidebars = {"**": ["contents"]}
html_theme_options = {"navbar_center": [], "show_toc_level": 2}
