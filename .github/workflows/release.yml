name: release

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
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup target add ${{ matrix.target }}
      - run: scripts/wheels ${{ matrix.target }}
      - if: ${{ !endsWith(matrix.target, 'musl') }}
        run: scripts/try-wheel dist/*.whl
      - if: ${{ endsWith(matrix.target, 'musl') }}
        run: >
          docker run --volume "$PWD:/hmmrs" --workdir /hmmrs python:3.12-alpine
          sh -c 'apk add bash && scripts/try-wheel dist/*.whl'
      - uses: actions/upload-artifact@v5
        with:
          name: wheel-${{ matrix.target }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: pipx run maturin sdist --out dist
      - uses: actions/upload-artifact@v5
        with:
          name: sdist
          path: dist
