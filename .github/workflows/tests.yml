name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11"]
        include:
          - os: ubuntu-latest
            python: "3.13"
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Run the demo with only the core dependencies
        shell: bash
        run: |
          python -m pip install .
          axonal demo
      - run: python -m pip install ".[test,gpu]"
      # With no GPU, the tests run Triton's interpreter, which works with NumPy 2.4 from 3.9 on.
      - if: runner.os == 'Linux'
        run: python -m pip install --no-deps "triton>=3.9"
      - run: python -m pytest

  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install ".[test,lint,gpu]"
      - run: ruff check .
      - run: ruff format --check .
      - run: mypy
      - run: lint-imports
