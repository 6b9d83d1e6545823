site_name: varimp
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
nav:
  - Guide: index.md
  - Which method can I trust: study.md
  - Coming from another tool: migrating.md
  - Tasks:
      - analyze.md
      - rows.md
      - trained.md
      - decisions.md
      - select.md
      - files.md
      - large.md
      - results.md
  - Methods:
      - share.md
      - drop-column.md
      - permutation.md
      - conditional.md
      - sage.md
      - shap.md
      - effects.md
      - builtin.md
      - surrogate.md
  - Reference:
      - api.md
      - options.md
      - related.md
      - forest.md
      - limits.md
      - benchmarks.md
      - architecture.md
