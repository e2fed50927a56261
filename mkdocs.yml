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
      - Install and first example: index.md
      - method.md
      - questions.md
      - glossary.md
  - Tutorials:
      - Peaks to a tested rule: tutorials/tracks.md
      - A model to motifs and rules: tutorials/motifs.md
      - A VCF to explained variants: tutorials/variants.md
      - An AnnData to marker genes: tutorials/markers.md
  - Features:
      - modes.md
      - results.md
      - proofs.md
      - scaling.md
  - Tracks:
      - genomics.md
      - regions.md
      - rules-tracks.md
  - Sequences:
      - dna.md
      - motifs.md
      - rules.md
      - variants.md
  - Models:
      - models.md
      - torch-sklearn.md
      - training.md
      - units.md
  - Reference:
      - reference.md
      - command-line.md
      - files.md
      - labels.md
      - benchmarks.md
  - For contributors:
      - contributing.md
      - algorithms.md
      - stored.md
      - model-file.md

extra_css:
  - style.css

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
  - def_list
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences:
      # Lets a block's first line say more than its language, as in "python no-run".
      relaxed_headers: true
  - tables
  - toc:
      permalink: true
      toc_depth: 3
