# Builds the wheel and the command for Linux and macOS, and keeps them as the run's artifacts. It publishes nothing.
# This file has never been run.
name: Wheels and binaries

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      # On Linux it builds in a manylinux container, so the wheel needs only glibc 2.28.
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: "1.95"
          manylinux: "2_28"
          args: --release --out wheels

      - name: Try the wheel outside the checkout
        run: |
          python -m pip install --no-index wheels/*.whl
          cd "$(mktemp -d)"
          convoke demo
          convoke init
          python -c 'import convoke; assert convoke.agent("worker").batch(["Hello"])[0]["status"] == "terminated"'

      # This one needs the runner's glibc, or a later one.
      - name: Build the command
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --release --locked --bin convoke --target-dir "$RUNNER_TEMP/target"
          "$RUNNER_TEMP/target/release/convoke" --version
          tar -czf convoke-${{ matrix.target }}.tar.gz LICENSE -C "$RUNNER_TEMP/target/release" convoke

      - uses: actions/upload-artifact@v4
        with:
          name: convoke-${{ matrix.target }}
          path: |
            wheels/*.whl
            convoke-*.tar.gz
          if-no-files-found: error
