site_name: warpfold
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [tools/site_links.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [tools/site_api.py]
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false

# README.md has the same pages, in the same order.
nav:
  - Home: index.md
  - Guides:
      - Tutorial: tutorial.md
      - wf.fuse: fuse.md
      - Reductions: reductions.md
      - Groups and histograms: groups.md
      - Scans: scans.md
      - Medians, quantiles and top-k: order.md
      - Rolling windows: windows.md
      - Exponential windows: ewm.md
      - wf.Accumulator: accumulator.md
      - Masked and complex arrays: numpy-arrays.md
      - PyTorch: pytorch.md
      - Dask: dask.md
      - xarray: xarray.md
      - pandas: pandas.md
      - GPUs: gpus.md
      - Kernels in Python: kernels.md
      - The simulator: simulator.md
  - Reference:
      - API reference: api.md
      - Errors: errors.md
      - What results mean: accuracy.md
      - Performance: performance.md
      - Running: running.md
      - Command line: command-line.md
      - Tuning: tuning.md
      - MLIR: mlir.md
      - Building IR: ir.md
      - Changelog: CHANGELOG.md
  - Internals:
      - Contributing: CONTRIBUTING.md
      - Architecture: architecture.md
      - Extending: extending.md
      - Glossary: glossary.md
