site_name: ocofast
site_description: Fast online convex optimization, with exact regret
site_dir: build/site
use_directory_urls: false # so that the site also opens from a folder
exclude_docs: _site/
hooks:
  - docs/_site/pages.py
  - docs/_site/formulas.py

nav:
  - Home: index.md
  - Online learning:
      - learners.md
      - domains.md
      - running.md
      - regret.md
      - leaders.md
      - composition.md
      - drift.md
      - bandits.md
      - simulation.md
  - Your own code:
      - extending.md
      - capi.md
  - Applications:
      - forecasts.md
      - portfolios.md
      - games.md
      - sparse.md
  - Technical notes:
      - errors.md
      - numerics.md
      - performance.md
      - building.md
      - architecture.md
  - Examples: [] # pages.py fills in this section and the next
  - API reference: []
  - changelog.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # no request leaves the site
  features: [content.code.copy, navigation.footer, navigation.indexes, toc.follow]
extra_css: [site.css]

markdown_extensions:
  - pymdownx.arithmatex: { generic: true, tex_inline_wrap: ["", ""], tex_block_wrap: ["", ""] }
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            extensions: [docs/_site/docstrings.py]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
