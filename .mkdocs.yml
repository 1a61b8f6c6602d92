site_name: Lenticulum
site_description: Bayesian inference by message passing on factor graphs
site_dir: build/site
use_directory_urls: false
exclude_docs: |
  /site/*.py
  __pycache__/
  /examples/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # or they would come from Google
  icon:
    logo: material/graph-outline
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: teal }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal }
extra_css: [site/style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - attr_list
  - toc: { permalink: true, toc_depth: 2 }

hooks: [docs/site/reference.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            preload_modules: [lenticulum_core, mycelium]
            extensions: [docs/site/docstrings.py]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_labels: false
            show_source: false
            docstring_section_style: list

nav:
  - Start:
      - index.md
      - coming-from.md
  - How to:
      - graphs.md
      - series.md
      - streaming.md
      - processes.md
      - learning.md
      - discrete.md
      - likelihoods.md
      - mixtures.md
      - nonlinear.md
      - poses.md
      - ratings.md
      - distributions.md
      - particles.md
      - mixed-models.md
      - files.md
      - plots.md
      - interop.md
      - parallel.md
      - writing-a-factor.md
  - Concepts:
      - beliefs.md
      - polarity.md
      - exactness.md
      - free-energy.md
      - message-passing.md
  - Reference:
      - API:
          - api-beliefs.md
          - api-graphs.md
          - api-factors.md
          - api-tools.md
          - api-models.md
          - api-distributions.md
          - api-particles.md
          - api-extending.md
      - rules.md
      - limits.md
      - numerics.md
      - performance.md
      - changelog.md
  - Contributing:
      - architecture.md
