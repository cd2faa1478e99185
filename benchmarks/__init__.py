"""Speed and accuracy beside other libraries: `python -m benchmarks [name] [--data DIR]`.

To add a family, add a module here with a docstring and a function `run(report)`. The docstring
heads its page, and `benchmarks.harness` has the tools.
"""
