//! The manual says what is true, and the tool explains itself.

use std::path::{Path, PathBuf};

use crate::support::*;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(REPOSITORY);
    let mut all: Vec<PathBuf> =
        std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path()).collect();
    all.retain(|path| path.extension().is_some_and(|end| end == "md"));
    all.extend(["README.md", "ARCHITECTURE.md"].map(|name| root.join(name)));
    all.into_iter().map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// Each fenced block's language and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

/// The `sh` blocks of a page run in order in one folder, where `staging` is the default stack.
/// A block that starts with `# path/of/a.file` is written there first.
#[test]
fn the_commands_of_every_page_run() {
    built("debian-5.2");
    let (staging, mut count) = (built("rocm-6.3"), 0);
    for (path, page) in pages().into_iter().filter(|(_, page)| page.contains("```sh\n")) {
        let s = Sandbox::new();
        s.cmd("cp").arg("-a").arg(&staging).arg("staging").ok();
        for (language, text) in blocks(&page) {
            let file = text
                .lines()
                .next()
                .and_then(|line| line.strip_prefix("# "))
                .filter(|name| name.contains('.') && !name.contains(' '));
            match (language, file) {
                ("sh", _) => {
                    let ran = s.script(text).env("STAGE_CACHE_DIR", shared_store()).run();
                    assert!(ran.code == Some(0), "{}: {ran}", path.display());
                    count += 1;
                }
                (_, Some(file)) => _ = s.write(file, text),
                _ => {}
            }
        }
    }
    assert!(count >= 10, "only {count} blocks were found");
}

/// Commands that need a GPU, a registry or hours are not run. Their flags must exist all the same.
#[test]
fn every_flag_that_the_manual_shows_exists() {
    let (s, mut count) = (Sandbox::new(), 0);
    for (path, page) in pages() {
        let lines = blocks(&page).flat_map(|(language, text)| {
            text.lines().filter_map(move |line| {
                line.strip_prefix(if language == "sh" { "stage " } else { "$ stage " })
            })
        });
        for line in lines {
            let words: Vec<&str> = line
                .split_whitespace()
                .take_while(|word| !["--", "#", "|", "&&", "||"].contains(word))
                .collect();
            let help = s
                .stage(&words[..if words[0] == "cache" { 2 } else { 1 }].join(" "))
                .arg("--help")
                .ok()
                .stdout;
            for flag in words
                .iter()
                .filter(|word| word.starts_with("--"))
                .flat_map(|word| word.split('=').next())
            {
                assert!(help.contains(flag), "{}: stage {line}", path.display());
                count += 1;
            }
        }
    }
    assert!(count >= 20, "only {count} flags were found");
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    for (path, page) in pages() {
        let targets = page.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.contains("://") && !target.is_empty()) {
            assert!(path.with_file_name(target).exists(), "{}: {target}", path.display());
        }
    }
}

#[test]
fn the_rule_reference_is_what_explain_prints() {
    let (s, page) =
        (Sandbox::new(), std::fs::read_to_string(format!("{REPOSITORY}/docs/rules.md")).unwrap());
    assert!(
        s.stage("explain --all").ok().stdout == page,
        "run: stage explain --all > docs/rules.md"
    );
    s.stage("explain dlopen").ok().says("**Fix:**").never_says("## runpath");
}

#[test]
fn every_command_has_an_example_a_completion_and_a_section_of_the_man_page() {
    let s = Sandbox::new();
    let (help, page) =
        (s.stage("--help").ok().says("Example").stdout, s.sh("stage man | man -l -").stdout);
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let commands: Vec<&str> = listed
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect();
    assert!(commands.len() >= 16, "{help}");
    let offered = s
        .sh("fish -c 'stage completions fish | source; complete -C \"stage \"'")
        .never_says("cmake-step")
        .stdout;
    for command in commands {
        s.stage(command).arg("--help").ok().says("Example");
        assert!(
            offered.contains(command) && page.contains(&format!("\nstage {command}\n")),
            "{command}\n{page}"
        );
    }
    s.sh("source <(stage completions bash); COMP_WORDS=(stage build --off); COMP_CWORD=2; _stage stage --off build; echo $COMPREPLY").says("--offline");
}

#[test]
fn the_crates_archive_holds_every_file_that_is_compiled_in() {
    let listed = std::process::Command::new(env!("CARGO"))
        .args(["package", "--list", "--allow-dirty", "--offline"])
        .current_dir(REPOSITORY)
        .output()
        .unwrap();
    let packaged = String::from_utf8(listed.stdout).unwrap();
    let inputs = Sandbox::new()
        .script("cd \"$0\"; find build.rs src recipes -type f")
        .arg(REPOSITORY)
        .ok()
        .stdout;
    for path in inputs.lines() {
        assert!(packaged.lines().any(|line| line == path), "{path} is not packaged");
    }
}
