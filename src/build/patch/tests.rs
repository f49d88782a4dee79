use std::path::Path;
use std::process::Command;

use super::error::{Rejection, Syntax};
use super::*;
use crate::sys::{Result, files};

const FIX: &str = "Why.\n\n--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n";

fn patch(text: &str) -> Patch {
    Patch::parse("p".into(), text.as_bytes()).unwrap()
}

fn files(all: &[(&str, &str)]) -> Files {
    let file = |text: &str| Some(File { bytes: text.into(), is_executable: false });
    Files(all.iter().map(|(path, text)| (path.into(), file(text))).collect())
}

fn applied(text: &str, before: &str) -> Result<String> {
    let mut all = files(&[("f", before)]);
    all.apply(&patch(text))?;
    Ok(String::from_utf8(all.0[Path::new("f")].clone().unwrap().bytes).unwrap())
}

#[test]
fn a_hunk_may_move_but_not_differ() {
    assert_eq!(applied(FIX, "x\ny\none\ntwo\nthree\n").unwrap(), "x\ny\none\n2\nthree\n");
    assert_eq!(
        applied(FIX, "x\none\ntwo\n3\n").unwrap_err().to_string(),
        "p does not apply to f: hunk 1 (line 5 of the patch) is not found near line 4\n  \
         expected: three\n  found:    3"
    );
    assert!(matches!(
        applied(FIX, "one\n2\nthree\n").unwrap_err().find(),
        Some(PatchError::Applied(_))
    ));
    let missing = files(&[]).apply(&patch(FIX));
    assert!(matches!(
        missing.unwrap_err().find(),
        Some(PatchError::Rejected { cause: Rejection::Missing, .. })
    ));
}

#[test]
fn a_patch_survives_editors_and_mail() {
    let mail = format!("From 0\nSubject: x\n---\n f | 2 +-\n\n{FIX}-- \n2.39\n");
    for text in [FIX.replace('\n', "\r\n"), format!("\u{feff}{}", &FIX[6..]), mail] {
        assert_eq!(applied(&text, "one\ntwo\nthree\n").unwrap(), "one\n2\nthree\n");
        assert_eq!(applied(&text, "one\r\ntwo\r\nthree\r\n").unwrap(), "one\r\n2\r\nthree\r\n");
    }
    let ends_a_line = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-x\n\\ No newline\n+x\n-- \n2.39\n";
    assert_eq!(applied(ends_a_line, "x").unwrap(), "x\n");
    assert_eq!(applied(FIX.trim_end(), "one \ntwo\nthree\n").unwrap(), "one \n2\nthree\n");
    assert_eq!(applied(&FIX.replace(" one", ""), "\ntwo\nthree\n").unwrap(), "\n2\nthree\n");
}

#[test]
fn bad_patches_name_their_line() {
    let git = |rest: &str| format!("diff --git a/f b/f\n{rest}\n");
    for (text, expected) in [
        ("words\n".into(), (1, Syntax::NoChanges)),
        (FIX.replace("+2\n", "+2\n+2b\n"), (5, Syntax::HunkLength)),
        (format!("{FIX}+four\n"), (5, Syntax::HunkLength)),
        (FIX.replace(" three\n", ""), (5, Syntax::HunkLength)),
        (FIX.replace("-1,3", "-x"), (5, Syntax::HunkHeader)),
        (FIX.replace("--- a/f\n", ""), (4, Syntax::StrayHunk)),
        (FIX.replace("a/f", "f"), (3, Syntax::NoLeadingFolder("f".into()))),
        (FIX.replace("b/f", "b/../f"), (4, Syntax::Outside("../f".into()))),
        (FIX.replace("b/f", "b//etc/f"), (4, Syntax::Outside("/etc/f".into()))),
        (git("GIT binary patch"), (2, Syntax::Unsupported("binary files"))),
        (git("new file mode 120000"), (2, Syntax::Unsupported("links or submodules"))),
    ] {
        assert_eq!(parse::changes(text.as_bytes()).unwrap_err(), expected, "{text}");
    }
}

#[test]
fn a_series_is_completed_from_any_point() {
    let later = "--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n one\n-2\n+II\n three\n";
    let series = [patch(FIX), patch(later)];
    for (middle, count) in [("two", 0), ("2", 1), ("II", 2)] {
        let mut all = files(&[("f", &format!("one\n{middle}\nthree\n"))]);
        assert_eq!(all.apply_missing(&series).unwrap().len(), count);
        assert_eq!(all, files(&[("f", "one\nII\nthree\n")]));
    }
}

#[test]
fn a_checkout_keeps_its_own_copy_of_a_file_that_a_patch_supplies() {
    let series = [patch("--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+ours\n")];
    let mut all = files(&[("f", "theirs\n")]);
    assert_eq!(all.apply_missing(&series).unwrap().len(), 1);
    assert_eq!(all, files(&[("f", "theirs\n")]));
    let strict = all.apply(&series[0]);
    assert!(matches!(
        strict.unwrap_err().find(),
        Some(PatchError::Rejected { cause: Rejection::Exists, .. })
    ));
}

/// Two versions of a folder, `a` and `b`: edits, new and deleted files, and awkward lines.
fn write_versions(root: &Path, random: &mut fastrand::Rng, has_modes: bool) {
    const ODD: [&str; 6] = ["", "-- a/x", "++ b/x", "@@ -1 +1 @@", "cr\r", "\\ x"];
    for side in ["a", "b"] {
        files::remove(&root.join(side)).unwrap();
        files::make_folder(&root.join(side)).unwrap();
    }
    for name in ["f", "in folder/with space", "é\"q", "g"] {
        let line = |random: &mut fastrand::Rng| match random.usize(..4) {
            0 => ODD[random.usize(..ODD.len())].to_owned(),
            _ => format!("line {}", random.u32(..)),
        };
        let mut lines: Vec<String> = (0..random.usize(..40)).map(|_| line(random)).collect();
        for side in ["a", "b"] {
            lines.insert(random.usize(..=lines.len()), format!("only in {side}"));
            let text = lines.join("\n") + if random.u8(..4) == 0 { "" } else { "\n" };
            let mode = if has_modes && random.bool() { 0o755 } else { 0o644 };
            if name == "f" || random.u8(..5) > 0 {
                files::replace(&root.join(side).join(name), text.as_bytes(), mode).unwrap();
            }
            lines.retain(|_| random.u8(..8) > 0);
        }
    }
}

#[test]
fn what_git_and_diff_write_turns_one_folder_into_the_other() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    for seed in 0..120 {
        let is_git = seed % 2 == 0;
        write_versions(root, &mut fastrand::Rng::with_seed(seed), is_git);
        let line = match is_git {
            true => "git diff --no-index --no-prefix --no-renames --no-ext-diff --no-color a b",
            false => "diff -ruN a b",
        };
        let words: Vec<&str> = line.split(' ').collect();
        let output = Command::new(words[0]).args(&words[1..]).current_dir(root).output();
        let series = [Patch::parse(format!("seed {seed}"), &output.unwrap().stdout).unwrap()];
        let [mut old, new] = ["a", "b"].map(|side| Files::read(&root.join(side), &series).unwrap());
        old.apply(&series[0]).unwrap();
        assert_eq!(old, new, "seed {seed}");
        assert_eq!(old.apply_missing(&series).unwrap().len(), 1, "seed {seed}");
        assert_eq!(old, new, "seed {seed}");
    }
}

#[test]
fn git_renames_modes_and_empty_files_need_no_hunk() {
    let mut all = files(&[("old", "x\n"), ("run me", "y\n")]);
    all.apply(&patch(
        "diff --git a/old b/new\nsimilarity index 100%\nrename from old\nrename to new\n\
         diff --git a/run me b/run me\nold mode 100644\nnew mode 100755\n\
         diff --git a/empty b/empty\nnew file mode 100644\nindex 0000000..e69de29\n",
    ))
    .unwrap();
    let mut expected = files(&[("new", "x\n"), ("empty", "")]);
    expected.0.insert("old".into(), None);
    expected.0.insert("run me".into(), Some(File { bytes: "y\n".into(), is_executable: true }));
    assert_eq!(all, expected);
}

#[test]
fn no_damage_to_a_patch_causes_a_panic() {
    let whole = format!("diff --git a/f b/f\nold mode 100644\nnew mode 100755\n{}", &FIX[6..]);
    let (mut random, mut parsed) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..5000 {
        let mut bytes = whole.clone().into_bytes();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            match random.bool() {
                true => bytes[at] = random.choice(*b"\n\r +-@,09\\\"/").unwrap(),
                false => _ = bytes.remove(at),
            }
        }
        if let Ok(patch) = Patch::parse("p".into(), &bytes) {
            parsed += 1;
            _ = files(&[("f", "one\ntwo\nthree\n")]).apply_missing(&[patch]);
        }
    }
    assert!(parsed > 100);
}
