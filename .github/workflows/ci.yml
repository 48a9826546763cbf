name: CI
on:
  push: {branches: [main], tags: ["v*"]}
  pull_request:
permissions: {contents: read}
jobs:
  test:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with: {micromamba-binary-path: /usr/local/bin/micromamba, init-shell: none}
      - run: |
          git config --global --add safe.directory "$PWD"
          apt-get update -qq && apt-get install -y -qq python3-venv
          rustup component add rustfmt clippy
      - run: .ci/run

  package:
    if: github.ref_type == 'tag'
    needs: test
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq musl-tools
      - name: Build the static program and the Debian package
        run: scripts/package-static dist
      - name: Check that the tag is the program's version
        run: test "$("dist/decodewatch-$(uname -m)-linux" --version)" = "decodewatch ${GITHUB_REF_NAME#v}"
      - name: Build the image
        shell: bash
        run: |
          image=decodewatch:${GITHUB_REF_NAME#v}
          docker build -f deploy/container/Dockerfile -t "$image" .
          docker save "$image" | gzip >"dist/decodewatch-image-$(uname -m).tar.gz"
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.runner }}", path: dist}

  release:
    needs: package
    runs-on: ubuntu-24.04
    permissions: {contents: write}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with: {path: dist, merge-multiple: true}
      - run: helm package deploy/helm/decodewatch --destination dist
      - run: cd dist && sha256sum -- * >../SHA256SUMS
      - name: Draft the release
        env: {GH_TOKEN: "${{ github.token }}"}
        run: gh release create "$GITHUB_REF_NAME" --draft --notes-file CHANGELOG.md dist/* SHA256SUMS
