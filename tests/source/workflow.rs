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

/// Only the last of its ten kernels has an atomic of one thread's scope.
const TEN_KERNELS: &str = r#"#include <hip/hip_runtime.h>
template <int N> __global__ void other(int *p) { atomicAdd(p + N, p[threadIdx.x] * N); }
template <int... N> void launch(int *p) { ((other<N><<<1, 1>>>(p)), ...); }
extern "C" __global__ void alone(int *p) {
    *p = __hip_atomic_load(p + 1, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SINGLETHREAD);
}
int main() {
    int *p;
    if (hipMalloc(&p, 4096) != hipSuccess) return 1;
    launch<1, 2, 3, 4, 5, 6, 7, 8, 9>(p);
    alone<<<1, 1>>>(p);
    return hipDeviceSynchronize();
}"#;

#[test]
fn a_harmless_change_passes_every_job_and_shows_in_the_one_kernel_that_it_alters() {
    let machine = with_spirv();
    // A wider scope is always right.
    (pull_request(&machine, "s/singlethread/agent/", "atomics.cpp").ok())
        .stdout_has("passed   spirv")
        .stdout_has("1 kernel reached")
        .stdout_has("job summary: passed");

    machine.write("ci/ten/ten.hip", TEN_KERNELS);
    let script = format!(
        "cd ci/ten; rm -rf tree; mkdir tree; tar -C tree -xf ../github/artifacts/rocm/tree.tar.gz
        stage test /work/spirv ten.hip {FOR_SPIRV} -o before; stage test tree ten.hip {FOR_SPIRV} -o after
        rm -r tree"
    );
    machine.run(&script).ok();
    let all = machine.run("stage kernels ci/ten/after/kernels --format json").ok().json();
    assert_eq!(all["kernels"].as_array().unwrap().len(), 10, "{all:#}");
    let diff = machine.run("stage diff ci/ten/before ci/ten/after --format json").exits(1).json();
    let changes = diff["kernels"].as_array().unwrap().iter();
    let changes = Vec::from_iter(changes.map(|own| [&own["name"], &own["effect"]]));
    assert_eq!(changes, [["alone", "changed"]]);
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
