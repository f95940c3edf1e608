# This workflow writes `mome diff` to the summary of each pull request. It trains nothing, and
# compares the results/metrics.json that each side committed.
#
# Set the repository variable MOME_SOURCE to what pip should install, such as mome's git URL and
# version: git+URL@TAG. If the study is in a subfolder, move this file to the top of the repository
# and set working-directory.
name: mome diff

on: pull_request

permissions:
  contents: read

jobs:
  diff:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install mome
        env:
          MOME_SOURCE: ${{ vars.MOME_SOURCE }}
        run: pip install "${MOME_SOURCE:?Set the repository variable MOME_SOURCE.}"
      - name: Compare the results with the base branch
        working-directory: .
        run: mome diff "origin/$GITHUB_BASE_REF" >> "$GITHUB_STEP_SUMMARY"
