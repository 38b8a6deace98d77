# Copy this to .github/workflows/ in a repository that has nightly.json, and set the variable SWE_HARNESS_URL
# to the git address of swe-harness.
name: Nightly agent run

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

concurrency: nightly-agent-run

permissions:
  contents: read

jobs:
  bench:
    runs-on: ubuntu-latest
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install
        env:
          URL: ${{ vars.SWE_HARNESS_URL }}
        run: pip install "swe-harness[mini] @ git+$URL"
      - name: Take up the earlier nights
        uses: actions/cache/restore@v4
        with:
          path: workspace
          key: workspace-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: workspace-
      - name: Run and gate
        timeout-minutes: 330
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: harness bench nightly.json --workspace workspace --confirm --disk-budget 10GB
      - name: Summarise
        if: always()
        run: |
          latest=$(find workspace -maxdepth 1 -name 'iteration-*' | sort -V | tail -n 1)
          cat "$latest/gate.md" "$latest/benchmark.md" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: workspace
          key: workspace-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports
          path: workspace/iteration-*/report.html
