name: Image

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [Dockerfile, .dockerignore, .github/workflows/image.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: docker build -t orrery . && docker build -t orrery:emulator --target emulator .
      - name: Start it as Testcontainers would
        run: |
          docker run -d --name emulator -p 127.0.0.1:8081:8081 orrery:emulator
          timeout 60 sh -c 'until docker logs emulator | grep -q ^Started; do sleep 1; done'
          curl -fsk https://localhost:8081/_explorer/emulator.pem -o emulator.pem
          curl -fs --cacert emulator.pem https://localhost:8081/_explorer/index.html -o /dev/null
          test "$(docker exec emulator id -u)" != 0
          docker stop emulator
      - run: docker save orrery:latest orrery:emulator | gzip > "orrery-image-$(uname -m).tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.system }}
          path: orrery-image-*.tar.gz
