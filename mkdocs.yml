site_name: jointmodels
site_description: Fast joint models of longitudinal and time-to-event data
strict: true
use_directory_urls: false  # so that site/index.html opens without a server
theme:
  name: readthedocs
  highlightjs: false  # it would come from the network
  navigation_depth: 2
extra_css: [site/style.css]
hooks: [docs/site/hooks.py]
exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/site/hooks.py:HideUnknown]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            line_length: 88
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - quick-start.md
      - from-r.md
  - Worked examples:
      - several-outcomes.md
      - endogenous.md
      - measurement-error.md
  - Writing a model:
      - data.md
      - formulas.md
      - families.md
      - events.md
      - associations.md
      - correlated-errors.md
      - survey.md
      - priors.md
  - Reading a fit:
      - results.md
      - plots.md
      - report.md
      - checks.md
      - comparison.md
      - effects.md
  - Using a fit:
      - prediction.md
      - accuracy.md
      - saving.md
      - simulation.md
      - studies.md
  - Reference:
      - command-line.md
      - api.md
      - methods.md
      - benchmarks.md
      - limits.md
      - contributing.md
      - CHANGELOG.md

not_in_nav: examples/*
