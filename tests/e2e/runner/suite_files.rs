//! Suites of source files, and the suite file itself.

use super::{DEBIAN, HOSTILE, ROCM};
use crate::support::{Cmd, Ran, Sandbox};

/// Leaves out HIP's headers, which take most of a compile's time.
const QUICK: &str = r#"flags = ["-nogpuinc", "-nogpulib"]"#;
const PRINTS: &str = r#"extern "C" int puts(const char *);
    int main(int count, char **words) { puts(count > 1 ? words[1] : TEXT); return CODE; }"#;

fn test(sandbox: &Sandbox, words: &str) -> Cmd {
    sandbox.stage("test").arg(&*DEBIAN).words(words).words("--format json")
}

fn statuses(ran: &Ran) -> Vec<String> {
    ran.listed("tests", &["name", "status"])
}

fn exits_with(code: u8) -> String {
    format!("int main() {{ return {code}; }}")
}

#[test]
fn a_baseline_sorts_failures_and_only_new_ones_fail() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", format!("{QUICK}\n[[programs]]\nfiles = [\"*.hip\"]"));
    sandbox.write("a.hip", exits_with(0)).write("b.hip", exits_with(1)).write("c.hip", "no C++");
    let first = test(&sandbox, "s.toml").exits(1);
    assert_eq!(statuses(&first), ["a.hip passed", "b.hip failed", "c.hip not-built"]);
    assert!(
        sandbox.read("stage-test/s/failures/c-hip/output.txt").contains("unknown type name 'no'")
    );

    sandbox.write("c.hip", exits_with(0));
    let again = || test(&sandbox, "s.toml --baseline stage-test/s/junit.xml");
    let sorted = serde_json::json!({ "new": [], "fixed": ["c.hip"], "pre_existing": ["b.hip"] });
    assert_eq!(again().ok().json()["baseline"], sorted);
    assert!(!sandbox.path("stage-test/s/failures/c-hip").exists());

    sandbox.write("a.hip", exits_with(1));
    assert_eq!(again().exits(1).json()["baseline"]["new"][0], "a.hip");
    assert!(sandbox.read("stage-test/s/summary.md").contains("| a.hip | failed, new |"));
    test(&sandbox, "s.toml --only a.hip --informational").ok().stdout_has("\"status\": \"failed\"");
}

#[test]
fn nothing_passes_by_doing_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("empty/README", "").write("broken.hip", "no C++");
    test(&sandbox, "empty --informational").exits(1).stdout_has("no source file in");
    sandbox.write("typo.toml", "informational = true\n[[cmake]]\nsubdir = \"Empty\"");
    test(&sandbox, "typo.toml").exits(1).stdout_has("Empty has no CMakeLists.txt");
    test(&sandbox, "broken.hip --only other").exits(1).stdout_has("no test matches --only");
    // The baseline could not build it either, so nothing is new; still no test has run.
    test(&sandbox, "broken.hip --flag=-nogpuinc").exits(1);
    test(&sandbox, "broken.hip --flag=-nogpuinc --baseline stage-test/files/junit.xml")
        .exits(1)
        .stdout_has("\"new\": []");

    sandbox.write("quiet.hip", exits_with(0));
    sandbox.write(
        "s.toml",
        format!("{QUICK}\n[[programs]]\nfiles = [\"quiet.hip\"]\nexpect = \"PASSED\""),
    );
    test(&sandbox, "s.toml").exits(1).stdout_has("exited with code 0, and never printed `PASSED`");
}

#[test]
fn any_name_flag_and_output_stays_text() {
    let sandbox = Sandbox::new();
    let name = format!("{HOSTILE}$(touch hacked);\n::error::x.hip");
    sandbox.write(&name, PRINTS);
    let flag = r#"-DTEXT="::error::$(touch hacked);'</failure>]]>\033[0m""#;
    let command = sandbox.stage("test").arg(&*DEBIAN).arg(&name).arg("--flag").arg(flag);
    let command = command.words("--flag -DCODE=5 --flag -nogpuinc -o").arg("out $(touch hacked)'");
    let ran = command.env("API_TOKEN", "hunter2").env("HIP_VISIBLE_DEVICES", "0;'").exits(1);
    assert!(
        !format!("{}{}", ran.stdout, ran.stderr)
            .lines()
            .any(|line| line.trim_start().starts_with("::")),
        "{ran}"
    );

    let out = sandbox.path("out $(touch hacked)'");
    let junit = sandbox.read(out.join("junit.xml"));
    let document = roxmltree::Document::parse(&junit).unwrap();
    let case = document.descendants().find(|node| node.has_tag_name("testcase")).unwrap();
    assert_eq!(case.attribute("name").unwrap(), name.replace('\n', "\\x0a"));
    assert!(case.first_child().unwrap().text().unwrap().contains("'</failure>]]>"));
    let summary = sandbox.read(out.join("summary.md"));
    assert!(summary.lines().count() == 5 && summary.contains(r"&lt;d&gt;&amp;\|"), "{summary}");

    let repro = std::fs::read_dir(out.join("failures"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
        .join("repro.sh");
    let script = sandbox.read(&repro);
    assert!(script.contains("HIP_VISIBLE_DEVICES") && !script.contains("hunter2"), "{script}");
    sandbox.cmd(repro).exits(5).stdout_has("::error::$(touch hacked);'</failure>");
    assert_eq!(sandbox.sh("find . -name hacked").stdout, "");
}

#[test]
fn a_suite_from_git_saved_on_windows_runs_for_an_ordinary_user() {
    let sandbox = Sandbox::new();
    sandbox.copy_tree(&DEBIAN, "tree");
    sandbox
        .write("repository/tests/echo.hip", PRINTS)
        .write("repository/tests/slow/skip.hip", "no C++");
    sandbox.sh("cd repository; git init -qb main; git add .; git -c user.name=t -c user.email=t@t commit -qm tests
                chown -R 1234 .");
    let suite = r#"
        gpu = [" GFX90A "]
        flags = [" -nogpuinc", "-DCODE=0 ", "-DTEXT=0"]
        [source]
        git = "repository"
        rev = "main "
        [[programs]]
        name = "unit"
        files = ["./tests/"]
        exclude = ["**/slow"]
        args = ["@PREFIX@/bin"]
        expect = "/tree/bin"
    "#;
    sandbox.write("Suite.TOML", format!("\u{feff}{}", suite.replace('\n', "\r\n")));
    let ran = sandbox.stage_as_nobody("1234").words("test tree Suite.TOML --format json").ok();
    assert_eq!(statuses(&ran), ["unit/tests/echo.hip passed"]);
    assert!(sandbox.read("stage.lock").contains("main"));
}

#[test]
fn an_output_folder_that_cannot_be_listed_is_not_cleared() {
    let sandbox = Sandbox::new();
    sandbox.write("s/s.toml", "[[programs]]\nfiles = [\"*.hip\"]").write("s/a.hip", "");
    sandbox.write("t/lib/note", "").write("out/build/mine", "kept");
    let script = "chmod 300 out; stage test t s/s.toml --gpu gfx90a --output out";
    let ran = sandbox.script_as_user(script).exits(2);
    sandbox.sh("chmod 755 out");
    assert!(ran.stderr.contains("out`: Permission denied"), "{}", ran.stderr);
    assert_eq!(sandbox.read("out/build/mine"), "kept");
}

#[test]
fn a_bad_suite_is_refused_with_its_place_and_cause() {
    let sandbox = Sandbox::new();
    let cases = [
        ("[[programs]]\nfile = [\"a\"]", "s.toml:2: unknown key `file`; did you mean `files`?"),
        ("format = 2\nfuture = 1", "needs a newer stage"),
        ("timeout = 5", "s.toml: a suite needs"),
        ("timeout = 0", "s.toml:1:"),
        ("gpu = [\"mi300\"]", "`mi300` is not a GPU target"),
        ("[[programs]]", "s.toml:1: `programs` needs `files`"),
        ("[[programs]]\nfiles = [\"../a.hip\"]", "s.toml:2:"),
        ("[[cmake]]\nsubdir = \"../up\"", "s.toml:2: `subdir` must be relative"),
        ("[[script]]\nfolders = ['a']\nrun = ' '", "s.toml:3: `run` is empty"),
        ("[[lit]]\nsubdir = '/a'", "s.toml:2: `subdir` must be relative"),
        ("[[cmake]]\nargs = ['a']", "s.toml:2: `args` is for the project's `programs`"),
        ("[[cmake]]\ntests = '(a'", "s.toml:2: this is not a regular expression"),
        ("[[cmake]]\n[[known-failures]]\ntest = 'a'", "missing key `reason`"),
        ("[env]\n\"A B\" = 1", "`A B` is not the name of a variable"),
        ("[source]\ngit = \"x\"\n[[cmake]]", "missing key `rev`"),
        (&"#".repeat(2 << 20), "larger than the limit"),
    ];
    for (text, message) in cases {
        sandbox.write("s.toml", text);
        sandbox.stage("test home s.toml").exits(2).stderr_has(message);
    }
    sandbox.sh("mkfifo pipe.toml pipe.hip");
    sandbox.stage("test home pipe.toml").exits(2).stderr_has("pipe.toml: not a regular file");
    sandbox.stage("test home pipe.hip").exits(2).stderr_has("pipe.hip: not a regular file");
    sandbox.stage("test home hip-test").exits(2).stderr_has("did you mean `hip-tests`?");
    sandbox
        .stage("test home tmp --baseline s.toml")
        .exits(2)
        .stderr_has("s.toml: not a JUnit report");
    sandbox.stage("test nowhere tmp").exits(2).stderr_has("nowhere: No such file");
}

#[test]
fn a_tree_without_clang_and_a_folder_of_the_users_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("a.hip", exits_with(0)).write("mine/build/precious", "");
    sandbox.stage("test").arg(&*ROCM).arg("a.hip").exits(2).stderr_has("has no clang++");
    test(&sandbox, "a.hip -o mine").exits(2).stderr_has("mine is not empty");
    assert!(sandbox.path("mine/build/precious").exists());
}

#[test]
fn a_crash_is_still_a_crash_when_isolated() {
    let sandbox = Sandbox::new();
    sandbox.write("trap.hip", "int main() { __builtin_trap(); }");
    let ran = test(&sandbox, "trap.hip --isolate --flag=-nogpuinc").exits(1);
    assert_eq!(statuses(&ran), ["trap.hip crashed"]);
}

#[test]
fn tests_in_a_folder_that_cannot_be_read_are_not_left_out() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/bin/clang++", "#!/bin/sh\n").sh("chmod +x tree/bin/clang++");
    sandbox.write("suite/a.cpp", "").write("suite/closed/b.cpp", "");
    for mode in ["000", "444"] {
        let test = format!("chmod {mode} suite/closed; stage test tree suite");
        sandbox.script_as_user(&test).exits(2).stderr_has("suite/closed").stderr_has("denied");
    }
}
