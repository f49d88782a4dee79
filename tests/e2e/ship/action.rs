//! `action.yml` and the example workflow: linted, and run by `run_workflow.py`.

use serde_json::{Value, json};

use crate::support::{Cmd, REPOSITORY, STAGE, Sandbox, built, shared_store, tool};

/// Debian's, which has the YAML module.
const PYTHON: &str = "/usr/bin/python3";
const EXAMPLE: &str = "docs/example-workflow.yml";
const ACTION: &str = "example/rocm-stage@main";

fn load(sandbox: &Sandbox, file: &str) -> Value {
    let script = "import json, sys, yaml; json.dump(yaml.safe_load(open(sys.argv[1])), sys.stdout)";
    sandbox.cmd(PYTHON).arg("-c").arg(script).arg(format!("{REPOSITORY}/{file}")).ok().json()
}

#[test]
fn actionlint_and_shellcheck_pass_the_example_and_the_action() {
    let sandbox = Sandbox::new();
    let example = sandbox.read(format!("{REPOSITORY}/{EXAMPLE}"));
    assert!(example.lines().count() < 80);
    // actionlint checks the inputs of a local action, and the steps only of a workflow.
    let action = load(&sandbox, "action.yml");
    let inputs = action["inputs"].as_object().unwrap().keys();
    let inputs: Value = inputs.map(|name| (name, json!({ "type": "string" }))).collect();
    let job = json!({ "runs-on": "ubuntu-latest", "steps": action["runs"]["steps"] });
    let steps = json!({ "on": { "workflow_call": { "inputs": inputs } }, "jobs": { "all": job } });
    sandbox
        .write("action.yml", sandbox.read(format!("{REPOSITORY}/action.yml")))
        .write(".github/workflows/example.yml", &example)
        .write(".github/workflows/local.yml", example.replace(ACTION, "./"))
        .write(".github/workflows/steps.yml", format!("{steps:#}"))
        .sh("git init -q; shellcheck --version");
    sandbox.cmd(tool("actionlint")).ok();
    sandbox.cmd("shellcheck").arg(format!("{REPOSITORY}/scripts/release")).ok();
}

/// A copy of the action whose release script hands out the binary under test, and a repository.
fn github() -> Sandbox {
    let sandbox = Sandbox::new();
    let script = r#"mkdir -p action/scripts; cd "$REPOSITORY"
        cp -r action.yml Cargo.* build.rs src recipes "$OLDPWD/action"; cd "$OLDPWD"
        strip "$STAGE" -o release
        printf '#!/bin/sh\necho compiling; cp %q "$1/stage"' "$PWD/release" > action/scripts/release
        chmod +x action/scripts/release"#;
    sandbox.script(script).env("REPOSITORY", REPOSITORY).env("STAGE", STAGE).ok();

    let project = "cmake_minimum_required(VERSION 3.20)\nproject(core C)\n\
                   add_library(core SHARED core.c)\ninstall(TARGETS core)\nenable_testing()\n\
                   file(STRINGS failing names)\nadd_test(fine true)\n\
                   foreach(name ${names})\nadd_test(${name} false)\nendforeach()";
    sandbox
        .write("github/repository/core/CMakeLists.txt", project)
        .write("github/repository/core/core.c", "int answer(void) { return 42; }")
        .write("github/repository/core/failing", "")
        .write("github/repository/tools/bin/tool", "#!/bin/sh\n")
        .write(
            "github/repository/stack/stack.toml",
            "debug-info = 'full'\nsources.core.path = 'elsewhere'",
        )
        .write("github/repository/stack/core.toml", "source.from = 'core'")
        .write("github/repository/stack/tools.toml", "packages = [{ path = '../tools' }]")
        .sh("chmod +x github/repository/tools/bin/tool");
    sandbox
}

/// The example with a small stack in place of LLVM.
fn small_example(sandbox: &Sandbox) -> Value {
    let mut workflow = load(sandbox, EXAMPLE);
    let build = &mut workflow["jobs"]["build"]["steps"][1]["with"];
    build["stack"] = "translator/stack".into();
    build["sources"] = " core=translator/core \r\n\n".into();
    build["checks"] = "core".into();
    let without = |input: &String| input == "virtual-gpu" || input.starts_with("suite");
    build.as_object_mut().unwrap().retain(|input, _| !without(input));
    workflow["jobs"].as_object_mut().unwrap().remove("summary");
    workflow
}

fn run(sandbox: &Sandbox, workflow: &Value, event: &str) -> Cmd {
    sandbox.write("workflow.yml", workflow.to_string());
    let runner = sandbox.cmd(PYTHON).arg(format!("{REPOSITORY}/tests/e2e/ship/run_workflow.py"));
    // No `stage` is on this PATH until the action puts one there.
    runner.words("workflow.yml action").arg(event).env("PATH", "/usr/local/bin:/usr/bin:/bin")
}

fn one_step(with: Value) -> Value {
    let checkout = json!({ "uses": "actions/checkout@v6" });
    json!({ "jobs": { "only": { "steps": [checkout, { "uses": ACTION, "with": with }] } } })
}

#[test]
fn the_example_builds_a_real_stack_and_tests_hip_programs_against_the_download() {
    built("debian-5.2");
    let sandbox = github();
    sandbox.write("github/repository/gating/fill.hip", include_str!("../runner/c/fill.hip"));
    for name in ["gating/a.hip", "gating/b.hip"] {
        sandbox.write(format!("github/repository/{name}"), "int main() {}");
    }
    sandbox.write("github/repository/informing/a.hip", "int main() { return 3; }");
    let mut workflow = load(&sandbox, EXAMPLE);
    let [gating, informing] = ["translator/gating", "translator/informing"];
    workflow["env"]["SUITES"] = format!("{gating}\r\n\n {informing}\n").into();
    workflow["jobs"]["build"]["steps"][1]["with"] = json!({
        "command": "build", "stack": "debian-5.2", "cache": false,
        "virtual-gpu": " gfx90a,\r\n", "suite": gating, "suites": "${{ env.SUITES }}",
        "suites-args": "--gpu=gfx90a\n--flag=-nogpuinc\n--flag=-fhip-new-launch-api",
    });
    // These jobs have no checkout, so they can only run what was built.
    let test = &mut workflow["jobs"]["test"];
    test["strategy"]["matrix"] = json!({ "suite": [gating, informing], "shard": ["1/2", "2/2"] });
    let with = &mut test["steps"][0]["with"];
    let informs = with["args"].as_str().unwrap().replace("hip-tests", informing);
    with["args"] = format!("{informs}\n--exclude=fill").into();
    with["require-gpu"] = false.into();

    let ran = run(&sandbox, &workflow, "pull_request").env("STAGE_CACHE_DIR", shared_store()).ok();
    ran.stdout_has("passed   compile").stdout_has("job summary: passed");
    (sandbox.sh("cat github/jobs/summary/STEP_SUMMARY"))
        .stdout_has("### gating: 2 passed, 0 failed\n")
        .stdout_has("### informing: 0 passed, 1 failed; informational\n");
    sandbox
        .sh("cd github; tar -tf artifacts/rocm-test-*informing-1-of-2-report/failures.tar.gz")
        .stdout_has("repro.sh");
    let rehearsal =
        sandbox.sh("cat github/jobs/build/STEP_SUMMARY github/artifacts/*/rehearsal.xml");
    rehearsal.stdout_has("3 rehearsed, 0 failed").stdout_has("kernels were not executed");
    let shard = sandbox.sh("cat github/jobs/test-1-informing/STEP_SUMMARY");
    shard.stdout_has("gpu-driver").never_says("informational");
    sandbox.sh("cd github/artifacts; grep testcase rocm-test-*gating-2-of-2-report/junit.xml; ls rocm-debug/*");
}

#[test]
fn the_summary_of_a_pull_request_shows_the_kernels_that_differ_from_the_last_push() {
    let sandbox = github();
    // Building, packing and smoking a real tree is slow, and another test does it.
    let quick = r#"sed -i -E -e 's/^( +)stage (pack|smoke) .*/\1true/' \
        -e 's|^( +)stage build .*|\1ln -s "$TREE" "$WORK/staging"|' action/action.yml"#;
    sandbox.sh(quick);
    let with = json!({
        "command": "build", "binary": sandbox.path("release"),
        "virtual-gpu": "gfx90a", "suite": "fill.hip",
        "rehearsal-args": "--flag=-nogpuinc\n--flag=-fhip-new-launch-api",
    });
    let program = include_str!("../runner/c/fill.hip");
    for (event, value, said) in
        [("push", "7", "not compared"), ("pull_request", "8", "| changed | fill")]
    {
        sandbox.write("github/repository/fill.hip", program.replace('7', value));
        let ran =
            run(&sandbox, &one_step(with.clone()), event).env("TREE", built("debian-5.2")).ok();
        assert_eq!(
            ran.stdout.contains("Save the baseline of the kernels"),
            event == "push",
            "{ran}"
        );
        sandbox.sh("cat github/jobs/only/STEP_SUMMARY").stdout_has(said);
    }
}

#[test]
fn a_suite_that_was_not_built_ahead_runs_and_one_with_no_result_fails_the_summary() {
    let sandbox = github();
    sandbox.write("checks/CTestTestfile.cmake", "add_test(fine true)");
    // `smoke` refuses a tree with nothing of ROCm.
    sandbox.library("github/repository/tools/lib/libhsakmt.so.1", "", "");
    let mut workflow = small_example(&sandbox);
    workflow["jobs"]["summary"] = load(&sandbox, EXAMPLE)["jobs"]["summary"].clone();
    let test = &mut workflow["jobs"]["test"];
    test["strategy"]["matrix"] = json!({ "suite": [sandbox.path("checks")], "shard": [""] });
    test["steps"][0]["with"]["require-gpu"] = false.into();
    run(&sandbox, &workflow, "pull_request").exits(1).stdout_has("job summary: failed");
    (sandbox.sh("cat github/jobs/summary/STEP_SUMMARY"))
        .stdout_has("hip-tests has no result")
        .stdout_has("### checks: 1 passed");
}

#[test]
fn a_runner_with_no_gpu_fails_before_any_test() {
    let sandbox = github();
    let mut workflow = small_example(&sandbox);
    workflow["jobs"]["test"]["strategy"]["matrix"] =
        json!({ "suite": ["rocm-examples"], "shard": ["1/1"] });
    let Cmd(runner) = run(&sandbox, &workflow, "pull_request");
    let without_devices =
        sandbox.cmd("bwrap").words("--bind / / --dev /dev").arg(runner.get_program());
    let ran = runner.get_args().fold(without_devices, Cmd::arg).exits(1);
    ran.stdout_has("job build: passed")
        .stdout_has("job test-1-rocm-examples: failed")
        .never_says("Run the suite");
    sandbox
        .sh("cat github/artifacts/rocm-test-rocm-examples-1-of-1-report/doctor.md")
        .stdout_has("gpu-");
}

#[test]
fn a_pull_request_reuses_the_cache_and_fails_only_on_new_failures() {
    let sandbox = github();
    let mut workflow = small_example(&sandbox);
    workflow["jobs"].as_object_mut().unwrap().remove("test");
    sandbox.write("github/repository/core/failing", "old\n");
    run(&sandbox, &workflow, "push")
        .exits(1)
        .stdout_has("compiling")
        .stdout_has("2 built")
        .stdout_has("failed: old");

    let unchanged = run(&sandbox, &workflow, "pull_request").ok().never_says("compiling");
    unchanged
        .stderr_has("tools: cached")
        .stdout_has("pre-existing")
        .never_says("Save built components");

    sandbox.write("github/repository/core/failing", "old\nrecent\n");
    for _not_made_the_baseline in 0..2 {
        run(&sandbox, &workflow, "pull_request")
            .exits(1)
            .stdout_has("new failure")
            .stdout_has("recent");
    }
    sandbox.sh("grep -q recent github/artifacts/rocm-build-report/junit.xml");
    let cached =
        sandbox.sh("tar -Ptf $(ls -t github/cache/stage-store* | head -1) | grep record.json");
    // Each of the two components is stored before and after its repairs.
    assert_eq!(cached.stdout.lines().count(), 4, "the old core is dropped\n{cached}");
}

#[test]
fn a_pull_request_is_built_with_the_commits_that_its_baseline_had() {
    let sandbox = github();
    let mut workflow = small_example(&sandbox);
    workflow["jobs"].as_object_mut().unwrap().remove("test");
    workflow["jobs"]["build"]["steps"][1]["with"]["sources"] = "".into();
    let upstream = sandbox.path("upstream");
    let source =
        format!("sources.core = {{ git = 'file://{}', rev = 'main' }}", upstream.display());
    let commit = "git add .; git -c user.name=test -c user.email=test@example.invalid commit -qm x";
    sandbox.write("github/repository/stack/stack.toml", source);
    sandbox.sh(&format!(
        "mv github/repository/core upstream; cd upstream; git init -qb main; {commit}"
    ));
    run(&sandbox, &workflow, "push").ok();

    sandbox.sh(&format!("cd upstream; echo outside > failing; {commit}"));
    run(&sandbox, &workflow, "pull_request").ok().stdout_has("1 passed, 0 failed");
    run(&sandbox, &workflow, "push").exits(1).stdout_has("new failure").stdout_has("outside");
    run(&sandbox, &workflow, "pull_request").ok().stdout_has("pre-existing");
    sandbox
        .sh("grep $(git -C upstream rev-parse HEAD) github/artifacts/rocm-build-report/stage.lock");
}

#[test]
fn a_job_that_fails_a_check_or_verify_still_uploads_its_tree() {
    let sandbox = github();
    let workflow = small_example(&sandbox);
    let fails_and_uploads = || {
        let ran = run(&sandbox, &workflow, "pull_request").exits(1).never_says("job test");
        sandbox.sh("tar -tf github/artifacts/rocm/tree.tar.gz").stdout_has("lib/libcore.so");
        ran
    };
    sandbox.write("github/repository/core/failing", "broken\n");
    fails_and_uploads().stdout_has("failed: broken");
    sandbox.write("github/repository/core/failing", "");
    sandbox.link("github/repository/tools/bin/dead", "gone");
    fails_and_uploads().stderr_has("the tree fails verify");
}

#[test]
fn after_a_revert_the_next_run_builds_nothing() {
    let sandbox = github();
    sandbox.sh("rm github/repository/stack/{core,stack}.toml");
    let with = json!({ "command": "build", "binary": sandbox.path("release"), "stack": "./stack" });
    for (text, outcome) in [("a", "1 built"), ("b", "1 built"), ("a", "1 built"), ("a", "1 cached")]
    {
        sandbox.write("github/repository/tools/share/text", text);
        run(&sandbox, &one_step(with.clone()), "push")
            .ok()
            .stdout_has(outcome)
            .never_says("is taken");
    }
}

#[test]
fn a_failed_rehearsal_fails_the_build_job_and_no_runner_is_asked_for() {
    let sandbox = github();
    let mut workflow = small_example(&sandbox);
    // The small stack has no runtime to start.
    workflow["jobs"]["build"]["steps"][1]["with"]["virtual-gpu"] = "gfx942".into();
    let ran = run(&sandbox, &workflow, "pull_request").exits(1);
    ran.stdout_has("failed step: Rehearse on virtual GPUs").never_says("job test");
}

#[test]
fn a_failed_compile_leaves_its_bundle_and_keeps_what_was_built() {
    let sandbox = github();
    sandbox.write("github/repository/core/core.c", "not C");
    let mut workflow = small_example(&sandbox);
    workflow["jobs"]["build"]["steps"][1]["with"]["args"] = "--keep-going\n-j\n1".into();
    let ran = run(&sandbox, &workflow, "pull_request").exits(1);
    ran.stdout_has("job build: failed").stdout_has("Save built components").never_says("job test");
    sandbox.sh("tar -xf github/artifacts/rocm-build-report/failures.tar.gz
                [ -x failures/core/repro.sh ]; [ ! -e github/artifacts/rocm ]");
}

#[test]
fn only_a_push_writes_the_remote_cache() {
    let sandbox = github();
    let remote = sandbox.path("remote cache");
    sandbox.sh("mkdir 'remote cache'; rm github/repository/stack/{core,stack}.toml");
    let with = json!({ "command": "build", "binary": sandbox.path("release"), "stack": "./stack", "remote-cache": remote });
    for (event, is_written) in
        [("pull_request", false), ("pull_request_target", false), ("push", true)]
    {
        sandbox.sh("rm -rf github/cache");
        run(&sandbox, &one_step(with.clone()), event).ok();
        assert_eq!(remote.read_dir().unwrap().next().is_some(), is_written, "{event}");
    }
}

#[test]
fn a_downloaded_binary_must_have_its_hash() {
    let sandbox = github();
    let address = format!("file://{}", sandbox.path("release").display());
    let install = |sha256: &str| {
        run(&sandbox, &one_step(json!({ "binary": address, "sha256": sha256 })), "push")
    };
    install("").exits(1).stdout_has("needs its sha256");
    install(&"0".repeat(64)).exits(1).stdout_has("not the one given");
    assert!(!sandbox.path("github/artifacts").exists());
    let hash = sandbox.sh("sha256sum release | cut -c-64").stdout;
    install(&hash.to_uppercase()).ok().never_says("compiling");
    sandbox.sh("cmp release github/artifacts/stage-X64/stage");
}

#[test]
fn inputs_stay_text() {
    let sandbox = github();
    let text = format!("\"; touch {0}; $(touch {0}) '", sandbox.path("harm").display());
    sandbox.sh("rm github/repository/stack/{core,stack}.toml");
    // Each with the step that must refuse it.
    for (name, step) in [
        ("command", "Check the inputs"),
        ("cache", "Check the inputs"),
        ("artifact", "Check the inputs"),
        ("shard", "Check the inputs"),
        ("suites", "Build the suites"),
        ("binary", "Put stage on the PATH"),
        ("sha256", "Put stage on the PATH"),
        ("stack", "Build, verify and pack"),
        ("sources", "Build, verify and pack"),
        ("checks", "Build, verify and pack"),
        ("args", "Build, verify and pack"),
        ("virtual-gpu", "Rehearse on virtual GPUs"),
    ] {
        let mut with =
            json!({ "command": "build", "binary": sandbox.path("release"), "stack": "./stack" });
        with[name] = text.clone().into();
        run(&sandbox, &one_step(with), "push").exits(1).stdout_has(&format!("failed step: {step}"));
        assert!(!sandbox.path("harm").exists(), "{name}");
    }
}
