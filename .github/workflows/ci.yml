name: CI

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
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # .ci/run installs Java, Maven, Chromium and promtool with Debian's apt-get, as root.
    container:
      image: python:3.11-bookworm
      # Tests kill processes and wait until they are gone, so something must reap the orphans.
      options: --init
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The real datasets may not be redistributed, so their tests are reported as skipped.
      - run: .ci/run --without-data
