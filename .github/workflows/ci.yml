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
        os: [ubuntu-24.04, windows-2022]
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

  linux-installers:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: test
    strategy:
      fail-fast: false
      matrix:
        variant: [cpu, cuda, cuda13]
    runs-on: ubuntu-24.04
    container:
      # A build needs the glibc that it was made with, and this is the oldest that we support: 2.35.
      image: ubuntu:22.04
      volumes:
        - /usr/local/lib/android:/unused/android
        - /usr/share/dotnet:/unused/dotnet
    timeout-minutes: 120
    env:
      DEBIAN_FRONTEND: noninteractive
      LANG: C.UTF-8
      PIP_NO_CACHE_DIR: "1"
    steps:
      - name: Make room for CUDA
        if: matrix.variant != 'cpu'
        run: rm -rf /unused/*/*
      - name: Install what Python and PyInstaller need
        run: |
          apt-get update
          apt-get install -y --no-install-recommends binutils ca-certificates git \
            libexpat1 libreadline8 libsqlite3-0
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python packaging/build.py --variant ${{ matrix.variant }}
      - name: Run the frozen program
        run: build/linux-${{ matrix.variant }}/PolypStudio/polypstudio doctor
      - uses: actions/upload-artifact@v4
        with:
          name: PolypStudio-linux-${{ matrix.variant }}
          path: dist/
          if-no-files-found: error

  windows-installers:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: test
    strategy:
      fail-fast: false
      matrix:
        variant: [cpu, cuda, cuda13]
    runs-on: windows-2022
    timeout-minutes: 120
    env:
      PIP_NO_CACHE_DIR: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: choco install nsis --no-progress -y
      - run: python packaging/build.py --variant ${{ matrix.variant }}
      - name: Run the frozen program
        run: build/windows-${{ matrix.variant }}/PolypStudio/polypstudio.exe doctor
      - uses: actions/upload-artifact@v4
        with:
          name: PolypStudio-windows-${{ matrix.variant }}
          path: dist/
          include-hidden-files: true
          if-no-files-found: error
