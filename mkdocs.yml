# `make site` builds the manual. Neither building nor reading it needs a network.
site_name: Systolica
site_description: Generate, simulate and program systolic-array accelerators
site_dir: build/site
use_directory_urls: false  # So that it opens from a folder. Only its search needs `mkdocs serve`.

nav:
  - Start:
      - The manual: index.md
      - Getting started: getting-started.md
      - How it works: concepts.md
      - Glossary: glossary.md
  - Generate Verilog:
      - Generating a design: generating.md
      - Configuration keys: configuration.md
      - Dataflows and number formats: formats.md
      - Exploring designs: explore.md
      - Area and Fmax in standard cells: standard-cells.md
  - Verify it:
      - The regression: verification.md
      - Formal proofs: proofs.md
      - Simulators: simulators.md
  - Read a waveform:
      - Traces and analysis: analysis.md
      - Energy: energy.md
  - Run a model:
      - TFLite and ONNX: networks.md
      - From PyTorch: pytorch.md
      - Language models: transformers.md
      - Products and layer lists: workloads.md
      - Graphs in Python: graphs.md
      - Attention: attention.md
      - Compiled models: compiler.md
      - Linked cores and chips: chips.md
  - Deploy it:
      - FPGA boards: fpga.md
      - Driving a board: serial.md
      - In your own SoC: integrating.md
      - In a LiteX SoC: litex.md
      - A model in firmware: firmware.md
      - Linux on Zynq and Kria: linux.md
      - A host link of your own: link.md
  - Write kernels:
      - Programming a device: programming.md
      - The vector engine: vector.md
      - Several cores: cores.md
      - Schedules: schedules.md
      - Depthwise and first layers: depthwise.md
  - Extend the generator:
      - Architecture: architecture.md
      - Your own multiplier or PE: parts.md
      - Writing an operator: operators.md
      - Contributing: contributing.md
  - Reference:
      - Python API: api.md
      - Operators: operator-reference.md
      - Instruction set: isa.md
      - Registers: registers.md
      - Performance: performance.md

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon:
    logo: material/grid
  features: [content.code.copy, navigation.footer, search.highlight, toc.integrate]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: { icon: material/weather-night, name: Use the dark theme }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: { icon: material/weather-sunny, name: Use the light theme }

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

hooks: [tools/site_hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [hw, sim, fpga, host]
          options:
            preload_modules: [systolica_hw, systolica_sim, systolica_fpga]
            extensions: [tools/site_docstrings.py]
            filters: ["!^_", "^__(call|getitem|await)__$"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
