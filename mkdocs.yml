site_name: jaxts
site_description: JAX models for short, noisy, drifting time series with gaps

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - md_in_html
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_if_no_docstring: true
            filters: ["!^_"]
            separate_signature: true
            # Most calls describe only the arguments whose names do not explain them.
            docstring_options: {warn_missing_types: false, warn_unknown_params: true}

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Getting started: index.md
  - Which method: choosing.md
  - Families:
      - Forecasting with gaps: kdbn.md
      - How the KDBN works: kdbn-method.md
      - The KDBN's rivals: baselines.md
      - The KDBN paper's claims: paper.md
      - Vector autoregressions: var.md
      - Delays and explanations: dbn.md
      - Operating states and changes: dbn-states.md
      - Soft sensors: softsensor.md
      - Qualitative trends: trends.md
      - Classification: fmdbn.md
      - Screening: screening.md
  - Tools:
      - data.md
      - results.md
      - composing.md
      - sweeps.md
      - regression.md
      - evolution.md
      - metrics.md
      - saving.md
      - limits.md
  - Benchmarks: benchmarks.md
  - API reference:
      - jaxts: api/jaxts.md
      - kdbn: api/kdbn.md
      - var: api/var.md
      - dbn: api/dbn.md
      - softsensor: api/softsensor.md
      - trends: api/trends.md
      - fmdbn: api/fmdbn.md
      - screening: api/screening.md
      - baselines: api/baselines.md
      - regression: api/regression.md
      - evolution: api/evolution.md
      - selection: api/selection.md
      - kernels: api/kernels.md
      - metrics: api/metrics.md
      - datasets: api/datasets.md
      - frames: api/frames.md
      - plot: api/plot.md
