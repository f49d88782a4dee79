//! No rule or check goes without a snapshot.

use std::path::Path;

use crate::case::expected_file;
use crate::support::{REPOSITORY, Sandbox};

/// The names that `stage explain` lists under the heading that holds `command`.
fn explained(command: &str) -> Vec<String> {
    let list = Sandbox::new().stage("explain").ok().stdout;
    let section =
        list.lines().skip_while(|line| !(line.starts_with('#') && line.contains(command)));
    let entries = section.skip(1).take_while(|line| line.starts_with(' '));
    let names: Vec<String> =
        entries.filter_map(|line| Some(line.split_whitespace().next()?.into())).collect();
    assert!(names.len() >= 10, "`stage explain` lists too little for {command}:\n{list}");
    names
}

/// Each name needs the snapshot `STEM-NAME`, with a finding of that name in text and in JSON.
fn assert_each_has_a_case(stem: &str, names: &[String]) {
    let lacks_case = |name: &&String| {
        let text = std::fs::read_to_string(expected_file(&format!("{stem}-{name}")));
        let forms = [format!("[{name}]: "), format!("\"rule\": \"{name}\"")];
        !text.is_ok_and(|text| forms.iter().all(|form| text.contains(form)))
    };
    let missing: Vec<_> = names.iter().filter(lacks_case).collect();
    assert!(missing.is_empty(), "no snapshot {stem}-NAME shows a finding of {missing:?}");
}

#[test]
fn every_rule_of_verify_has_a_case() {
    assert_each_has_a_case("inspect/rule", &explained("stage verify"));
}

#[test]
fn every_check_of_doctor_has_a_case() {
    assert_each_has_a_case("doctor/check", &explained("stage doctor"));
}

#[test]
fn every_snapshot_belongs_to_a_case() {
    let top = Path::new(REPOSITORY).join("tests/snapshots");
    let list = |folder: &Path| fs_err::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let sources = list(&top).filter(|path| path.is_file());
    let cases: String = sources.map(|path| fs_err::read_to_string(path).unwrap()).collect();
    for file in list(&top).filter(|path| path.is_dir()).flat_map(|folder| list(&folder)) {
        let name = file.strip_prefix(&top).unwrap().with_extension("");
        assert!(cases.contains(&format!("{name:?}")), "no case writes {}", file.display());
    }
}
