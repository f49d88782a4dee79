name: stage
description: Build a private ROCm, prove that it is hermetic, and test it on a GPU runner
branding:
  icon: package
  color: red

inputs:
  command:
    description: >-
      `install` gets stage and keeps it for later jobs. `build` builds, checks and uploads a tree.
      `test` downloads the tree, checks the runner and runs a suite. `summary` joins the results
      of all `test` jobs.
    default: install
  binary:
    description: >-
      The path or address of a release binary. Without it, `install` compiles stage, and the other
      commands download what `install` kept.
    default: ''
  sha256:
    description: The hash of `binary`. An address needs one.
    default: ''
  stack:
    description: For `build`, a built-in stack or a folder.
    default: rocm-6.3
  sources:
    description: For `build`, checkouts to use in place of the stack's sources; one NAME=PATH a line.
    default: ''
  checks:
    description: For `build`, the components whose own tests are run, separated by spaces.
    default: ''
  strip:
    description: For `build`, `none`, `debug` or `all`. What is removed is uploaded by itself.
    default: debug
  cache:
    description: Keep built components and the results of `checks` in GitHub's cache.
    default: 'true'
  remote-cache:
    description: For `build`, an `s3://` address or a shared folder. Pull requests only read it.
    default: ''
  suite:
    description: >-
      A built-in suite or a path, which `test` runs, and `build` rehearses if `virtual-gpu` is set.
      Without it, only the smoke test runs.
    default: ''
  suites:
    description: >-
      Suites, one a line. `build` builds them, so that `test` need not. `summary` fails if one has no
      result.
    default: ''
  suites-args:
    description: For `build`, more arguments for `stage test --build-only`, one a line.
    default: ''
  shard:
    description: For `test`, the part of the suite to run, such as `2/3`.
    default: ''
  virtual-gpu:
    description: >-
      For `build`, GPUs such as `gfx942,gfx1100`. The tree's runtime starts on a stand-in for them
      and loads the code of the tree and of `suite`. Kernels are not executed. The job's summary shows
      those of `suite` that differ from the last push's.
    default: ''
  rehearsal-args:
    description: For `build`, more arguments for `stage test --virtual-gpu`, one a line.
    default: ''
  require-gpu:
    description: For `test`, fail if no kernel can be launched.
    default: 'true'
  args:
    description: More arguments for `stage build` or `stage test`, one a line.
    default: ''
  artifact:
    description: The name of the tree's artifact, and the start of the names of the others.
    default: rocm

outputs:
  prefix:
    description: The folder of the tree, after `build` or `test`.
    value: ${{ steps.start.outputs.work }}/staging

# Inputs reach the shell only as variables, so that they stay text.
runs:
  using: composite
  steps:
    - name: Check the inputs
      id: start
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        ARTIFACT: ${{ inputs.artifact }}
        SUITE: ${{ inputs.suite }}
        SHARD: ${{ inputs.shard }}
        CACHE: ${{ inputs.cache }}
        REQUIRE_GPU: ${{ inputs.require-gpu }}
      run: |
        refuse() { echo "::error::$1"; exit 2; }
        [[ $COMMAND =~ ^(install|build|test|summary)$ ]] || refuse 'command must be install, build, test or summary'
        [[ $SHARD =~ ^([0-9]+/[0-9]+)?$ ]] || refuse 'shard must be I/N, such as 2/3'
        [[ $ARTIFACT =~ ^[A-Za-z0-9._-]+$ ]] || refuse 'artifact must be letters, digits, dots, dashes and underscores'
        [[ ${CACHE,,} =~ ^(true|false)$ ]] || refuse 'cache must be true or false'
        [[ ${REQUIRE_GPU,,} =~ ^(true|false)$ ]] || refuse 'require-gpu must be true or false'

        # A persistent runner may still hold the tree of an earlier job.
        work=$RUNNER_TEMP/stage/$COMMAND-$ARTIFACT
        rm -rf "$work"
        mkdir -p "$work/report" "$RUNNER_TEMP/stage/bin"
        touch "$work/started"
        cd "$GITHUB_ACTION_PATH"
        version=$(find Cargo.* build.rs src recipes scripts/release -type f -print0 |
          LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
        [[ $GITHUB_EVENT_NAME =~ ^(push|schedule|workflow_dispatch)$ ]] && trusted=true || trusted=false
        suite=${SUITE//[^A-Za-z0-9._-]/-}
        part=${suite:+-$suite}${SHARD:+-${SHARD/\//-of-}}
        {
          echo "work=$work"
          echo "bin=$RUNNER_TEMP/stage/bin"
          echo "store=$RUNNER_TEMP/stage/store"
          echo "version=${version:0:32}"
          echo "trusted=$trusted"
          echo "built=$work/suites/$suite"
          echo "results=$ARTIFACT@$suite@${SHARD/\//-of-}"
          echo "report=$ARTIFACT-$COMMAND$part-report"
        } >>"$GITHUB_OUTPUT"

    - name: Look for a compiled stage
      id: compiled
      if: inputs.command == 'install' && inputs.binary == ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.start.outputs.bin }}
        key: stage-binary-${{ runner.arch }}-${{ steps.start.outputs.version }}

    - name: Compile stage
      id: compile
      if: inputs.command == 'install' && inputs.binary == '' && steps.compiled.outputs.cache-hit != 'true'
      shell: bash
      env:
        BIN: ${{ steps.start.outputs.bin }}
      run: CARGO_TARGET_DIR=$RUNNER_TEMP/stage/target "$GITHUB_ACTION_PATH/scripts/release" "$BIN"

    - name: Save the compiled stage
      if: steps.compile.outcome == 'success'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.start.outputs.bin }}
        key: stage-binary-${{ runner.arch }}-${{ steps.start.outputs.version }}

    - name: Download stage
      if: inputs.command != 'install' && inputs.binary == ''
      uses: actions/download-artifact@v8
      with:
        name: stage-${{ runner.arch }}
        path: ${{ steps.start.outputs.bin }}

    - name: Put stage on the PATH
      shell: bash
      env:
        BIN: ${{ steps.start.outputs.bin }}
        BINARY: ${{ inputs.binary }}
        SHA256: ${{ inputs.sha256 }}
      run: |
        refuse() { rm -f "$BIN/stage"; echo "::error::$1"; exit 2; }
        wanted=${SHA256//[[:space:]]/}
        read -r binary <<<"$BINARY"
        if [[ $binary == *://* ]]; then
          [ -n "$wanted" ] || refuse 'a binary that is downloaded needs its sha256'
          curl --fail --silent --show-error --location --retry 3 --output "$BIN/stage" --url "$binary"
        elif [ -n "$binary" ] && [ ! "$binary" -ef "$BIN/stage" ]; then
          cp -- "$binary" "$BIN/stage"
        fi
        read -r found _ < <(sha256sum <"$BIN/stage")
        [[ -z $wanted || $found == "${wanted,,}" ]] || refuse "the binary's sha256 is $found, not the one given"
        chmod +x "$BIN/stage"
        "$BIN/stage" --version
        echo "$BIN" >>"$GITHUB_PATH"

    - name: Keep stage for later jobs
      if: inputs.command == 'install'
      uses: actions/upload-artifact@v7
      with:
        name: stage-${{ runner.arch }}
        path: ${{ steps.start.outputs.bin }}/stage
        overwrite: true

    - name: Restore built components
      id: restored
      if: inputs.command == 'build' && inputs.cache == 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.start.outputs.store }}/*/installed
        key: stage-store/${{ inputs.artifact }}/${{ runner.arch }}/newest
        restore-keys: stage-store/${{ inputs.artifact }}/${{ runner.arch }}/

    # A folder with the results, and the lock file of the build that gave them.
    - name: Restore the baseline of the checks
      if: inputs.command == 'build' && inputs.cache == 'true' && inputs.checks != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.start.outputs.work }}/baseline
        key: stage-baseline/${{ inputs.artifact }}/${{ runner.arch }}/newest
        restore-keys: stage-baseline/${{ inputs.artifact }}/${{ runner.arch }}/

    - name: Build, verify and pack
      if: inputs.command == 'build'
      shell: bash
      env:
        WORK: ${{ steps.start.outputs.work }}
        STORE: ${{ inputs.cache == 'true' && steps.start.outputs.store || '' }}
        TRUSTED: ${{ steps.start.outputs.trusted }}
        STACK: ${{ inputs.stack }}
        SOURCES: ${{ inputs.sources }}
        CHECKS: ${{ inputs.checks }}
        STRIP: ${{ inputs.strip }}
        REMOTE: ${{ inputs.remote-cache }}
        ARGS: ${{ inputs.args }}
      run: |
        words=(--prefix "$WORK/staging" --bundle-dir "$WORK/results/failures")
        add_lines() {
          while read -r line; do [ -z "$line" ] || words+=("$1$line"); done <<<"${2//$'\r'/}"
        }
        add_lines --source= "$SOURCES"
        add_lines --check= "${CHECKS//[ ,]/$'\n'}"
        add_lines --cache-dir= "$STORE"
        add_lines --remote-cache= "$REMOTE"
        add_lines '' "$ARGS"
        [[ -z $REMOTE || $TRUSTED == true ]] || words+=(--remote-read-only)
        [ -z "$CHECKS" ] || words+=(--junit "$WORK/report/junit.xml")
        [ ! -f "$WORK/baseline/junit.xml" ] || words+=(--baseline "$WORK/baseline/junit.xml")

        # A pull request takes the commits that its baseline had, so that only its own change is
        # judged. A lock file of the repository's own is left alone.
        [[ -d $STACK && ! -f $GITHUB_ACTION_PATH/recipes/$STACK/stack.toml ]] && lock=$STACK || lock=.
        lock+=/stage.lock
        [ ! -e "$lock" ] || lock=
        if [[ -n $lock && $TRUSTED != true && -f $WORK/baseline/stage.lock ]]; then
          cp "$WORK/baseline/stage.lock" "$lock"
        fi
        status=0
        stage build "${words[@]}" -- "$STACK" || status=$?
        [ ! -f "$lock" ] || mv "$lock" "$WORK/report/stage.lock"

        # Also after a failure, which is when someone wants the tree. A runner may have no zstd.
        if [ -d "$WORK/staging" ]; then
          stage pack "$WORK/staging" --output "$WORK/tree.tar.gz" --strip="$STRIP"
        elif [ -d "$WORK/staging.rejected" ]; then
          tar -C "$WORK/staging.rejected" -czf "$WORK/tree.tar.gz" .
        fi
        exit "$status"

    - name: Upload the tree
      if: ${{ !cancelled() && inputs.command == 'build' && steps.start.outcome == 'success' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.start.outputs.work }}/tree.tar.gz
        if-no-files-found: ignore
        compression-level: 0
        overwrite: true

    - name: Upload the debug information
      if: ${{ !cancelled() && inputs.command == 'build' && steps.start.outcome == 'success' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}-debug
        path: ${{ steps.start.outputs.work }}/tree.debug.tar.gz
        if-no-files-found: ignore
        compression-level: 0
        overwrite: true

    - name: Build the suites
      id: suites
      if: inputs.command == 'build' && inputs.suites != ''
      shell: bash
      env:
        WORK: ${{ steps.start.outputs.work }}
        SUITES: ${{ inputs.suites }}
        ARGS: ${{ inputs.suites-args }}
      run: |
        words=(--build-only)
        while read -r line; do [ -z "$line" ] || words+=("$line"); done <<<"${ARGS//$'\r'/}"
        mkdir "$WORK/archives"
        while read -r suite; do
          [ -n "$suite" ] || continue
          name=${suite//[^A-Za-z0-9._-]/-}
          folder=$WORK/suites/$name
          # A test that did not build is for its shard to report, where a baseline may excuse it.
          stage test --output "$folder" "${words[@]}" -- "$WORK/staging" "$suite" </dev/null ||
            [ -d "$folder/built" ]
          tar -C "$folder" -czf "$WORK/archives/suite-$name.tar.gz" built
          [ ! -d "$folder/failures" ] || tar -C "$folder" -czf "$WORK/report/suite-$name-failures.tar.gz" failures
        done <<<"${SUITES//$'\r'/}"

    - name: Upload the suites
      if: steps.suites.outcome == 'success'
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}-suites
        path: ${{ steps.start.outputs.work }}/archives
        if-no-files-found: ignore
        compression-level: 0
        overwrite: true

    - name: Rehearse on virtual GPUs
      if: inputs.command == 'build' && inputs.virtual-gpu != ''
      shell: bash
      env:
        WORK: ${{ steps.start.outputs.work }}
        GPUS: ${{ inputs.virtual-gpu }}
        SUITE: ${{ inputs.suite }}
        BUILT: ${{ steps.start.outputs.built }}
        ARGS: ${{ inputs.rehearsal-args }}
      run: |
        read -rd '' -a gpus <<<"${GPUS//[,$'\r']/ }" || true
        words=("${gpus[@]/#/--virtual-gpu=}")
        # With no GPU named, the steps below would pass without rehearsing anything.
        [ ${#words[@]} -gt 0 ] || { echo '::error::virtual-gpu names no GPU'; exit 2; }
        stage smoke "${words[@]}" -- "$WORK/staging"
        [ -n "$SUITE" ] || exit 0
        [ ! -d "$BUILT/built" ] || SUITE=$BUILT
        while read -r line; do [ -z "$line" ] || words+=("$line"); done <<<"${ARGS//$'\r'/}"
        stage test --output "$WORK/rehearsal" "${words[@]}" -- "$WORK/staging" "$SUITE"

    - name: Restore the baseline of the kernels
      id: kernels
      if: ${{ !cancelled() && steps.restored.outcome == 'success' && inputs.virtual-gpu != '' && inputs.suite != '' }}
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.start.outputs.work }}/before
        key: stage-kernels/${{ inputs.artifact }}/${{ runner.arch }}/newest
        restore-keys: stage-kernels/${{ inputs.artifact }}/${{ runner.arch }}/

    # Also after a failed rehearsal: the kernels that changed may be its cause.
    - name: Compare the kernels
      id: compared
      if: ${{ !cancelled() && steps.kernels.outcome == 'success' }}
      shell: bash
      env:
        WORK: ${{ steps.start.outputs.work }}
        TRUSTED: ${{ steps.start.outputs.trusted }}
      run: |
        cd "$WORK"
        [ -f rehearsal/results.json ] || exit 0
        # It only informs. A baseline that cannot be read must not keep a push from replacing it.
        if [ -d before ]; then
          stage diff before rehearsal --format json >report/kernels.json || true
          stage diff before rehearsal --format markdown >report/kernels.md 2>&1 || true
        else
          echo 'Kernels were not compared: the cache has no rehearsal of an earlier push.' >report/kernels.md
        fi
        { cat report/kernels.md; echo; } | tee -a "$GITHUB_STEP_SUMMARY"
        [ "$TRUSTED" = true ] || exit 0
        rm -rf before
        cp -al rehearsal before
        rm -rf before/failures
        echo "key=$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT" >>"$GITHUB_OUTPUT"

    - name: Save the baseline of the kernels
      if: ${{ !cancelled() && steps.compared.outputs.key != '' }}
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.start.outputs.work }}/before
        key: stage-kernels/${{ inputs.artifact }}/${{ runner.arch }}/${{ steps.compared.outputs.key }}

    # Also after a failure: LLVM need not be built again because clr did not compile.
    - name: Choose what to cache
      id: keep
      if: ${{ !cancelled() && steps.restored.outcome == 'success' }}
      shell: bash
      env:
        WORK: ${{ steps.start.outputs.work }}
        STORE: ${{ steps.start.outputs.store }}
        TRUSTED: ${{ steps.start.outputs.trusted }}
        START: stage-store/${{ inputs.artifact }}/${{ runner.arch }}/
        RESTORED: ${{ steps.restored.outputs.cache-matched-key }}
      run: |
        shopt -s nullglob
        # A build that came to its end has used every entry that is still of use.
        for entry in "$STORE"/*/installed/*; do
          [[ ! -d $WORK/staging || ! $entry -ot $WORK/started ]] || rm -rf "$entry"
        done
        entries=("$STORE"/*/installed/*)
        names=$(printf '%s\n' "${entries[@]##*/}" | sha256sum)
        key=$START${names:0:32}
        # GitHub refuses a key that it has, and restores the newest. So a revert needs a new key too.
        if [[ ${#entries[@]} -gt 0 && $RESTORED != "$key"* ]]; then
          echo "store=$key-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT" >>"$GITHUB_OUTPUT"
        fi
        if [[ $TRUSTED == true && -f $WORK/report/junit.xml ]]; then
          rm -rf "$WORK/baseline"
          mkdir "$WORK/baseline"
          cp "$WORK/report/junit.xml" "$WORK"/report/*.lock "$WORK/baseline"
          echo "baseline=$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT" >>"$GITHUB_OUTPUT"
        fi

    - name: Save built components
      if: ${{ !cancelled() && steps.keep.outputs.store != '' }}
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.start.outputs.store }}/*/installed
        key: ${{ steps.keep.outputs.store }}

    - name: Save the baseline of the checks
      if: ${{ !cancelled() && steps.keep.outputs.baseline != '' }}
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.start.outputs.work }}/baseline
        key: stage-baseline/${{ inputs.artifact }}/${{ runner.arch }}/${{ steps.keep.outputs.baseline }}

    - name: Download the tree
      if: inputs.command == 'test'
      uses: actions/download-artifact@v8
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.start.outputs.work }}

    # Unlike a name, a pattern may match nothing.
    - name: Download the suites
      if: inputs.command == 'test' && inputs.suite != ''
      uses: actions/download-artifact@v8
      with:
        pattern: ${{ inputs.artifact }}-suites
        merge-multiple: true
        path: ${{ steps.start.outputs.work }}/archives

    - name: Check the runner and the tree
      if: inputs.command == 'test'
      shell: bash
      env:
        WORK: ${{ steps.start.outputs.work }}
        REQUIRE_GPU: ${{ inputs.require-gpu == 'true' && '--require-gpu' || '' }}
      run: |
        mkdir "$WORK/staging"
        tar -C "$WORK/staging" -xzf "$WORK/tree.tar.gz"
        stage doctor "$WORK/staging" ${REQUIRE_GPU:+"$REQUIRE_GPU"} --format markdown |
          tee -a "$GITHUB_STEP_SUMMARY" "$WORK/report/doctor.md"
        # Tests run under `stage run`, which takes the runner's ROCm off this variable.
        stage verify "$WORK/staging" --ld-library-path '' --format github
        stage smoke "$WORK/staging" ${REQUIRE_GPU:+"$REQUIRE_GPU"}

    - name: Run the suite
      if: inputs.command == 'test' && inputs.suite != ''
      shell: bash
      env:
        WORK: ${{ steps.start.outputs.work }}
        SUITE: ${{ inputs.suite }}
        BUILT: ${{ steps.start.outputs.built }}
        SHARD: ${{ inputs.shard }}
        ARGS: ${{ inputs.args }}
      run: |
        archive=$WORK/archives/suite-${BUILT##*/}.tar.gz
        if [ -f "$archive" ]; then
          mkdir -p "$BUILT"
          tar -C "$BUILT" -xzf "$archive"
          SUITE=$BUILT
        fi
        words=(--output "$WORK/results" ${SHARD:+"--shard=$SHARD"})
        while read -r line; do [ -z "$line" ] || words+=("$line"); done <<<"${ARGS//$'\r'/}"
        stage test "${words[@]}" -- "$WORK/staging" "$SUITE"

    - name: Download the results
      if: inputs.command == 'summary'
      uses: actions/download-artifact@v8
      with:
        pattern: ${{ inputs.artifact }}@*
        merge-multiple: true
        path: ${{ steps.start.outputs.work }}

    - name: Join the results
      if: inputs.command == 'summary'
      shell: bash
      env:
        WORK: ${{ steps.start.outputs.work }}
        SUITES: ${{ inputs.suites }}
      run: |
        shopt -s nullglob
        status=0
        absent() { status=2; echo "**Incomplete:** $1 has no result" | tee -a "$GITHUB_STEP_SUMMARY"; }
        while read -r suite; do
          name=${suite//[^A-Za-z0-9._-]/-}
          own=("$WORK"/*"@$name@"*.json)
          [[ -z $suite || ${#own[@]} -gt 0 ]] || absent "$name"
        done <<<"${SUITES//$'\r'/}"
        all=("$WORK"/*.json)
        [ ${#all[@]} -gt 0 ] || { absent 'this run'; exit 2; }
        { echo; stage summary -- "${all[@]}"; } | tee -a "$GITHUB_STEP_SUMMARY"
        exit "$status"

    - name: Collect the failure bundles
      id: collected
      if: ${{ !cancelled() && inputs.command != 'install' && steps.start.outcome == 'success' }}
      shell: bash
      env:
        SHARD: ${{ inputs.shard }}
        RESULTS: ${{ steps.start.outputs.results }}
        WORK: ${{ steps.start.outputs.work }}
      run: |
        cd "$WORK"
        [ ! -f results/junit.xml ] || cp results/junit.xml report
        [ ! -f rehearsal/junit.xml ] || cp rehearsal/junit.xml report/rehearsal.xml
        [ ! -f results/results.json ] || cp results/results.json "$RESULTS.json"
        # The `summary` job speaks for all shards.
        [ -z "$SHARD" ] || rm -f results/summary.md
        for summary in {results,rehearsal}/summary.md; do
          [ ! -f "$summary" ] || cat "$summary" >>"$GITHUB_STEP_SUMMARY"
        done
        # An upload would drop the execute bit of repro.sh, and refuses some file names.
        [ ! -d results/failures ] || tar -C results -czf report/failures.tar.gz failures
        [ ! -d rehearsal/failures ] || tar -C rehearsal -czf report/rehearsal-failures.tar.gz failures
        if [ -d staging.rejected ]; then
          stage verify staging.rejected --ld-library-path '' --format markdown >>"$GITHUB_STEP_SUMMARY" || true
        fi

    - name: Upload the report
      if: ${{ !cancelled() && steps.collected.outcome == 'success' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.start.outputs.report }}
        path: ${{ steps.start.outputs.work }}/report
        if-no-files-found: ignore
        overwrite: true

    - name: Upload the results
      if: ${{ !cancelled() && inputs.command == 'test' && steps.collected.outcome == 'success' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.start.outputs.results }}
        path: ${{ steps.start.outputs.work }}/${{ steps.start.outputs.results }}.json
        if-no-files-found: ignore
        overwrite: true
