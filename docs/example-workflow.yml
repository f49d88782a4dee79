# The CI of the SPIR-V translator. docs/guides/set-up-github-actions.md says what to replace.
name: ROCm
on:
  pull_request:
  push:
    branches: [amd-staging]
permissions:
  contents: read
env:
  SUITES: |
    rocm-examples
    hip-tests

jobs:
  stage:
    runs-on: ubuntu-latest
    steps:
      - uses: example/rocm-stage@main

  build:
    needs: stage
    runs-on: ${{ vars.BUILD_RUNNER }}
    timeout-minutes: 180
    container: registry.example.com/stage-builder:1
    steps:
      - uses: actions/checkout@v6
        with:
          path: translator
          persist-credentials: false
      - uses: example/rocm-stage@main
        with:
          command: build
          stack: source
          sources: spirv-translator=translator
          # A check compiles its component, and no pull request here can change LLVM.
          checks: spirv-translator comgr ${{ github.event_name == 'push' && 'llvm' || '' }}
          suites: ${{ env.SUITES }}
          # Finds code that will not load, before a GPU runner is asked for.
          # The job's summary shows which kernels differ from those of the last push.
          virtual-gpu: gfx942
          suite: rocm-examples

  test:
    needs: build
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 60
    container:
      image: registry.example.com/stage-builder:1
      options: --device /dev/kfd --device /dev/dri --group-add video
    strategy:
      fail-fast: false
      matrix:
        suite: [rocm-examples, hip-tests]
        shard: [1/3, 2/3, 3/3]
    steps:
      - uses: example/rocm-stage@main
        with:
          command: test
          suite: ${{ matrix.suite }}
          shard: ${{ matrix.shard }}
          # rocm-examples gates a merge; hip-tests only informs.
          args: ${{ matrix.suite == 'hip-tests' && '--informational' || '' }}

  summary:
    needs: test
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: example/rocm-stage@main
        with:
          command: summary
          suites: ${{ env.SUITES }}
