//! `stage diff` of two output folders of `stage test`, with the real hiprtc.

use super::rows;
use crate::ship::gpu_fixtures::llvm;
use crate::support::{Sandbox, built};

fn run(s: &Sandbox, output: &str, tests: &str, words: &str) {
    s.write("suite/CTestTestfile.cmake", tests);
    assert!(s.stage(&format!("test tree suite -o {output} {words}")).run().code < Some(2));
}

#[test]
fn kernels_that_tests_compile_are_compared_and_a_test_that_did_not_run_removes_none() {
    let s = with_hiprtc();
    let compiles =
        |name: &str, value: u32| format!("add_test({name} ./compile \"*to = {value};\")\n");
    let old =
        ["same", "changed", "alike", "gone", "crashes", "elsewhere"].map(|name| compiles(name, 1));
    run(&s, "old", &old.concat(), "");
    let new = [
        compiles("same", 1),
        compiles("changed", 2),
        compiles("alike", 2),
        compiles("elsewhere", 1),
    ];
    let rest = "add_test(gone true)\nadd_test(crashes sh -c \"kill -SEGV $$\")";
    run(&s, "new", &(new.concat() + rest), "--exclude elsewhere");

    let ran = s.stage("diff old new --format json").exits(1);
    assert_eq!(
        rows(&ran, "effect name old/file"),
        ["changed one kernels/alike", "removed one kernels/gone"]
    );
    (s.stage("diff old new").exits(1))
        .stdout_has(
            "not checked: the kernels of kernels/crashes, kernels/elsewhere: one side lacks",
        )
        .stdout_has("compiled by crashes: crashed in the new run")
        .stdout_has("compiled by elsewhere: not part of the new run");
    s.sh("cp -r old copy; rm copy/.stage-test; echo >> copy/summary.md");
    s.stage("diff old copy").ok().stdout_has("no kernel differs").never_says("not checked");
    s.stage("diff old suite").exits(2).stderr_has("suite is not the output folder");
}

#[test]
fn built_programs_are_paired_whichever_others_were_built() {
    let s = Sandbox::new();
    s.link("tree", built("debian-5.2"));
    let flags = "--gpu gfx90a --flag=-nogpuinc --flag=-fhip-new-launch-api";
    let program = include_str!("../runner/c/fill.hip");
    let more = |value: u32| {
        format!(
            "{program}\nextern \"C\" __attribute__((global)) void more(int *p) {{ *p = {value}; }}"
        )
    };
    s.write("suite/a.hip", program).write("suite/b.hip", more(1));
    s.stage(&format!("test tree suite -o old --virtual-gpu gfx90a {flags}")).ok();
    s.write("suite/b.hip", more(2));
    s.stage(&format!("test tree suite -o new --virtual-gpu gfx90a --only b.hip {flags}")).ok();
    let ran = s.stage("diff old new --format json").exits(1);
    assert_eq!(rows(&ran, "effect name new/file"), ["changed more build/b/b"]);
    ran.stdout_has("the kernels of build/a/a: one side lacks");
}

fn with_hiprtc() -> Sandbox {
    let s = Sandbox::new();
    s.link("tree", built("rocm-6.3"));
    let compile = include_str!("../runner/c/compile_each.c");
    s.program("suite/compile", compile, "tree/lib/libhiprtc.so.6");
    s
}

#[test]
fn two_identical_runs_are_the_same_as_folders_and_as_archives() {
    let s = with_hiprtc();
    let test = |value: u32| format!("add_test(a ./compile \"*to = __FILE__[*to] + {value};\")");
    run(&s, "old", &test(1), "");
    run(&s, "runs/again", &test(1), "");
    run(&s, "new", &test(2), "");
    s.sh("tar -cf old.tar -C old .; tar -czf again.tgz runs/again; tar -cf new.tar new");
    for pair in ["old runs/again", "old.tar again.tgz", "old.tar runs/again"] {
        s.stage("diff").words(pair).ok().stdout_has("no kernel differs").never_says("not checked");
    }
    let ran = s.stage("diff old.tar new.tar --format json").exits(1);
    assert_eq!(rows(&ran, "effect new/file"), ["changed kernels/a"]);
    s.sh("tar -cf suite.tar suite");
    s.stage("diff old.tar suite.tar").exits(2).stderr_has("suite.tar is not the output folder");
}

#[test]
fn an_assert_in_a_source_of_the_output_folder_changes_no_kernel() {
    let s = Sandbox::new();
    s.link("tree", built("debian-5.2"));
    // As HIP's, which finds the end of each string. Its headers are slow.
    let source = r#"static __attribute__((device)) void fail(const char **to, const char *text) {
            for (to[0] = text; *text++;) {}
            to[1] = text;
        }
        __attribute__((global)) void k(const char **to) {
            fail(to, "*to > 0"), fail(to + 2, __FILE__), fail(to + 4, __func__), fail(to + 6, __FILE__ "!");
        }"#;
    let compile = "clang -x hip -nogpuinc -nogpulib --cuda-device-only --no-gpu-bundle-output";
    for output in ["before", "after", "a", "b", "c"] {
        run(&s, output, "add_test(a true)", "");
        s.write(format!("{output}/build/source/k.hip"), source);
        llvm(
            &s,
            &format!(
                "cd {output}/build/source; {compile} --offload-arch=gfx90a -O2 $PWD/k.hip -o k.co"
            ),
        );
        s.stage("diff before").arg(output).ok().never_says("not checked");
    }
}

#[test]
fn the_variants_of_a_kernel_are_paired_by_their_defines() {
    let s = with_hiprtc();
    // The scratch of each variant tells which it is.
    let variants = |output: &str, sizes: &[u32], value: u32| {
        let body = format!("volatile int own[N]; own[*to] = {value};");
        let compile = |size| format!("./compile -DN={size} '{body}'\n");
        s.write("suite/all.sh", String::from_iter(sizes.iter().map(compile)));
        run(&s, output, "add_test(a sh all.sh)", "");
    };
    variants("old", &[100, 200, 300, 400], 1);
    variants("new", &[500, 400, 200, 300], 2);
    let changes = s.stage("diff old new --format json").exits(1).json();
    let size = |kernel: &serde_json::Value| kernel["scratch_bytes"].as_u64().unwrap_or(0) / 400;
    let pairs = changes["kernels"].as_array().unwrap().iter();
    let mut pairs = Vec::from_iter(pairs.map(|own| (size(&own["old"]), size(&own["new"]))));
    pairs.sort();
    assert_eq!(pairs, [(0, 5), (1, 0), (2, 2), (3, 3), (4, 4)]);
}

#[test]
fn tests_that_want_one_folder_name_are_paired_by_their_own() {
    let s = with_hiprtc();
    let test =
        |name: &str, value: u32| format!("add_test(\"{name}\" ./compile \"*to = {value};\")\n");
    run(&s, "old", &(test("gemm<float>", 1) + &test("gemm<float*>", 2)), "");
    run(&s, "new", &(test("gemm<float*>", 2) + &test("gemm<float>", 1)), "");
    s.stage("diff old new").ok().never_says("not checked");
}

#[test]
fn programs_with_one_file_name_are_paired_by_their_tests() {
    let s = Sandbox::new();
    s.link("tree", built("debian-5.2"));
    let run = |output: &str, values: [&str; 2]| {
        for (folder, value) in ["x", "y"].into_iter().zip(values) {
            let program = include_str!("../runner/c/fill.hip").replace("= 7", value);
            s.write(format!("suite/{folder}/main.hip"), program);
        }
        let flags = "--gpu gfx90a --flag=-nogpuinc --flag=-nogpulib --flag=-fhip-new-launch-api";
        s.stage(&format!("test tree suite -o {output} --build-only {flags}")).ok();
    };
    run("old", ["= 1", "= 2"]);
    run("new", ["= 2", "= 1"]);
    let ran = s.stage("diff old new --format json").exits(1);
    assert_eq!(rows(&ran, "effect new/file"), ["changed build/main/main"; 2]);
}

#[test]
fn a_rehearsed_test_that_ended_early_removes_no_kernel() {
    let s = with_hiprtc();
    let starts = "int main() { return hipInit(0); }";
    s.program("suite/starts", starts, "tree/lib/libamdhip64.so.6");
    let tests = |ends: [&str; 3]| {
        let all = ["crashes", "fails", "passes"].into_iter().zip(ends);
        String::from_iter(
            all.map(|(name, end)| format!("add_test({name} sh -c \"./starts; {end}\")\n")),
        )
    };
    run(
        &s,
        "old",
        &tests(["./compile '*to = 1;'", "./compile '*to = 2;'", "./compile '*to = 3;'"]),
        "--virtual-gpu gfx90a",
    );
    run(&s, "new", &tests(["kill -SEGV $$", "exit 1", "true"]), "--virtual-gpu gfx90a");
    assert!(s.read("new/summary.md").contains("3 rehearsed"));
    let ran = s.stage("diff old new --format json").exits(1);
    assert_eq!(rows(&ran, "effect old/file"), ["removed kernels/passes"]);
    ran.stdout_has("compiled by crashes: crashed in the new run");
}
