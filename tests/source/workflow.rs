//! The example workflow, on pull requests that change the adapter of `examples/spirv`.

use serde_json::{Value, json};

use crate::examples::{FOR_SPIRV, with_spirv};
use crate::machine::Machine;
use crate::support::{Cmd, REPOSITORY};

const YAML: &str = "/usr/lib/python3/dist-packages/yaml";

fn with_action(machine: &Machine, script: &str) -> Cmd {
    machine.run_with(&[(REPOSITORY, "/srv/action"), (YAML, YAML)], script)
}

/// The adapter is built onto the finished tree, which saves linking comgr and clr again.
fn example(machine: &Machine) -> Value {
    let load = "python3 -Bc 'import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)' \
                < /srv/action/docs/example-workflow.yml";
    let mut workflow = with_action(machine, load).ok().json();
    let (jobs, suite) = (&mut workflow["jobs"], "/work/examples/spirv/programs/saxpy.hip");
    jobs["stage"]["steps"][0]["with"] = json!({ "binary": "/usr/local/bin/stage" });
    let build = jobs["build"]["steps"][1]["with"].as_object_mut().unwrap();
    let changes = [
        ("stack", "/work/examples/spirv"),
        ("checks", "spirv-translator"),
        ("cache", "false"),
        ("args", "--cache-dir=/work/store\n--only=spirv-translator\n--onto=/work/spirv"),
        ("suite", suite),
        ("suites", suite),
        ("suites-args", "--gpu=amdgcnspirv"),
    ];
    build.extend(changes.map(|(input, value)| (input.into(), value.into())));
    jobs["test"]["strategy"]["matrix"] = json!({ "suite": [suite], "shard": ["1/1"] });
    jobs["summary"]["steps"][0]["with"]["suites"] = suite.into();
    let test = &mut jobs["test"]["steps"][0]["with"];
    test["require-gpu"] = false.into();
    test["args"] = "--gpu=amdgcnspirv\n--virtual-gpu=gfx942".into();
    workflow
}

/// `edit` is a script of sed for one file of the adapter.
fn pull_request(machine: &Machine, edit: &str, file: &str) -> Cmd {
    machine.write("ci/workflow.yml", &example(machine).to_string());
    let script = format!(
        "cd ci; rm -rf github; mkdir github; cp -r ../examples/spirv/adapter github/repository
        sed '{edit}' ../examples/spirv/adapter/{file} > github/repository/{file}
        cmp -s ../examples/spirv/adapter/{file} github/repository/{file} && exit 2
        python3 -B /srv/action/tests/e2e/ship/run_workflow.py workflow.yml /srv/action pull_request"
    );
    with_action(machine, &script)
}

#[test]
fn a_harmless_change_passes_every_job() {
    let ran = pull_request(&with_spirv(), "s/unexpected argument/unknown argument/", "main.cpp");
    ran.ok()
        .stdout_has("passed   spirv")
        .stdout_has("1 kernel reached")
        .stdout_has("job summary: passed");
}

#[test]
fn a_breaking_change_fails_and_leaves_a_tree_that_only_a_stale_cache_lets_pass() {
    let machine = with_spirv();
    let ran =
        pull_request(&machine, "s/CallingConv::AMDGPU_KERNEL/CallingConv::C/", "from_spirv.cpp");
    ran.exits(1)
        .stdout_has("failed: address-spaces")
        .stdout_has("job build: failed")
        .never_says("job test");

    // As on a persistent runner: one path, one cache, and a new tree in each job.
    let run = |environment: &str| {
        let run = "XDG_CACHE_HOME=/work/ci/cache stage run job --virtual-gpu gfx942";
        machine.run(&format!("{run} -- env {environment} ./saxpy")).run()
    };
    let (runners_cache, trees_cache, launched) =
        ("-u AMD_COMGR_CACHE_DIR", "", "launch: hipSuccess");
    machine.run("rm -rf job ci/cache; cp -al spirv job").ok();
    run(runners_cache).stdout_has(launched);
    run(trees_cache).stdout_has(launched);
    machine.run("rm -r job; mkdir job; tar -C job -xf ci/github/artifacts/rocm/tree.tar.gz").ok();
    run(runners_cache).stdout_has(launched);
    run(trees_cache).never_says(launched).stderr_has("the process ended in the launch");
    let test = format!("stage test job examples/spirv/programs/saxpy.hip {FOR_SPIRV} -o /tmp/out");
    machine.run(&test).exits(1).stdout_has("the runtime refused to launch a kernel");
}
