//! What a run leaves of its compiles and failures, with the real hiprtc and comgr.

use std::path::Path;

use super::{DEBIAN, ROCM};
use crate::support::{REPOSITORY, Sandbox};

/// `suite` has the CTest `tests`, and the program `compile` for them.
fn with_suite(tests: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.link("tree", &*ROCM).write("suite/CTestTestfile.cmake", tests);
    sandbox.program("suite/compile", include_str!("c/compile_each.c"), "tree/lib/libhiprtc.so.6");
    sandbox
}

#[test]
fn each_code_object_that_a_test_compiles_is_kept_once() {
    let sandbox = with_suite(
        r#"add_test("a b" ./compile -cuid=same "*to = 1;" "*to = 1;")
        add_test(a-b ./compile "*to = 1;" "*to = 2;" wrong)
        add_test(none true)"#,
    );
    sandbox.stage("test tree suite -o out").exits(1);
    let kept = sandbox.sh("cd out; ls failures; find kernels -type f | cut -d/ -f2 | sort");
    assert_eq!(kept.stdout, "a-b-2\na-b\na-b-2\na-b-2\n");
    sandbox.stage("kernels out/kernels/a-b").ok().stdout_has("one").stdout_has("gfx90a");
    sandbox.stage("test tree suite -o out --only none").ok();
    assert!(!sandbox.path("out/kernels").exists());
}

#[test]
fn an_action_with_no_isa_or_options_ends_as_it_does_unrecorded() {
    let sandbox = with_suite("add_test(bare ./bare)");
    let source = r#"int main() {
        long settings, inputs, results;
        amd_comgr_create_action_info(&settings);
        amd_comgr_create_data_set(&inputs), amd_comgr_create_data_set(&results);
        printf("status %d\n", amd_comgr_do_action(4, settings, inputs, results));
        return 1;
    }"#;
    sandbox.program("suite/bare", source, "tree/lib/libamd_comgr.so.2");
    let unrecorded = sandbox.stage("run tree -- suite/bare").exits(1).stdout_has("status");
    sandbox.stage("test tree suite -o out").exits(1).stdout_has(&unrecorded.stdout);
    assert!(sandbox.read("out/failures/bare/comgr.log").contains("LINK_BC_TO_BC"));
}

/// A kernel's body that the backend refuses.
const BOGUS: &str = r#"[[asm volatile("v_bogus");]]"#;

#[test]
fn a_compile_that_fails_once_is_first_in_the_bundle_and_replays_from_that_alone() {
    let sandbox = with_suite(&format!(r#"add_test(once sh once.sh {BOGUS} "*to = 1;")"#));
    let once = r#"[ -e mark ] && { rm "$TMPDIR/left.bc"; exit; }
        touch mark; echo BC > "$TMPDIR/left.bc"; ./compile "$@""#;
    sandbox.write("suite/once.sh", once);
    let ran = sandbox.stage("test tree suite -o out --retries 1").ok();
    ran.stdout_has("flaky").stdout_has("error: invalid instruction");
    sandbox.sh("mv out/failures/once bundle; rm -r out suite");
    // The program got its log, as it does when nothing records it.
    assert!(sandbox.read("bundle/output.txt").contains("the program's log: "));
    assert!(sandbox.read("bundle/output.txt").contains("v_bogus"));
    assert_eq!(sandbox.read("bundle/tmp/left.bc"), "BC\n");
    assert!(sandbox.read("bundle/tmp/comgr-1-1/input/one.hip").contains("v_bogus"));
    assert!(sandbox.read("bundle/tmp/comgr-2-1/input/one.hip").contains("*to = 1;"));
    assert_eq!(sandbox.sh("find bundle -name 'oc?l.bc'").stdout, "");
    let report = sandbox.read("bundle/report.md");
    for fact in ["invalid instruction", "| comgr | 6.3.3 |", "--offload-arch=gfx90a", "    llc "] {
        assert!(report.contains(fact), "{fact}\n{report}");
    }

    let replayed = sandbox.stage("replay bundle tree").exits(1);
    replayed.stdout_has("the same failure: once, for gfx90a").stdout_has("invalid instruction");
    let outcome = |body: &str, code| {
        sandbox
            .write("bundle/tmp/comgr-1-1/input/one.hip", format!("__global__ void f() {{{body}}}"));
        sandbox
            .stage("replay bundle tree --format json")
            .exits(code)
            .listed("compiles", &["outcome"])
    };
    assert_eq!(outcome("absent;", 1), ["another"]);
    assert_eq!(outcome("", 0), ["gone"]);
}

#[test]
fn run_dump_makes_a_bundle_with_the_headers_that_were_read_and_a_pass_takes_it_away() {
    let sandbox = with_suite("");
    sandbox
        .write("own/body.h", "*to = absent;")
        .write("own/unread.h", "")
        .write("dump/notes", "mine");
    let run = |body: &str| sandbox.stage("run tree --dump dump -- suite/compile -Iown").arg(body);
    let cause = "error: use of undeclared identifier 'absent'";
    run("#include <body.h>").exits(1).stderr_has("cause: ").stderr_has(cause);
    sandbox.sh("cp -r dump moved; mv own gone; ! find moved -name unread.h | grep .");
    sandbox.stage("replay moved tree").exits(1).stdout_has("the same failure").stdout_has(cause);
    let reduce = sandbox.stage("replay moved tree --reduce").exits(2);
    reduce.stderr_has("needs a failure of the backend");

    run("*to = 1;").ok();
    assert!(!sandbox.path("dump/report.md").exists() && sandbox.read("dump/notes") == "mine");
    sandbox.sh("rm -r suite");
    sandbox.script("sh moved/repro.sh tree").exits(1).stdout_has("the program's log");
}

#[test]
fn a_dump_has_no_secret_in_any_name_or_quoting_and_the_program_keeps_its_log() {
    let sandbox = with_suite("");
    sandbox.write("go.sh", r#"echo > "$TMPDIR/$A_TOKEN"; suite/compile "-DP=$A_TOKEN" "$@""#);
    let run = |body: &str| {
        let command = sandbox.stage("run tree --dump dump -- sh go.sh -DB_KEY=other-value");
        command.arg(body).env("TMPDIR", "").env("A_TOKEN", r#"it's"a$b\c_value"#)
    };
    for (body, code) in [("*to = 1; // other-value", 0), ("absent; // other-value", 1)] {
        assert_eq!(run(body).exits(code).stdout.contains("identifier 'absent'"), code == 1);
        assert!(sandbox.read("dump/comgr-1/input/one.hip").contains("// [secret]"));
        assert_eq!(sandbox.read("dump/[secret]"), "\n");
        sandbox.script("grep -rE '(other-|c.?_)value' dump || find dump | grep value").exits(1);
    }
}

#[test]
fn a_dump_masks_what_its_command_gives_away_and_spares_a_report_of_the_users() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/lib/none", "").write("taken/report.md", "mine");
    let script = "A_TOKEN=one-value; false https://bob:two-value@example.invalid";
    sandbox.stage("run tree --dump dump -- sh -c").arg(script).exits(1);
    sandbox.script("grep -rE '(one|two)-value' dump").exits(1);
    sandbox.stage("run tree --dump taken -- false").exits(2).stderr_has("taken/report.md");
}

#[test]
fn an_outlived_error_is_no_cause_and_replays_with_the_headers_of_cpath() {
    let sandbox = with_suite("");
    sandbox.write("own/body.h", "absent;").write("options", "-DA_KEY=one-value");
    let script = "suite/compile $(cat options) '#include <body.h>'; sh -c 'kill -SEGV $$'; exit 1";
    let run = sandbox.stage("run tree --dump dump -- sh -c").arg(script).env("CPATH", "own");
    assert!(!run.exits(1).stderr.contains("absent"));
    sandbox.script("rm -r own; grep -r one-value dump").exits(1);
    sandbox.stage("replay dump tree").exits(1).stdout_has("the same failure");
}

#[test]
fn a_dump_leaves_the_callers_temporary_folder_in_force_and_repro_minds_what_is_expected() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/lib/none", "").write("tmp/in", "wrong");
    sandbox.stage("run tree --dump dump -- sh -c").arg("cat $TMPDIR/in").ok();
    let input = sandbox.path("tmp/in");
    let script =
        format!("name = 'x'\nfolders = ['.']\nrun = 'cat {}'\nexpect = 'is *'", input.display());
    sandbox.write("suite/suite.toml", format!("format = 1\n[[script]]\n{script}"));
    sandbox.stage("test tree suite --gpu gfx90a -o out").exits(1).stdout_has("never printed");
    sandbox.script("sh out/failures/x/repro.sh tree").exits(1).stdout_has("wrong");
    sandbox.write("tmp/in", "it is *").sh("sh out/failures/x/repro.sh");
}

#[test]
fn neither_a_crash_nor_a_compile_that_the_test_got_past_is_its_cause() {
    let sandbox = with_suite("");
    let run = |script: &str| sandbox.stage("run tree --dump dump -- sh -c").arg(script).exits(1);
    run("sh -c 'kill -SEGV $$'; suite/compile absent").stderr_has("identifier 'absent'");
    let ran = run("suite/compile absent; suite/compile ''; exit 1");
    assert!(!ran.stderr.contains("absent"), "{}", ran.stderr);
}

#[test]
fn a_failed_link_has_a_command_and_replay_gives_a_source_the_release_of_the_tree() {
    let sandbox = Sandbox::new();
    sandbox.link("tree", &*DEBIAN).link("new", &*ROCM);
    sandbox.program("compile", include_str!("c/compile_each.c"), "tree/lib/libamdhip64.so");
    let body = "#if HIP_VERSION_MAJOR < 6\n__device__ int absent(); *to = absent();\n#endif";
    sandbox.stage("run tree --dump dump -- ./compile").arg(body).exits(1);
    sandbox.script("sh dump/commands.sh tree").exits(1).stderr_has("undefined hidden symbol");
    sandbox.stage("replay dump new").run().never_says("the same failure");
}

#[test]
fn the_error_of_a_repeat_is_no_cause() {
    let sandbox = with_suite("");
    // It asks for no log.
    let source = r#"int main() {
        long settings, inputs, results, source;
        amd_comgr_create_action_info(&settings), amd_comgr_create_data(1, &source);
        amd_comgr_action_info_set_language(settings, 1);
        amd_comgr_action_info_set_isa_name(settings, "amdgcn-amd-amdhsa--gfx90a");
        amd_comgr_set_data(source, 7L, "absent;"), amd_comgr_set_data_name(source, "a.cl");
        amd_comgr_create_data_set(&inputs), amd_comgr_create_data_set(&results);
        amd_comgr_data_set_add(inputs, source);
        return amd_comgr_do_action(2, settings, inputs, results);
    }"#;
    sandbox.program("silent", source, "tree/lib/libamd_comgr.so.2");
    sandbox.stage("run tree --dump dump -- ./silent").exits(1).never_says("cause: ");
    assert!(sandbox.read("dump/report.md").contains("When stage repeated it"));
    sandbox.stage("replay dump tree").exits(1).stdout_has("the same failure");
}

#[test]
fn a_compile_that_hangs_is_not_repeated_for_its_bundle_and_replays_under_any_limit() {
    let sandbox = with_suite("");
    let run = "run tree --dump dump --timeout 1.5 -- suite/compile -fconstexpr-steps=2000000000";
    let body = "static_assert([] { for (long i = 0; i < 1L << 40; i++) {} return true; }());";
    let ran = sandbox.stage(&format!("{run} -std=c++17")).arg(body).run();
    ran.stderr_has("cause: the time ran out in comgr");
    assert!(!sandbox.read("dump/comgr.log").contains("done again"));
    sandbox.stage("replay dump tree --timeout 0.5").exits(1).stdout_has("the same failure");
}

#[test]
fn bitcode_that_holds_a_secret_is_left_out() {
    let sandbox = Sandbox::new();
    sandbox.link("tree", &*DEBIAN);
    sandbox.program("compile", include_str!("c/compile_each.c"), "tree/lib/libamdhip64.so");
    for (secret, body) in [
        ("six_bit_letters", r#"*(const char **)to = "six_bit_letters";"#),
        ("seven-bit-letters", r#"*(const char **)to = "seven-bit-letters";"#),
        ("in-assembly", r#"asm volatile("; in-assembly");"#),
    ] {
        sandbox.stage("run tree --dump dump -- ./compile").arg(body).env("A_KEY", secret).ok();
        assert!(sandbox.read("dump/omitted.txt").contains("LLVMBitcode.bc (it holds a secret)"));
    }
}

#[test]
fn a_bundle_has_each_header_that_was_read_or_asked_for_or_gives_no_answer() {
    let sandbox = with_suite("");
    sandbox.write("own/a flag.h", "").write("far/whole.h", "#include \"near.h\"");
    sandbox.write("far/near.h", "#include <../up.h>").write("up.h", "#error up");
    let whole = sandbox.path("far/whole.h");
    let body = format!("#if __has_include(<a flag.h>)\n#include {whole:?}\n#endif");
    let dump = |body: &str| sandbox.stage("run tree --dump dump -- suite/compile -Iown").arg(body);
    dump(&body).exits(1).stderr_has("cause: ").stderr_has("up.h:1:2: error: up");
    sandbox.sh("rm -r far up.h; mv own gone");
    sandbox.stage("replay dump tree").exits(1).stdout_has("the same failure");
    sandbox.sh("find dump/headers -name 'a flag.h' -delete");
    sandbox.stage("replay dump tree").exits(2).stdout_has("lacks").stdout_has("own/a flag.h");

    sandbox.write("own/a.h", "#error real");
    dump("#include <a.h>").exits(1);
    sandbox.script("rm own/a.h; sh dump/repro.sh tree").exits(1).stdout_has("error: real");

    // With its mask, the source compiles.
    dump(r#"static_assert(sizeof "long-hidden" < 10, "");"#).env("A_KEY", "long-hidden").exits(1);
    sandbox.stage("replay dump tree").exits(2).stdout_has("no answer").never_says("gone");
}

#[test]
fn each_failed_compile_has_its_error_for_a_cause_and_no_warning() {
    let sandbox = with_suite("");
    let mut run = sandbox.stage("run tree --dump dump -- suite/compile");
    for number in 1..=4 {
        run = run.arg(format!("#warning error: not this\nabsent{number};"));
    }
    run.exits(1);
    let replayed = sandbox.stage("replay dump tree").exits(1).never_says("not this");
    assert_eq!(replayed.stdout.matches("the same failure").count(), 4);
    assert!(sandbox.path("dump/commands-4.sh").exists());
}

#[test]
fn a_tree_that_cannot_repeat_a_compile_gives_no_answer() {
    let sandbox = with_suite(&format!("add_test(t ./compile {BOGUS})"));
    sandbox.link("old", &*DEBIAN).stage("test tree suite -o out").exits(1);
    sandbox.stage("replay out/failures/t old").exits(2).stdout_has("cannot repeat the compile");
    sandbox.sh("echo 'absent x;' >> out/failures/t/tmp/comgr-1-1/include/hiprtc_runtime.h");
    sandbox.stage("replay out/failures/t tree").exits(2).stdout_has("cannot repeat the compile");
}

#[test]
fn the_secrets_of_a_recipe_stay_out_of_its_bundles() {
    let sandbox = Sandbox::new();
    let recipe =
        "source.path = '../app'\n[cmake]\ndefines.A_TOKEN = 'one-value'\nenv.B_KEY = 'two-value'";
    let project = r#"cmake_minimum_required(VERSION 3.20)
        project(app NONE)
        install(FILES CMakeLists.txt DESTINATION share)
        enable_testing()
        add_test(t sh -c "echo said ${A_TOKEN} $B_KEY; exit 1")"#;
    sandbox.write("stack/app.toml", recipe).write("app/CMakeLists.txt", project);
    sandbox.stage("build stack --check app").exits(1);
    sandbox.sh("grep -rF 'said [secret] [secret]' staging.failures");
    sandbox.script("grep -rE '(one|two)-value' staging.failures").exits(1);
}

#[test]
fn replay_refuses_a_bundle_that_reaches_outside() {
    let sandbox = with_suite("add_test(t ./compile absent)");
    sandbox.stage("test tree suite -o out").exits(1);
    let refusal = |change: &str| {
        sandbox.sh(&format!("rm -rf b; cp -r out/failures/t b; cd b; {change}"));
        sandbox.stage("replay b tree").exits(2)
    };
    refusal("sed -i s/-O3/-fpass-plugin=own.so/ bundle.json").stderr_has("`-fpass-plugin=own.so`");
    refusal(r#"sed -i 's|"one.hip"|"../one.hip"|' bundle.json"#).stderr_has("leads outside");
    refusal("ln -sf ../../../output.txt tmp/comgr-1-1/input/one.hip").stderr_has("is a link");
    refusal("mv tmp ../aside; ln -s ../aside tmp").stderr_has("is a link");
    refusal("rm tmp/comgr-1-1/input/one.hip").stderr_has("the input one.hip");
}

#[test]
fn a_bundle_of_the_last_release_is_left_whole_and_replay_says_what_it_lacks() {
    let sandbox = Sandbox::new();
    sandbox.copy_tree(&Path::new(REPOSITORY).join("tests/formats/2"), "old");
    let before = sandbox.snapshot("old");
    let ran = sandbox.stage("replay old/results/failures/fails old/tree --reduce").exits(2);
    ran.stderr_has("lacks bundle.json, with the inputs and options of its compiles");
    assert_eq!(sandbox.snapshot("old"), before);
}

#[test]
fn the_backends_failure_is_repeated_by_plain_commands_and_reduced() {
    let sandbox = Sandbox::new();
    sandbox.link("tree", &*DEBIAN);
    sandbox.program("compile", include_str!("c/compile_each.c"), "tree/lib/libamdhip64.so");
    let body = r#"for (int i = 0; i < *to; i++) to[i] *= 3; asm volatile("v_bogus");"#;
    sandbox.write("suite/CTestTestfile.cmake", format!("add_test(t ../compile [[{body}]])"));
    sandbox.stage("test tree suite -o out").exits(1);
    sandbox.sh("mv out/failures/t bundle");
    let plain = sandbox.script("sh bundle/commands.sh tree 2>&1").exits(1).stdout;
    let (others, llc) = plain.split_once("+ llc ").unwrap();
    assert!(
        others.contains("invalid instruction") && llc.contains("invalid instruction"),
        "{plain}"
    );

    let ran = sandbox.stage("replay bundle tree --reduce --format json").exits(1);
    let (reduced, json) = (sandbox.read("stage-replay/reduced.ll"), ran.json());
    assert_eq!(ran.listed("compiles", &["outcome"]), ["same"]);
    assert!(reduced.contains("v_bogus") && !reduced.contains("store"), "{reduced}");
    let command = json["reduced"]["command"].as_str().unwrap();
    sandbox.script(command).exits(1).stderr_has("invalid instruction");
}

#[test]
fn stacks_and_causes_reach_every_report_and_the_program_runs_from_its_bundle() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/lib/none", "");
    sandbox.library("libs/libown.so", "void our_fault(void) { *(volatile int *)0 = 0; }", "");
    let flags = format!("libs/libown.so -Wl,-rpath,{}", sandbox.path("libs").display());
    sandbox.program("bin/crash", "void our_fault(void); int main() { our_fault(); }", &flags);
    sandbox.program(
        "bin/hang",
        "void our_wait(void) { for (;;) pause(); } int main() { our_wait(); }",
        "",
    );
    sandbox.write(
        "suite/CTestTestfile.cmake",
        r#"add_test(crash ../bin/crash)
        add_test(hang ../bin/hang)
        set_tests_properties(hang PROPERTIES TIMEOUT 3)
        add_test(says sh -c "echo 'LLVM ERROR: Cannot select'; seq 20; exit 1")"#,
    );
    let ran = sandbox.stage("test tree suite -o out").exits(1);
    let [junit, summary] = ["out/junit.xml", "out/summary.md"].map(|name| sandbox.read(name));
    for report in [&ran.stdout, &junit, &summary.replace('\\', "")] {
        assert!(report.contains("in our_fault of libown.so"), "{report}");
        assert!(report.contains("code 1: LLVM ERROR: Cannot select"), "{report}");
    }
    let bundled =
        ["stacks.txt", "report.md"].map(|name| sandbox.read(format!("out/failures/hang/{name}")));
    for report in [&ran.stdout, &junit, &sandbox.read("out/results.json"), &bundled[0], &bundled[1]]
    {
        assert!(report.contains("our_wait"), "{report}");
    }
    sandbox.stage("summary out").exits(1).stdout_has("Cannot select");

    sandbox.sh("mv out/failures/crash bundle; mv tree other; rm -r out suite bin libs");
    sandbox.sh("find bundle -type f -exec chmod 644 {} +");
    sandbox.script("sh bundle/repro.sh other").run().stderr_has("our_fault");
}

#[test]
fn a_project_is_built_again_from_its_bundle_which_holds_no_secret() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/lib/none", "").write("suite/.env", "hidden-value");
    let table = r#"format = 1
        env.SERVICE_PASSWORD = "suites-value"
        [[script]]
        folders = ["a"]
        build = "cp ../text made"
        run = 'cat made; env | tee "$TMPDIR/env"; printf "\0$CI_TOKEN" > "$TMPDIR/core"; exit 3'"#;
    sandbox.write("suite/suite.toml", table).write("suite/text", "built").write("suite/a/none", "");
    sandbox.stage("test tree suite -o out").env("CI_TOKEN", "callers_value").exits(1);
    sandbox.sh("mv out/failures/a bundle; mv tree other; rm -r out suite");
    sandbox.script("grep -rE '(hidden|suites|callers).*value' bundle").exits(1);
    assert!(sandbox.read("bundle/tmp/env").contains("CI_TOKEN=[secret]"));
    assert!(sandbox.read("bundle/omitted.txt").contains("tmp/core (it holds a secret)"));
    let ran = sandbox.script("sh bundle/repro.sh other").exits(3).stdout_has("built");
    ran.stdout_has(&format!("ROCM_PATH={}", sandbox.path("other").display()));
}

#[test]
fn tests_share_a_temporary_folder_and_a_bundle_has_only_what_its_own_left() {
    let sandbox = Sandbox::new();
    sandbox
        .write("tree/lib/large", "large".repeat(1000))
        .write("stack/a.toml", "[[packages]]\npath = '../tree'");
    sandbox.stage("build stack").ok();
    sandbox.write(
        "suite/CTestTestfile.cmake",
        r#"add_test(first sh -c [[echo handed > $TMPDIR/old; sleep 0.1]])
        add_test(second sh -c [[cd $TMPDIR; cp old new; cp $ROCM_PATH/lib/large .; exit 1]])"#,
    );
    sandbox.stage("test staging suite -o out").exits(1);
    assert_eq!(sandbox.sh("cd out/failures/second; ls tmp; cat tmp/new").stdout, "new\nhanded\n");
    let omitted = sandbox.read("out/failures/second/omitted.txt");
    assert!(omitted.contains("tmp/large (it is lib/large of the tree)"), "{omitted}");
}

#[test]
fn a_failed_check_keeps_what_its_test_wrote_and_compiled() {
    let sandbox = with_suite("");
    let project = format!(
        r#"cmake_minimum_required(VERSION 3.20)
        project(app NONE)
        add_custom_target(many ALL COMMAND sh -c "seq -f %g.bc 250 | xargs touch" VERBATIM)
        install(FILES CMakeLists.txt DESTINATION share)
        enable_testing()
        add_test(writes sh -c "echo s_nop > kernel.s; echo Input: $PWD/kernel.s; exit 1")
        add_test(compiles {} absent)
        set_tests_properties(compiles PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${{CMAKE_BINARY_DIR}}/.needs/lib)"#,
        sandbox.path("suite/compile").display()
    );
    sandbox.write("app/CMakeLists.txt", project);
    sandbox.write("stack/app.toml", "source.path = '../app'\nneeds = ['rocm']");
    sandbox.write(
        "stack/rocm.toml",
        format!("exclude = ['share/stage']\n[[packages]]\npath = '{}'", ROCM.display()),
    );
    sandbox.stage("build stack --check app").exits(1).stdout_has("undeclared identifier 'absent'");
    assert_eq!(sandbox.read("staging.failures/app/build/kernel.s"), "s_nop\n");
    sandbox.stage("replay staging.failures/app tree").exits(1).stdout_has("the same failure");
}
