site_name: Bellwright
site_description: Markov chains, reward processes and Markov decision processes, solved fast with proven bounds
strict: true
use_directory_urls: false # so that the site also opens from the disk
exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.indexes, navigation.tabs, search.highlight]

extra_css: [reference/style.css]

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/reference/extension.py]
            docstring_style: null
            filters: ["!^_"]
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - tutorial.md
      - objectives.md
      - bounds.md
      - command-line.md
  - Models:
      - tables.md
      - arrays.md
      - functions.md
      - formats.md
      - time.md
      - continuous-time.md
      - rates-and-steps.md
      - logs.md
  - Analysis:
      - chains.md
      - what-if.md
      - cost-effectiveness.md
      - batches.md
      - attribution.md
      - soft.md
      - simulation.md
      - pictures.md
  - Gallery:
      - gallery/index.md
      - gallery/cost-effectiveness.md
      - gallery/reliability.md
      - gallery/credit.md
      - gallery/inventory.md
      - gallery/estimation.md
      - gallery/customers.md
      - gallery/five-states.md
  - Scale:
      - performance.md
      - gpu.md
      - clusters.md
  - Methods and proofs:
      - architecture.md
      - trusted.md
      - discounted-proofs.md
      - undiscounted-proofs.md
      - elimination.md
      - chain-methods.md
      - continuous-methods.md
      - what-if-methods.md
      - log-methods.md
      - soft-methods.md
  - Reference:
      - reference/models.md
      - reference/objectives.md
      - reference/solving.md
      - reference/chains.md
      - reference/logs.md
      - reference/simulation.md
      - reference/what-if.md
      - reference/cost-effectiveness.md
      - reference/gradients.md
      - reference/pictures.md
      - reference/clusters.md
      - reference/errors.md
      - reference/examples.md
