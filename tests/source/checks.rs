//! `--check` beside CTest and lit run by hand.

use std::collections::BTreeMap;

use crate::machine::{BUILD, machine};

type Verdicts = BTreeMap<String, &'static str>;

/// docs/guides/build-from-source.md gives the cause of each.
const KNOWN_FAILURES: [&str; 11] = [
    "comgr_nested_kernel_test",
    "comgr_unbundle_hip_test",
    "compile_atomic_work_item_fence__gfx1030",
    "compile_atomic_work_item_fence__gfx1100",
    "compile_atomic_work_item_fence__gfx1200",
    "compile_atomic_work_item_fence__gfx803",
    "compile_atomic_work_item_fence__gfx900",
    "compile_atomic_work_item_fence__gfx90a",
    "compile_fract__gfx600",
    "compile_fract__gfx700",
    "compile_frexp__gfx600",
];

pub fn from_junit(text: &str) -> Verdicts {
    let document = roxmltree::Document::parse(text).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let verdict = |case: roxmltree::Node<'_, '_>| {
        let has = |tag: &str| case.children().any(|child| child.has_tag_name(tag));
        let verdict = match (has("failure") || has("error"), has("skipped")) {
            (true, _) => "failed",
            (_, true) => "skipped",
            _ => "passed",
        };
        (file_name(case.attribute("name").unwrap()), verdict)
    };
    cases.map(verdict).collect()
}

fn file_name(test: &str) -> String {
    test.rsplit('/').next().unwrap().into()
}

/// Reads "3/9 Test #4: NAME ....   Passed" of CTest, and "PASS: Suite :: NAME (3 of 9)" of lit.
fn from_console(text: &str) -> Verdicts {
    let verdict = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "Test", _, name, ..] if line.contains(" Passed ") => Some((name.into(), "passed")),
        [_, "Test", _, name, ..] if line.contains("(Disabled)") => Some((name.into(), "skipped")),
        [_, "Test", number, name, ..] if number.starts_with('#') => Some((name.into(), "failed")),
        ["PASS:", _, "::", name, ..] => Some((file_name(name), "passed")),
        ["UNSUPPORTED:", _, "::", name, ..] => Some((file_name(name), "skipped")),
        [_, _, "::", name, _, "of", _] => Some((file_name(name), "failed")),
        _ => None,
    };
    text.lines().filter_map(verdict).collect()
}

#[test]
fn each_test_of_comgr_and_device_libs_has_the_verdict_that_it_has_by_hand() {
    let machine = machine();
    machine
        .run(&format!("{BUILD} --prefix checked --check comgr,device-libs --junit all.xml"))
        .exits(1);
    let ours = from_junit(&fs_err::read_to_string(machine.path("all.xml")).unwrap());

    let [comgr, device_libs] = ["comgr", "device-libs"].map(|name| machine.build_folder(name));
    let mut by_hand = Verdicts::new();
    for command in [
        format!("ctest --test-dir {comgr}"),
        format!("{comgr}/.needs/bin/llvm-lit {comgr}/test-lit --show-unsupported -a"),
        format!("ctest --test-dir {device_libs}"),
    ] {
        by_hand.extend(from_console(
            &machine.run(&command).env("PYTHONDONTWRITEBYTECODE", "1").run().stdout,
        ));
    }
    assert_eq!(ours, by_hand);

    let named =
        |verdict| ours.iter().filter(move |(_, own)| **own == verdict).map(|(name, _)| name);
    assert_eq!(named("failed").collect::<Vec<_>>(), KNOWN_FAILURES);
    assert_eq!([named("passed").count(), named("skipped").count()], [57, 12]);
}
