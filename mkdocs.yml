site_name: dimer
site_description: Which inputs does a trained network rely on?
site_dir: build/site
# Pages are plain files, so the site also opens from a folder, without a server.
use_directory_urls: false
strict: true

theme:
  name: material
  font: false  # The reader's own fonts: the site fetches nothing from another host.
  palette:
    primary: teal
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections

nav:
  - Start:
      - index.md
      - questions.md
  - Guides:
      - modes.md
      - results.md
      - figures.md
      - models.md
      - torch-sklearn.md
      - training.md
      - genomics.md
      - labels.md
      - regions.md
      - dna.md
      - motifs.md
      - units.md
      - scaling.md
  - Reference:
      - reference.md
      - command-line.md
      - method.md
      - proofs.md
      - files.md
      - model-file.md
      - benchmarks.md
  - For contributors:
      - contributing.md

exclude_docs: /tools/
not_in_nav: /reference/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks:
  - docs/tools/reference.py

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences:
      # Lets a block's first line say more than its language, as in "python no-run".
      relaxed_headers: true
  - tables
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warnings: false  # The tests check the parameters, and also those that share a line.
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
