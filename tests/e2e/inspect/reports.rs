//! Report formats, exceptions and `explain`.

use crate::support::*;

const HOSTILE: &str = "a\"'$(x);\n::error::<b>&|%0A,é";

fn broken() -> Sandbox {
    let s = Sandbox::healthy();
    s.link(&format!("t/lib/{HOSTILE}"), "gone");
    s
}

#[test]
fn text_gives_cause_evidence_and_fix_worst_first() {
    let s = Sandbox::new();
    s.library("t/lib/libhiprtc.so.6", &opens("libamd_comgr.so.2"), BESIDE)
        .write("t/bin/a.sh", "#!/bin/sh\n/opt/rocm/bin/hipcc\n");
    let text = s.stage("verify t").exits(1).stdout;
    let expected = "error[dlopen]: libamd_comgr.so.2 is missing from the prefix
  lib/libhiprtc.so.6 opens it at run time, so ldd does not show it
  searched: lib (RUNPATH $ORIGIN), then ld.so.cache";
    assert!(text.starts_with(expected), "{text}");
    assert!(
        text.contains("  help: add the comgr component to the prefix\n\nwarning[path-leak]"),
        "{text}"
    );
    assert!(text.ends_with("\nt: 1 error, 1 warning\n") && !text.contains('\x1b'), "{text}");
}

#[test]
fn a_hostile_name_stays_text_in_every_format() {
    let s = broken();
    let report = |format: &str| s.stage("verify t --format").arg(format).exits(1);
    assert_eq!(report("json").json()["findings"][0]["path"], format!("lib/{HOSTILE}"));

    let sarif = report("sarif").json();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(
        (&sarif["version"], &result["ruleId"], &result["level"]),
        (&"2.1.0".into(), &"symlink".into(), &"error".into())
    );
    let uri =
        result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].as_str().unwrap();
    assert!(!uri.contains(['\n', '"', '<']), "{uri}");
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], 1);

    let xml = report("junit").stdout;
    let document = roxmltree::Document::parse(&xml).unwrap();
    assert_eq!(document.descendants().filter(|node| node.has_tag_name("failure")).count(), 1);
    assert!(document.descendants().filter(|node| node.has_tag_name("testcase")).count() >= 20);

    let annotations = report("github").stdout;
    assert_eq!(
        annotations.lines().filter(|line| line.trim_start().starts_with("::")).count(),
        1,
        "{annotations}"
    );
    assert!(!report("text").stdout.contains("\n::"));
    assert!(!report("markdown").stdout.contains("<b>"));
}

#[test]
fn an_exception_needs_a_reason_and_is_reported_once_unused() {
    let s = Sandbox::healthy();
    let exception = "[[exceptions]]\nrule = 'symlink'\npath = 'share/*.lnk'\n";
    s.link("t/share/a.lnk", "gone")
        .write("c.toml", format!("{exception}reason = 'filled in on the runner'"));
    s.verify("t --config c.toml").finds(&[]);
    s.sh("rm t/share/a.lnk");
    s.verify("t --config c.toml").finds(&["warning unused-exception share/*.lnk"]);
    s.write("c.toml", format!("{exception}reason = ' '"))
        .stage("verify t --config c.toml")
        .exits(2)
        .stderr_has("c.toml:3")
        .stderr_has("reason");
}

#[test]
fn what_stage_cannot_do_exits_2() {
    let s = Sandbox::healthy();
    s.stage("verify absent").exits(2).stderr_has("absent");
    s.stage("verify t --select runpth").exits(2).stderr_has("did you mean `runpath`");
    s.stage("verify t --sysroot absent").exits(2).stderr_has("absent");
    s.stage("verify t/bin/app").exits(2).stderr_has("stage resolve");
    s.stage("verify t --glibc new").exits(2);
    s.stage("explain dlopn").exits(2).stderr_has("did you mean `dlopen`");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let s = Sandbox::healthy();
    for words in
        ["verify t", "explain --all", "resolve t/bin/app", "man", "completions bash", "plan"]
    {
        let output = s.stage(words).0.stdout(writer.try_clone().unwrap()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{words}: {output:?}");
    }
}

#[test]
fn a_flood_of_findings_is_cut_short_unless_all_is_asked_for() {
    let s = Sandbox::new();
    let list: Vec<String> =
        (0..40).map(|n| format!("/usr/local/lib/python3.{n}/rocm/lib")).collect();
    s.program("libg.so", "", "-shared").sh("for n in {1..20}; do cp libg.so libg$n.so; done");
    let needs: String = (1..=20).map(|n| format!(" -lg{n}")).collect();
    s.library("t/lib/libp.so", "", &format!("-L.{needs} -Wl,-rpath,{}", list.join(":")));

    let text = s.stage("verify t").exits(1).stdout_has("by rule: 20 unresolved, 1 runpath").stdout;
    assert!(text.starts_with("error[unresolved]") && text.contains("-v shows 9 more"), "{text}");
    assert!(text.lines().count() < 45 && text.matches("searched:").count() == 1, "{text}");
    for words in ["verify t -v", "verify t --format json"] {
        s.stage(words)
            .exits(1)
            .stdout_has("libg9.so is found nowhere")
            .stdout_has("entry /usr/local/lib/python3.20/");
    }
}

#[test]
fn a_finding_names_the_component_and_only_then_speaks_of_the_stack() {
    let s = Sandbox::new();
    s.library("data/lib/libx.so.1", ANSWER, "").program("data/bin/app", ASKS, "data/lib/libx.so.1");
    s.write("stack/tools.toml", "packages = [{ path = '../data' }]");
    s.stage("build ./stack --prefix t").ok();
    s.sh("rm t/lib/libx.so.1");
    assert_eq!(
        s.verify("t").stdout_has("to the stack").json()["findings"][0]["component"],
        "tools"
    );
    s.stage("verify t").exits(1).stdout_has("  component: tools\n");
    s.sh("rm -r t/share");
    s.verify("t").stdout_has("add libx.so.1 to the prefix").never_says("component");
}
