//! Suites of lit tests and of scripts, and choosing among their tests.

use super::suite_ctest::statuses;
use super::{DEBIAN, HOSTILE, ROCM};
use crate::support::Sandbox;

const LIT: &str = "/usr/lib/llvm-15/build/utils/lit/lit.py";

fn with_lit_suite() -> Sandbox {
    let sandbox = Sandbox::new();
    let config = "import lit.formats\nconfig.name = 'my.suite'\nconfig.suffixes = ['.ll', '.hip']\n\
                  config.test_format = lit.formats.ShTest()";
    sandbox.write("s/lit.cfg.py", config).write("tree/lib/empty", "");
    for (name, text) in [
        ("a+b/pass.ll", "RUN: grep -q RUN %s"),
        ("empty.ll", ""),
        ("fail.hip", "// RUN: false\nint main() {}"),
        ("unsupported.ll", "REQUIRES: absent\nRUN: false"),
        ("xfail.ll", "XFAIL: *\nRUN: false"),
        ("xpass.ll", "XFAIL: *\nRUN: true"),
    ] {
        sandbox.write(format!("s/{name}"), text);
    }
    sandbox
}

#[test]
fn a_lit_suite_gets_the_verdicts_of_lit_also_after_it_has_moved() {
    let sandbox = with_lit_suite();
    let by_hand = sandbox.cmd("python3").arg(LIT).words("s --xunit-xml-output lit.xml").exits(1);
    let xpass = sandbox.cmd("python3").arg(LIT).arg("s/xpass.ll").run();
    let verdict = |line: &str| {
        let (code, rest) = line.split_once(": my.suite :: ")?;
        let status = match code {
            "PASS" | "XFAIL" => "passed",
            "XPASS" if xpass.code == Some(0) => "passed",
            "UNSUPPORTED" => "skipped",
            _ => "failed",
        };
        Some(format!("{} {status}", rest.split_once(" (")?.0))
    };
    let mut expected: Vec<String> = by_hand.stdout.lines().filter_map(verdict).collect();
    expected.sort();
    assert_eq!(expected.len(), 6, "{by_hand}");
    let ran = sandbox.stage("test tree s --format json").exits(1).stdout_has("lit says: XPASS");
    assert_eq!(statuses(&ran), expected);
    sandbox.cmd("stage-test/s/failures/fail-hip/repro.sh").exits(1).stdout_has("FAIL: my.suite");

    sandbox.stage("test tree s --build-only -o out").ok();
    sandbox.sh("mv out moved; rm -r s");
    let ran = sandbox.stage("test tree moved --baseline lit.xml --format json").ok();
    assert_eq!(statuses(&ran), expected);
    ran.never_says("vanished");
}

#[test]
fn a_lit_test_has_the_trees_environment_and_is_watched() {
    let sandbox = with_lit_suite();
    sandbox.library("opt/rocm/lib/libamd_comgr.so.3", "", "");
    let flags = "opt/rocm/lib/libamd_comgr.so.3 -Wl,-rpath,$ORIGIN/../../opt/rocm/lib";
    sandbox.program("s/more/leaks", "int main() {}", flags);
    sandbox.write("s/more/leaks.ll", "RUN: %S/leaks");
    sandbox.write("s/more/sees.ll", "RUN: printenv ROCM_PATH | grep /tree");
    let ran = sandbox.stage("test tree s/more --format json").exits(1);
    assert_eq!(statuses(&ran), ["more/leaks.ll failed", "more/sees.ll passed"]);
    ran.stdout_has("came from the host's ROCm");
}

#[test]
fn each_folder_of_a_script_is_one_test_and_the_source_is_only_read() {
    let sandbox = Sandbox::new();
    let suite = r#"[[script]]
        folders = ["cases/*"]
        exclude = ["cases/left"]
        build = "sh ./build > made"
        run = 'test -e "@SOURCE@/suite.toml"; sh ./made'
        expect = "fine""#;
    sandbox.write(format!("{HOSTILE}/suite.toml"), suite).write("tree/lib/empty", "");
    for (name, build) in [
        ("crash", "echo 'ulimit -c 0; kill -SEGV $$'"),
        ("fine", "echo echo fine"),
        ("left", "false"),
        ("quiet", "echo true"),
        ("unbuilt", "echo the cause >&2; false"),
    ] {
        sandbox.write(format!("{HOSTILE}/cases/{name}/build"), build);
    }
    let before = sandbox.snapshot(HOSTILE);
    let test = || sandbox.stage("test tree").arg(HOSTILE).arg("-o").arg("out $(touch hacked)");
    let expected = [
        "cases/crash crashed",
        "cases/fine passed",
        "cases/quiet failed",
        "cases/unbuilt not-built",
    ];
    assert_eq!(statuses(&test().words("--format json").exits(1)), expected);
    assert_eq!(sandbox.snapshot(HOSTILE), before);
    assert_eq!(sandbox.sh("find . -name hacked").stdout, "");

    let listed = test().words("--list --exclude quiet --exclude crash").ok();
    assert_eq!(listed.stdout, "cases/fine\ncases/unbuilt\n");
    let kept = sandbox.read("out $(touch hacked)/failures/cases-unbuilt/output.txt");
    assert!(kept.contains("the cause"), "a list keeps the last results");
    test().words("--exclude cases").exits(1).stdout_has("no test matches");
}

#[test]
fn the_programs_of_a_cmake_project_take_arguments() {
    let sandbox = Sandbox::new();
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(p NONE)\n\
                 file(COPY /usr/bin/test DESTINATION bin)";
    sandbox.write("p/CMakeLists.txt", lists);
    for (file, code) in [("suite.toml", 0), ("absent", 1)] {
        let suite = format!("[[cmake]]\nprograms = ['bin']\nargs = ['-e', '@SOURCE@/{file}']");
        sandbox.write("p/suite.toml", suite).stage("test").arg(&*DEBIAN).arg("p").exits(code);
    }
}

#[test]
fn the_filters_of_lit_choose_the_tests() {
    let sandbox = with_lit_suite();
    let list = |words: &str| {
        sandbox.write("s/suite.toml", format!("[[lit]]\nargs = [{words}]"));
        sandbox.stage("test tree s --list")
    };
    assert_eq!(list("'--filter', 'PASS', '--filter-out=xp'").ok().stdout, "a+b/pass.ll\n");
    list("'--filter=absent'").exits(1).stderr_has("lit finds no tests");
    list("'--max-tests=1'").exits(1).stderr_has("--max-tests do not apply");
}

#[test]
fn a_parallelism_group_of_lit_holds_on_several_gpus() {
    let sandbox = with_lit_suite();
    let group = "config.parallelism_group = 'g'\nlit_config.parallelism_groups['g'] = 1";
    let test = "RUN: mkdir %S/held && sleep 1 && rmdir %S/held";
    sandbox.write("s/g/lit.local.cfg", group).write("s/g/a.ll", test).write("s/g/b.ll", test);
    let ran = sandbox.stage("test").arg(&*ROCM).words("s/g --virtual-gpu gfx90a,gfx90a").ok();
    ran.stdout_has("2 rehearsed");
}

#[test]
fn each_script_builds_in_its_own_copy_without_what_git_ignores() {
    let sandbox = Sandbox::new();
    let table = |name| {
        format!(
            "[[script]]\nname = '{name}'\nfolders = ['.']\nrun = 'test -e new/kept'\n\
                 build = 'mkdir made module/made new/made'\n"
        )
    };
    sandbox.write("r/s/suite.toml", table("a") + &table("b")).write("tree/lib/empty", "");
    for file in ["made/old", "module/made/old", "new/made/old", "new/kept"] {
        sandbox.write(format!("r/s/{file}"), "");
    }
    sandbox.sh("for top in r r/s/module; do git init -q $top; echo made > $top/.gitignore; done");
    let test = || sandbox.stage("test tree r/s --format json");
    assert_eq!(statuses(&test().ok()), ["a passed", "b passed"]);
    sandbox.sh("rm -r r/s/made r/s/*/made; echo s > r/.gitignore");
    test().ok();
}
