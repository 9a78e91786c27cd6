site_name: stochad
site_description: Automatic differentiation of NumPy programs, discrete randomness included
site_dir: out/site
theme:
  name: readthedocs
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Home: index.md
  - Guide:
      - The ideas, and a glossary: concepts.md
      - Writing a simulator: simulators.md
      - Calibration and sensitivities: calibration.md
      - PyTorch and JAX: layers.md
      - Other libraries: libraries.md
      - The compiler: compiler.md
      - On a GPU: gpu.md
      - When to trust a result: trust.md
      - Options of an estimate: modes.md
      - Gradients, Variables and graphs: graphs.md
      - Primitives and distributions: primitives.md
      - Neural networks: networks.md
      - Optimization and clusters: optimization.md
      - From StochasticAD.jl or JAX: migrating.md
  - Reference:
      - API: api.md
      - Operations: operations.md
      - Performance: performance.md
  - Internals:
      - The estimator: estimator.md
      - Architecture: architecture.md
