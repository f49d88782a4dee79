//! Suites that are built in one place, and run in shards and on several GPUs.

use super::suite_ctest::{built, project, statuses};
use super::{DEBIAN, ROCM};
use crate::support::{Cmd, STAGE, Sandbox, debian_root};

const READS: &str = r#"extern "C" int access(const char *, int), hipRuntimeGetVersion(int *);
    int helper();
    int main(int, char **words) {
        int version;
        return hipRuntimeGetVersion(&version) || helper() || access(words[1], 0);
    }"#;
const MAKEFILE: &str = "example: main.hip\n\
    \t$(HIPCXX) $(HIPFLAGS) -x hip $< -o $@ $(LDFLAGS) -lamdhip64\n";
const SUITE: &str = r#"flags = ["-nogpuinc", "-nogpulib"]
    [[cmake]]
    name = "cmake"
    subdir = "project"
    defines.CMAKE_CXX_FLAGS = "-Wno-unused-command-line-argument"
    [[script]]
    folders = ["make/*"]
    build = "make -f ../../Makefile"
    run = "./example""#;

/// A minimal Debian with `runner` at /mnt, and at /srv the tree without its compilers.
fn on_runner(sandbox: &Sandbox, script: &str) -> Cmd {
    let clang = DEBIAN.join("bin/clang++").canonicalize().unwrap();
    let compilers = clang.parent().unwrap().strip_prefix(DEBIAN.canonicalize().unwrap()).unwrap();
    let root = sandbox.cmd("bwrap").arg("--ro-bind").arg(debian_root());
    let root = root.words("/ --dev /dev --proc /proc --tmpfs /tmp --bind runner /mnt --chdir /mnt");
    let root = root.arg("--ro-bind").arg(STAGE).arg("/tmp/stage").arg("--ro-bind").arg(&*DEBIAN);
    let root = root.words(&format!("/srv --tmpfs /srv/{} --tmpfs /srv/bin", compilers.display()));
    let root = root.env("TMPDIR", "/tmp").env("STAGE_CACHE_DIR", "/mnt/store");
    root.words("sh -ec").arg(script)
}

#[test]
fn cmake_and_make_suites_are_built_in_one_root_and_run_in_shards_in_another() {
    let sandbox = Sandbox::new();
    (sandbox.write("s/suite.toml", SUITE).write("s/Makefile", MAKEFILE))
        .write("s/project/CMakeLists.txt", include_str!("files/moved.cmake"))
        .write("s/project/helper.cpp", "int helper() { return 0; }")
        .write("s/project/reads.cpp", READS)
        .write("s/project/data", "")
        .write("s/make/good/main.hip", "int main() {}")
        .write("s/make/trap/main.hip", "int main() { __builtin_trap(); }")
        .write("s/make/unbuilt/main.hip", "no C++");
    let test = || sandbox.stage("test").arg(&*DEBIAN).arg("s");
    let mut whole = statuses(&test().words("--format json").exits(1));
    whole.sort();
    let expected = [
        "cmake/prepare passed",
        "cmake/prepared passed",
        "cmake/right passed",
        "cmake/wrapped passed",
        "cmake/wrong failed",
        "make/good passed",
        "make/trap crashed",
        "make/unbuilt not-built",
    ];
    assert_eq!(whole, expected);

    test().words("--build-only -o runner/suite").exits(1).stdout_has("7 built, 1 failed");
    // As an artifact store would leave it.
    sandbox.sh("find runner -type f -exec chmod 644 {} +; rm runner/suite/.stage-test");
    on_runner(
        &sandbox,
        "for t in cc c++ clang cmake ctest make /srv/bin/clang; do ! command -v $t || exit 1; done",
    )
    .ok();
    let mut joined = Vec::new();
    for index in 1..=3 {
        let run = format!("/tmp/stage test /srv suite --shard {index}/3 --format json");
        let own = statuses(&on_runner(&sandbox, &run).run());
        assert!((2..=3).contains(&own.len()), "{own:?}");
        joined.extend(own);
    }
    joined.sort();
    assert_eq!(joined, whole);
    on_runner(&sandbox, "/tmp/stage summary stage-test/*")
        .exits(1)
        .stdout_has("### s: 5 passed, 3 failed\n");
    on_runner(&sandbox, "/tmp/stage test /srv suite --flag=-O2")
        .exits(2)
        .stderr_has("already built");
}

#[test]
fn shards_are_balanced_by_the_baseline_and_a_summary_misses_none() {
    let sandbox = Sandbox::new();
    let tests = "add_test(a true)\nadd_test(b false)\nadd_test(long true)\nadd_test(c true)";
    let case = |name: &str, time: u32, body: &str| {
        let case =
            format!("<testcase classname='{name}' name='{name}' time='{time}'>{body}</testcase>");
        sandbox.write(format!("before/{name}.xml"), format!("<testsuite>{case}</testsuite>"));
    };
    [("a", 1, ""), ("b", 1, "<failure/>"), ("c", 1, ""), ("gone", 1, ""), ("long", 9, "")]
        .iter()
        .for_each(|(name, time, body)| case(name, *time, body));
    let shard = |words: &str| built(&sandbox, tests).arg("--shard").words(words);
    assert_eq!(statuses(&shard("1/2 --baseline before -o 1").ok()), ["long passed"]);
    assert_eq!(
        statuses(&shard("2/2 --baseline before -o 2").ok()),
        ["a passed", "b failed", "c passed"]
    );
    let whole = "3 passed, 1 failed (0 new, 1 pre-existing, 0 fixed, 1 vanished)";
    sandbox.stage("summary 1 2").ok().stdout_has(whole).stdout_has("| b | failed, pre-existing |");

    sandbox.stage("summary 1").exits(2).stderr_has("no result of shard 2 of 2");
    sandbox.stage("summary 1 2 2").exits(2).stderr_has("shard 2 is given twice");
    shard("2/2 -o other").exits(1);
    sandbox.stage("summary 1 other").exits(2).stderr_has("divided the tests differently");
    sandbox.stage("summary before").exits(2).stderr_has("before/results.json");
    assert_eq!(statuses(&shard("9/9").ok()), [""; 0]);
    shard("0/2").exits(2).stderr_has("expected I/N");
}

#[test]
fn one_test_runs_on_each_gpu_at_a_time_and_sees_that_one_first() {
    let sandbox = Sandbox::new();
    let hip = ROCM.join("lib/libamdhip64.so.6").display().to_string();
    let count =
        "int main() { int count = 0; hipGetDeviceCount(&count); printf(\"%d\\n\", count); }";
    sandbox.program("built/count", count, &format!("{hip} -Wl,--allow-shlib-undefined"));
    // Each holds its GPU until both have been in use.
    let script =
        "set -e; gpu=$ROCR_VISIBLE_DEVICES; mkdir held-$gpu; ./count >> counts; touch used-$gpu
                  until [ -e used-0,1 ] && [ -e used-1,0 ]; do sleep 0.05; done; rmdir held-$gpu";
    let tests: String = (0..4).map(|index| format!("add_test(t{index} sh one.sh)\n")).collect();
    let all = "add_test(all sh -c \"./count > all\")\n";
    sandbox.write("built/one.sh", script);
    let test = |tests: String| {
        sandbox.write("built/CTestTestfile.cmake", tests);
        sandbox.stage("test").arg(&*ROCM).words("built --virtual-gpu gfx90a,gfx90a")
    };
    let serial = "set_tests_properties(all PROPERTIES RUN_SERIAL ON)";
    test(tests + all + serial).ok().never_says("its own result");
    assert_eq!([sandbox.read("built/counts"), sandbox.read("built/all")], ["2\n2\n2\n2\n", "2\n"]);
    // Only a test that runs alone is given no order.
    let alone = "add_test(all sh -c \"echo [$ROCR_VISIBLE_DEVICES] > all\")\n";
    let groups = "set_tests_properties(all PROPERTIES RESOURCE_GROUPS 2,gpus:1 RUN_SERIAL OFF)";
    for (flag, more) in [("--serial", ""), ("", groups)] {
        test(format!("{alone}{more}")).words(flag).ok();
        assert_eq!(sandbox.read("built/all"), "[]\n");
    }
}

#[test]
fn among_several_reports_another_suites_excuses_nothing() {
    let sandbox = Sandbox::new();
    built(&sandbox, "add_test(basic false)").exits(1);
    sandbox.sh("mkdir all; cp stage-test/built/junit.xml all/built.xml; cp -r built other");
    sandbox.stage("test tree built --baseline all").ok();
    sandbox.stage("test tree other --baseline all").exits(1).stdout_has("1 new");
    sandbox.stage("test tree other --baseline all/built.xml").ok();
}

#[test]
fn a_summary_is_green_only_for_a_suite_that_has_run() {
    let sandbox = Sandbox::new();
    built(&sandbox, "add_test(a true)").words("--build-only -o out").ok();
    sandbox.stage("summary out").exits(2).stderr_has("built, and never run");
    sandbox.stage("test tree out -o ran").ok();
    sandbox.stage("summary out ran").ok().stdout_has("1 passed");
    sandbox.stage("test absent out -o ran --baseline ran/junit.xml").exits(2);
    sandbox.stage("summary ran").exits(2).stderr_has("results.json");
    assert!(sandbox.path("ran/junit.xml").exists(), "the baseline stays");
    sandbox.stage("test tree built").ok();
    sandbox.write("built/suite.toml", "[").stage("test tree built").exits(2);
    sandbox.sh("rm built/suite.toml; test ! -e stage-test/built/junit.xml");

    let shard = |words| built(&sandbox, "add_test(").arg("--shard").words(words);
    assert_eq!(statuses(&shard("1/2 -o 1").exits(1)), ["built (tests) not-built"]);
    shard("2/2 -o 2").ok();
    sandbox.stage("summary 1 2").exits(1);
}

#[test]
fn build_only_refuses_what_it_cannot_take_along() {
    let sandbox = Sandbox::new();
    sandbox.write("data/x", "");
    let build = |tests: &str| built(&sandbox, tests).arg("--build-only");
    for flag in ["--timeout", "--retries"] {
        build("add_test(a true)").arg(flag).arg("1").exits(2).stderr_has("runs no test");
    }
    let above = format!("add_test(a cat {:?})", sandbox.path("built/../data/x"));
    build(&above).exits(2).stderr_has("data/x, which the built folder would lack");
    sandbox.link("built/data", "../data");
    build("add_test(a cat data/x)").exits(2).stderr_has("data, which the built folder would lack");
}

#[test]
fn a_build_folder_moves_with_its_source_and_finds_its_libraries_and_the_trees() {
    let sandbox = Sandbox::new();
    sandbox.library("tree/lib/libstaged.so", "", "");
    sandbox
        .write("p/own.c", "int own() { return 0; }")
        .write("p/main.c", "int own(); int main() { return own(); }");
    let lists = "add_library(own SHARED own.c)
        add_executable(main main.c)
        target_link_libraries(main -Wl,--no-as-needed own ${STAGED})
        add_test(NAME loads COMMAND env -u LD_LIBRARY_PATH $<TARGET_FILE:main>)
        add_test(NAME reads COMMAND cat ${CMAKE_SOURCE_DIR}/own.c)";
    project(&sandbox, "C", lists);
    sandbox.sh("cmake -S p -B made -DSTAGED=$PWD/tree/lib/libstaged.so && cmake --build made");
    sandbox.stage("test tree made --build-only -o out").ok();
    sandbox.sh("rm -r p made; mv tree moved-tree; mv out moved");
    let ran = sandbox.stage("test moved-tree moved --format json").ok();
    assert_eq!(statuses(&ran), ["loads passed", "reads passed"]);
}

#[test]
fn tests_share_out_the_gpus_that_the_caller_has_left() {
    let sandbox = Sandbox::new();
    let script = "touch used-$ROCR_VISIBLE_DEVICES$HIP_VISIBLE_DEVICES
                  until [ -e used-1,2 ] && [ -e used-2,1 ]; do sleep 0.05; done";
    sandbox.write("built/one.sh", script);
    let masks: [&[(&str, &str)]; 3] = [
        &[("ROCR", "1,2")],
        &[("HIP", "2,1")],
        &[("ROCR", "1,2"), ("HIP", "0,1"), ("CUDA", "0,1")],
    ];
    for masks in masks {
        let test = built(&sandbox, "add_test(a sh one.sh)\nadd_test(b sh one.sh)");
        let test = test.words("--virtual-gpu gfx90a,gfx90a,gfx90a --timeout 5");
        let set = |test: Cmd, (owner, list): &(&str, &str)| {
            test.env(&format!("{owner}_VISIBLE_DEVICES"), list)
        };
        masks.iter().fold(test, set).ok();
        assert_eq!(sandbox.sh("cd built; ls used-*; rm used-*").stdout, "used-1,2\nused-2,1\n");
    }
}

#[test]
fn a_summary_joins_only_shards_of_one_tree_and_one_build() {
    let sandbox = Sandbox::new();
    let tests = "add_test(a sh run.sh)\nadd_test(b sh run.sh)";
    sandbox.write("built/run.sh", "echo $$ >> log; echo > made.c");
    built(&sandbox, tests).words("--build-only -o old").ok();
    sandbox.sh("cp -r tree same-tree; cp -r tree other-tree; echo 1 > other-tree/lib/empty");
    sandbox.sh("cp -r old same");
    let joined = |words: &str| {
        sandbox.stage("test --shard 2/2 -o 2").words(words).ok();
        sandbox.stage("summary 1 2")
    };

    sandbox.stage("test tree built --shard 1/2 -o 1").ok();
    joined("same-tree built").ok();
    joined("tree built --flag=-O2").exits(2).stderr_has("shards 1 and 2 ran different builds");
    sandbox.write("built/run.sh", "true");
    joined("tree built").exits(2).stderr_has("different builds");

    built(&sandbox, tests).words("--build-only -o new").ok();
    sandbox.stage("test tree old --shard 1/2 -o 1").ok();
    joined("same-tree same").ok();
    joined("tree new").exits(2).stderr_has("different builds");
    joined("other-tree old").exits(2).stderr_has("shards 1 and 2 tested different trees");
}
