# Save as .github/workflows/sandbox.yml. It builds the sandbox's image, proves the boundary around
# it, and scans it. Pin each action to a commit that you have reviewed.
name: Sandbox
on:
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # an image gains known faults without changing
permissions:
  contents: read
env:
  IMAGE: cloche-sandbox:${{ github.sha }}

jobs:
  sandbox:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # In Cloche's own repository. In yours, check Cloche out too, and run this there.
      - name: Build Cloche
        run: |
          make build
          echo "$PWD/build/release/src" >> "$GITHUB_PATH"

      - name: Build the image
        run: cloche doctor --dockerfile | docker build --tag "$IMAGE" -
        shell: bash # for pipefail

      - name: Try each boundary, with the options of production
        run: cloche verify --image "$IMAGE" --memory-limit 512M --strict

      - name: Scan the image
        uses: aquasecurity/trivy-action@v0.36.0
        with:
          image-ref: ${{ env.IMAGE }}
          severity: HIGH,CRITICAL
          ignore-unfixed: true
          exit-code: "1"
