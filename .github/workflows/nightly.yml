# Runs the suite on your GPU runner every night. Repository variables set it up: see docs/deployment.md.
name: Nightly comparison

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Two runs on one card would spoil each other's figures.
concurrency:
  group: nightly-comparison
  cancel-in-progress: false

jobs:
  compare:
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 180
    defaults:
      run:
        shell: bash
    # The variables reach the shell as data, and are split at spaces.
    env:
      FLAGS: ${{ vars.HARNESS_FLAGS }}
      MAX_LOSS: ${{ vars.HARNESS_MAX_LOSS }}
      BASELINE: ${{ vars.HARNESS_BASELINE }}
      MAX_GROWTH: ${{ vars.HARNESS_MAX_GROWTH }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - name: Install
        run: |
          make .venv/installed
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"

      - name: Measure
        # Less than the job's limit, so that a run that hangs is still uploaded.
        timeout-minutes: 150
        run: |
          read -ra flags <<< "${FLAGS//[$'\r\n']/ }"
          for default in --device=cuda --models=suite --time-budget=30m; do
            [[ " ${flags[*]} " == *" ${default%%=*}"[\ =]* ]] || flags+=("$default")
          done
          harness compare "${flags[@]}" --run-dir runs/nightly

      - name: Report
        if: ${{ !cancelled() && hashFiles('runs/nightly/run.json') != '' }}
        run: |
          harness report runs/nightly >> "$GITHUB_STEP_SUMMARY"
          harness report runs/nightly --format html --output runs/nightly/report.html

      - name: Gate
        if: ${{ !cancelled() && hashFiles('runs/nightly/run.json') != '' }}
        run: |
          if [ -z "$MAX_LOSS$BASELINE" ]; then MAX_LOSS=10%; fi
          read -ra limits <<< "${MAX_LOSS//[$'\r\n']/ }"
          echo >> "$GITHUB_STEP_SUMMARY"
          harness check runs/nightly "${limits[@]/#/--max-loss=}" \
            ${BASELINE:+"--baseline=$BASELINE"} ${MAX_GROWTH:+"--max-growth=$MAX_GROWTH"} | tee -a "$GITHUB_STEP_SUMMARY"

      - name: Upload the run
        if: ${{ always() }}
        uses: actions/upload-artifact@v7
        with:
          name: run-${{ github.run_number }}-${{ github.run_attempt }}
          path: runs/nightly
