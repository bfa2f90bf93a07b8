# Written by `proctor ci init` from the lanes in proctor.toml, and checked by `proctor lint`.
# Writing it again replaces the triggers, conditions and permissions, and the steps whose id starts with "proctor-".
# Your own steps, jobs, `env` and job settings are kept.

name: Proctor

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]
  push:
    branches: [main]
  schedule:
    - cron: "43 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  pull-request:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: read
      pull-requests: write
    concurrency:
      group: proctor-pull-request-${{ github.event.action != 'labeled' && github.event.pull_request.number || github.run_id }}
      cancel-in-progress: ${{ github.event.action == 'synchronize' }}
    steps:
      - id: proctor-checkout
        uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      # Yours to edit, and kept. It must install Proctor and all that the agent imports.
      - name: Install
        run: python -m pip install -r requirements.txt
      - name: Fetch earlier verdicts
        id: proctor-restore
        uses: actions/cache/restore@v6
        with:
          path: .proctor/verdicts
          key: proctor-pull-request.verdicts-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: proctor-pull-request.verdicts-
      - name: Fetch main's answers
        id: proctor-answers
        uses: actions/cache/restore@v6
        with:
          path: .proctor/answers
          key: proctor-answers-${{ github.run_id }}
          restore-keys: proctor-answers-
      - name: Gate
        id: proctor-gate
        env:
          PROCTOR_SUMMARY: later
        run: proctor gate --lane pull-request
      - name: Find the cause
        id: proctor-why
        if: ${{ !cancelled() && steps.proctor-gate.outputs.exit-code == '1' }}
        continue-on-error: true
        timeout-minutes: 10
        run: proctor why --max-requests 200 || true
      - name: Write the summary
        id: proctor-summary
        if: ${{ !cancelled() }}
        run: proctor ci summary --lane pull-request
      - name: Keep the verdict
        id: proctor-save
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v6
        with:
          path: .proctor/verdicts
          key: proctor-pull-request.verdicts-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Post the report
        id: proctor-comment
        if: ${{ !cancelled() }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: proctor ci comment --lane pull-request
      - name: Gather the failing trials
        id: proctor-artifacts
        if: ${{ !cancelled() }}
        run: proctor ci artifacts --lane pull-request
      - name: Keep the artifacts
        id: proctor-upload
        if: ${{ !cancelled() }}
        continue-on-error: true
        uses: actions/upload-artifact@v7
        with:
          name: proctor-pull-request-${{ github.run_attempt }}
          path: .proctor/artifacts
          include-hidden-files: true

  weekly:
    if: "(github.event_name == 'schedule' && github.event.schedule == '43 4 * * 1' && !github.event.repository.fork) || github.event_name == 'workflow_dispatch'"
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: write
      issues: write
    steps:
      - id: proctor-checkout
        uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      # Yours to edit, and kept. It must install Proctor and all that the agent imports.
      - name: Install
        run: python -m pip install -r requirements.txt
      - name: Fetch main's answers
        id: proctor-answers
        uses: actions/cache/restore@v6
        with:
          path: .proctor/answers
          key: proctor-answers-${{ github.run_id }}
          restore-keys: proctor-answers-
      - name: Gate
        id: proctor-gate
        env:
          PROCTOR_SUMMARY: later
        run: proctor gate --lane weekly
      - name: Keep main's answers
        id: proctor-save-answers
        if: ${{ !cancelled() && github.ref == 'refs/heads/main' && hashFiles('.proctor/answers/**') != '' }}
        uses: actions/cache/save@v6
        with:
          path: .proctor/answers
          key: proctor-answers-${{ hashFiles('.proctor/answers/**') }}
      - name: Push the record
        id: proctor-push
        if: ${{ !cancelled() }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: proctor ci push
      - name: Find the cause
        id: proctor-why
        if: ${{ !cancelled() && steps.proctor-gate.outputs.exit-code == '1' }}
        continue-on-error: true
        timeout-minutes: 10
        run: proctor why --max-requests 200 || true
      - name: Write the summary
        id: proctor-summary
        if: ${{ !cancelled() }}
        run: proctor ci summary --lane weekly
      - name: Post the report
        id: proctor-comment
        if: ${{ !cancelled() }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: proctor ci comment --lane weekly
      - name: Gather the failing trials
        id: proctor-artifacts
        if: ${{ !cancelled() }}
        run: proctor ci artifacts --lane weekly
      - name: Write the scoreboard
        id: proctor-board
        if: ${{ !cancelled() }}
        run: proctor board --out .proctor/artifacts/board
      - name: Keep the artifacts
        id: proctor-upload
        if: ${{ !cancelled() }}
        continue-on-error: true
        uses: actions/upload-artifact@v7
        with:
          name: proctor-weekly-${{ github.run_attempt }}
          path: .proctor/artifacts
          include-hidden-files: true

  proctor-top-up:
    name: top-up
    if: github.event_name == 'push' && github.ref == 'refs/heads/main' && !github.event.repository.fork
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: write
    concurrency:
      group: proctor-top-up
      cancel-in-progress: false
    steps:
      - id: proctor-checkout
        uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      # Yours to edit, and kept. It must install Proctor and all that the agent imports.
      - name: Install
        run: python -m pip install -r requirements.txt
      - name: Fetch main's answers
        id: proctor-answers
        uses: actions/cache/restore@v6
        with:
          path: .proctor/answers
          key: proctor-answers-${{ github.run_id }}
          restore-keys: proctor-answers-
      - name: Top up
        id: proctor-top-up
        run: proctor ci top-up
      - name: Keep main's answers
        id: proctor-save-answers
        if: ${{ !cancelled() && github.ref == 'refs/heads/main' && hashFiles('.proctor/answers/**') != '' }}
        uses: actions/cache/save@v6
        with:
          path: .proctor/answers
          key: proctor-answers-${{ hashFiles('.proctor/answers/**') }}
      - name: Push the record
        id: proctor-push
        if: ${{ !cancelled() }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: proctor ci push
