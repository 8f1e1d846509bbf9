# Builds two wheels per platform, and a source archive. One wheel has the stable ABI, for every
# Python from 3.14 on. The other is for free-threaded 3.14, which has no stable ABI. Each is
# installed, and runs the demo and the storage tests, since locking, renaming and syncing differ
# between systems. Nothing is published: the files are the run's artifacts.
name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        name: [linux-x86_64, linux-aarch64, macos-arm64, macos-x86_64, windows-x86_64, source]
        python: ["3.14", "3.14t"]
        exclude:
          - { name: source, python: "3.14t" }
        include:
          - { name: linux-x86_64, runner: ubuntu-24.04, target: x86_64 }
          - { name: linux-aarch64, runner: ubuntu-24.04-arm, target: aarch64 }
          - { name: macos-arm64, runner: macos-15, target: aarch64 }
          - { name: macos-x86_64, runner: macos-15-intel, target: x86_64 }
          - { name: windows-x86_64, runner: windows-2025, target: x64 }
          - { name: source, runner: ubuntu-24.04 }
    name: ${{ matrix.name }}-${{ matrix.python }}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - if: matrix.name != 'source'
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          args: --release --locked --out dist ${{ matrix.python == '3.14t' && '-i python3.14t' || '' }}
          manylinux: auto
      - if: matrix.name == 'source'
        uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - name: Install it, and run the demo outside the checkout
        run: |
          python -m pip install "$(echo dist/*)[demo]"
          cd "$RUNNER_TEMP"
          fastransac demo
      - name: Run the storage tests against the installed package
        run: |
          python -m pip install pytest hypothesis
          python -m pytest tests/retrieval/test_{files,data_safety,platforms,save_state_machine}.py
      - name: Run the concurrency tests without the GIL
        if: matrix.python == '3.14t'
        # OpenCV has no free-threaded wheel.
        run: >-
          python -m pytest -k "not opencv"
          tests/test_imports.py tests/estimators/test_concurrency.py
          tests/robustness/test_{concurrency,shared_objects,thread_count}.py
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.name }}-${{ matrix.python }}
          path: dist
