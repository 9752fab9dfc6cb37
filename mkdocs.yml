site_name: tercet
site_description: Train and use a classifier, a translator, a BERT or a GPT on your own text.
use_directory_urls: false
hooks: [tools/site_hooks.py]
extra_css: [site.css]

# A line that names a folder gets all of the folder's pages, in the order in which its README links to them.
nav:
  - Home: index.md
  - Guides: guides/
  - Topics:
      - tasks.md
      - data.md
      - training.md
      - labels.md
      - trust.md
      - embeddings.md
      - translating.md
      - documents.md
      - lora.md
      - serving.md
      - sharing.md
      - python.md
      - models.md
      - parts.md
      - inspecting.md
      - scaling.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/formats.md
      - reference/troubleshooting.md
      - CHANGELOG.md
  - Figures:
      - figures.md
      - benchmarks/studies/README.md
  - Development:
      - CONTRIBUTING.md
      - architecture.md
  - 中文: zh/

theme:
  name: material
  font: false  # the site loads nothing from another host, so it also opens where those are blocked
  features: [navigation.tabs, navigation.footer, content.code.copy]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

plugins:
  - search:
      separator: '[\s\-，。、：；（）]+|(?=[\u4e00-\u9fff])'  # Chinese has no spaces, so each character is a word

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences:
      preserve_tabs: true  # a sample of TSV is copied with its TABs
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # GitHub's anchors, Chinese too

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
