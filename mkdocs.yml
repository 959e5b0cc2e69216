site_name: pyautograd
site_dir: build/site
use_directory_urls: false  # so that the site opens from disk
hooks: [tools/manual.py]
theme:
  name: mkdocs
  highlightjs: false  # it would be fetched at every view; Pygments colours the code instead
plugins: [search]
markdown_extensions:
  - attr_list
  - codehilite: {noclasses: true, guess_lang: false}
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

# tools/manual.py makes the home page, the examples and the API pages.
nav:
  - Getting started:
      - Overview: index.md
      - derivatives.md
      - migration.md
      - functions.md
      - checking-gradients.md
      - examples.md
  - Guides:
      - numpy.md
      - scipy.md
      - compile: compile.md
      - tracing.md
      - transforms.md
      - fitting.md
      - distributions.md
      - dask.md
      - hooks.md
      - checkpoints.md
      - meta.md
      - debugging.md
      - cython.md
      - legacy.md
      - exchange.md
      - torch-libraries.md
      - autograd-libraries.md
  - Reference:
      - operators.md
      - linalg.md
      - numpy-coverage.md
      - scipy-coverage.md
      - performance.md
      - limits.md
      - architecture.md
      - developing.md
