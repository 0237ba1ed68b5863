# The menu comes from the README's table of pages: see tools/site_hooks.py.
site_name: autograd-core
site_dir: build/site
use_directory_urls: false # so that the site also reads from a directory, with no server
exclude_docs: |
  *.py
  *.dot
hooks: [tools/site_hooks.py]

validation:
  omitted_files: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer]
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            extensions: [tools/site_reference.py]
            filters: ["!^_"]
            members_order: alphabetical
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
