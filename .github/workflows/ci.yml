name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, windows-2022]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Make room for torch's CUDA build, which the pretend card needs
        if: runner.os == 'Linux'
        run: |
          sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
          echo POLYPSTUDIO_TORCH=cu130 >> "$GITHUB_ENV"
      - run: python run.py test

  installers:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: test
    strategy:
      fail-fast: false
      matrix:
        # A Linux build needs the glibc that it was made with, so the oldest runner makes it.
        os: [ubuntu-22.04, windows-2022]
        variant: [cpu, cuda]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Make room for CUDA
        if: runner.os == 'Linux' && matrix.variant == 'cuda'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - name: Install NSIS
        if: runner.os == 'Windows'
        run: choco install nsis --no-progress -y
      - run: python packaging/build.py --variant ${{ matrix.variant }}
        env:
          PIP_NO_CACHE_DIR: "1"
      - name: Run the frozen program
        shell: bash
        run: cd build/*-${{ matrix.variant }}/PolypStudio && ./polypstudio doctor
      - uses: actions/upload-artifact@v4
        with:
          name: PolypStudio-${{ runner.os }}-${{ matrix.variant }}
          path: dist/
          include-hidden-files: true
          if-no-files-found: error
