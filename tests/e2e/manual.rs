//! The manual says what is true, and the tool explains itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::support::*;

const TUTORIAL: &str = "docs/tutorial.md";

/// The text of a file of the repository.
fn read(path: &str) -> String {
    fs_err::read_to_string(Path::new(REPOSITORY).join(path)).unwrap()
}

/// The Markdown files in and below a folder.
fn markdown_files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs_err::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(markdown_files(&path));
        } else if path.extension().is_some_and(|end| end == "md") {
            found.push(path);
        }
    }
    found
}

/// The pages that describe the present. The changelog may name flags that are gone.
fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(REPOSITORY);
    let mut all = markdown_files(&root.join("docs"));
    all.extend(["README.md", "ARCHITECTURE.md"].map(|name| root.join(name)));
    all.into_iter().map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// Each fenced block's language and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

/// The file that a block stands for, if it starts with `# path/of/a.file` or `// path/of/a.file`.
fn file_name(block: &str) -> Option<&str> {
    let line = block.lines().next()?;
    let name = line.strip_prefix("# ").or_else(|| line.strip_prefix("// "))?;
    (name.contains(['.', '/']) && !name.contains(' ')).then_some(name)
}

/// Does what a reader of the page would, and returns the number of `sh` blocks that ran.
///
/// They run in order in one folder, and each block that names a file is written there.
/// A `text` block right after an `sh` block is a part of what it prints; `...` marks a gap.
fn follow(s: &Sandbox, path: &Path, page: &str) -> usize {
    let mut count = 0;
    let mut previous: Option<Ran> = None;
    for (language, text) in blocks(page) {
        match (language, file_name(text), previous.take()) {
            ("sh", _, _) => {
                let ran = s.script(text).env("STAGE_CACHE_DIR", shared_store()).run();
                assert!(ran.code == Some(0), "{}: {ran}", path.display());
                previous = Some(ran);
                count += 1;
            }
            ("text", _, Some(ran)) => {
                let printed: Vec<&str> = ran.stdout.lines().chain(ran.stderr.lines()).collect();
                for line in text.lines().filter(|line| *line != "...") {
                    assert!(
                        printed.contains(&line),
                        "{} shows `{line}`, but {ran}",
                        path.display()
                    );
                }
            }
            (_, Some(file), _) => _ = s.write(file, text),
            _ => {}
        }
    }
    count
}

/// Each page starts in a folder where `staging` is the default stack.
#[test]
fn the_commands_of_every_page_run() {
    built("debian-5.2");
    let (staging, mut count) = (built("rocm-6.3"), 0);
    for (path, page) in pages() {
        if page.contains("```sh\n") && !path.ends_with(TUTORIAL) {
            let s = Sandbox::new();
            s.cmd("cp").arg("-a").arg(&staging).arg("staging").ok();
            count += follow(&s, &path, &page);
        }
    }
    assert!(count >= 10, "only {count} blocks were found");
}

#[test]
fn the_tutorial_leads_from_an_empty_folder_to_an_image() {
    let s = Sandbox::new();
    // The tutorial's debootstrap needs root and the network. scripts/test has run the same one.
    s.link("rootfs", debian_root());
    follow(&s, Path::new(TUTORIAL), &read(TUTORIAL));

    // A copy checks each blob against its digest.
    s.sh("skopeo copy oci:saxpy-image:latest dir:copy");
    let config = s.sh("skopeo inspect --config dir:copy").json();
    assert_eq!(config["config"]["Cmd"], serde_json::json!(["my-saxpy"]));
    // The program's layer is the last.
    let image = s.sh("skopeo inspect --raw dir:copy").json();
    let layer = image["layers"].as_array().unwrap().last().unwrap();
    let blob = layer["digest"].as_str().unwrap().replace("sha256:", "copy/");
    s.cmd("tar").arg("-xf").arg(blob).ok();
    let program = s.stage("resolve opt/stage/bin/my-saxpy").run();
    assert!(program.stdout.contains("GPU targets: gfx90a\n"), "{program}");
}

/// The words of a text that are names of `stage`'s own variables.
fn variables(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("STAGE_")).collect()
}

#[test]
fn the_table_of_variables_has_each_that_the_help_mentions() {
    let (help, page) = (read("docs/reference/commands.md"), read("docs/reference/environment.md"));
    let first_cells = page.lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
    let listed: BTreeSet<&str> = first_cells.flat_map(variables).collect();
    let mentioned = variables(&help);
    assert!(mentioned.contains("STAGE_CACHE_DIR"), "only {mentioned:?} were found");
    let missing: Vec<_> = mentioned.difference(&listed).collect();
    assert!(missing.is_empty(), "docs/reference/environment.md lacks {missing:?}");
}

fn has_flag(help: &str, flag: &str) -> bool {
    help.split(|c: char| !c.is_alphanumeric() && c != '-').any(|word| word == flag)
}

/// Commands that need a GPU, a registry or hours are not run. Their flags must exist all the same.
#[test]
fn every_flag_that_the_manual_shows_exists() {
    let (s, mut count, mut helps) = (Sandbox::new(), 0, BTreeMap::new());
    for (path, page) in pages() {
        let lines = blocks(&page).flat_map(|(language, text)| {
            text.lines().filter_map(move |line| {
                line.strip_prefix(if language == "sh" { "stage " } else { "$ stage " })
            })
        });
        let prose =
            page.split("```").step_by(2).flat_map(|text| text.split('`').skip(1).step_by(2));
        let quoted = prose.filter_map(|code| code.strip_prefix("stage "));
        for line in lines.chain(quoted.filter(|line| line.starts_with(char::is_lowercase))) {
            let words: Vec<&str> = line
                .split_whitespace()
                .take_while(|word| !["--", "#", "|", "&&", "||"].contains(word))
                .collect();
            let has_action =
                words[0] == "cache" && words.get(1).is_some_and(|w| !w.starts_with(['-', '[']));
            let command = words[..1 + usize::from(has_action)].join(" ");
            let help = helps.entry(command).or_insert_with_key(|command| {
                let ran = s.stage(command).arg("--help").run();
                assert!(ran.code == Some(0), "{}: stage {line}\n{ran}", path.display());
                ran.stdout
            });
            for flag in words
                .iter()
                .filter(|word| word.starts_with("--"))
                .flat_map(|word| word.split('=').next())
            {
                assert!(has_flag(help, flag), "{}: stage {line}", path.display());
                count += 1;
            }
        }
    }
    assert!(count >= 20, "only {count} flags were found");
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let mut dead = Vec::new();
    let changelog = (Path::new(REPOSITORY).join("CHANGELOG.md"), read("CHANGELOG.md"));
    for (path, page) in pages().into_iter().chain([changelog]) {
        let links = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = |text: String| {
                let headings = text.lines().filter(|line| line.starts_with('#'));
                headings.into_iter().any(|line| anchor(line.trim_start_matches('#')) == wanted)
            };
            if !target.exists()
                || !(wanted.is_empty() || std::fs::read_to_string(target).is_ok_and(has_heading))
            {
                dead.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(dead.is_empty(), "{dead:#?}");
}

#[test]
fn the_command_reference_is_what_the_flags_give() {
    let page = read("docs/reference/commands.md");
    let printed = Sandbox::new().stage("man --markdown").ok().stdout;
    assert!(printed == page, "run: stage man --markdown > docs/reference/commands.md");
}

#[test]
fn every_rule_that_troubleshooting_names_exists() {
    let page = read("docs/guides/troubleshoot.md");
    let last_cells = page.lines().filter_map(|row| row.strip_suffix(" |")?.rsplit(" | ").next());
    let lists = last_cells.flat_map(|cell| cell.split("(`").skip(1));
    let names =
        lists.filter_map(|rest| rest.split("`)").next()).flat_map(|list| list.split("`, `"));
    let (s, names) = (Sandbox::new(), names.collect::<BTreeSet<_>>());
    assert!(names.len() >= 20, "only {names:?} were found");
    for name in names {
        s.stage("explain").arg(name).ok();
    }
}

#[test]
fn the_rule_reference_is_what_explain_prints() {
    let (s, page) = (Sandbox::new(), read("docs/reference/rules.md"));
    assert!(
        s.stage("explain --all").ok().stdout == page,
        "run: stage explain --all > docs/reference/rules.md"
    );
    s.stage("explain dlopen").ok().stdout_has("**Fix:**").never_says("## runpath");
}

#[test]
fn every_command_has_an_example_a_completion_and_a_section_of_the_man_page() {
    let s = Sandbox::new();
    let (help, page) =
        (s.stage("--help").ok().stdout_has("Example").stdout, s.sh("stage man | man -l -").stdout);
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
        s.stage(command).arg("--help").ok().stdout_has("Example");
        assert!(
            offered.lines().any(|line| line.split('\t').next() == Some(command))
                && page.contains(&format!("\nstage {command}\n")),
            "{command}\n{page}"
        );
    }
    s.sh("source <(stage completions bash); COMP_WORDS=(stage build --off); COMP_CWORD=2; _stage stage --off build; echo $COMPREPLY").stdout_has("--offline");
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
