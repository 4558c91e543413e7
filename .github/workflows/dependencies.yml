name: Dependencies

on:
  push:
    branches: [main]
  pull_request:
  # Advisories appear without any change here.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

jobs:
  deny:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          rust-version: "1.95"
