use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::*;
use crate::format::setting::Name;
use crate::sys::{Result, files};

const PATCH: &str = "--- a/sub/f\n+++ b/sub/f\n@@ -1 +1 @@\n-a\n+b\n";

/// Loads `child`, which extends `parent`.
fn load(all: &[(&str, &str)]) -> Result<Stack> {
    let folder = tempfile::tempdir().unwrap();
    let defaults = [("child/stack.toml", "extends = '../parent'"), ("parent/p.patch", PATCH)];
    for (path, text) in defaults.iter().chain(&[("child/c.patch", PATCH)]).chain(all) {
        files::replace(&folder.path().join(path), text.as_bytes(), 0o644).unwrap();
    }
    Stack::load(&folder.path().join("child"))
}

fn project<'a>(stack: &'a Stack, name: &str) -> &'a Project {
    stack.component(name).unwrap().project().unwrap()
}

fn patches(project: &Project) -> Vec<&str> {
    let all = project.edits.values().flat_map(|edits| &edits.patches);
    all.map(|patch| patch.name.rsplit('/').next().unwrap()).collect()
}

fn defines(project: &Project) -> BTreeMap<String, String> {
    project.cmake.defines.iter().map(|(name, value)| (name.0.clone(), value.0.clone())).collect()
}

#[test]
fn every_built_in_stack_is_its_folder() {
    for name in builtin::names() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("recipes").join(name);
        let on_disk = files::list(&folder)
            .unwrap()
            .into_iter()
            .chain(files::list(&folder.join("patches")).unwrap());
        let on_disk: BTreeSet<PathBuf> = on_disk.filter(|path| path.is_file()).collect();
        let listed = builtin::files(name).unwrap().iter().map(|(path, _)| folder.join(path));
        assert_eq!(on_disk, listed.collect());
        Stack::load(name.as_ref()).unwrap();
    }
}

#[test]
fn the_git_stack_takes_no_patch_version_or_download_from_the_release() {
    let stack = Stack::load("source".as_ref()).unwrap();
    let names: Vec<&str> = stack.sources.keys().map(Name::as_str).collect();
    assert_eq!(
        names,
        ["llvm-project", "rocm-cmake", "rocm-systems", "spirv-headers", "spirv-translator"]
    );
    assert!(stack.components.iter().all(|recipe| recipe.version.is_none()));
    let all = stack.components.iter().flat_map(|recipe| patches(recipe.project().unwrap()));
    assert_eq!(all.collect::<Vec<_>>(), ["translator-llvm-version.patch"]);
    assert_eq!(defines(project(&stack, "clr"))["HIP_PLATFORM"], "amd");
}

#[test]
fn a_new_location_drops_the_patches_and_the_version() {
    let parent = ("parent/a.toml", "version = '1'\npatches = ['p.patch']\nsource.path = 'x'");
    for (child, version, expected) in [
        ("patches = ['c.patch']", Some("1"), &["p.patch", "c.patch"][..]),
        ("source = { path = 'y', patches = ['c.patch'] }", None, &["c.patch"]),
    ] {
        let stack = load(&[parent, ("child/a.toml", &format!("inherit = true\n{child}"))]).unwrap();
        assert_eq!(stack.components[0].version.as_deref(), version);
        assert_eq!(patches(project(&stack, "a")), expected);
    }
}

#[test]
fn the_patches_of_a_shared_source_reach_the_projects_that_read_their_files() {
    let with = |child: &str| {
        load(&[
            ("parent/stack.toml", "sources.s = { path = 'x', patches = ['p.patch'] }"),
            ("parent/a.toml", "source = { from = 's', subdir = 'sub', uses = ['sub'] }"),
            ("parent/b.toml", "source = { from = 's', subdir = 'other', uses = ['other'] }"),
            ("child/stack.toml", &format!("extends = '../parent'\n{child}")),
            ("child/stray.patch", &PATCH.replace("sub/", "")),
        ])
    };
    let stack = with("sources.s.patches = ['c.patch']").unwrap();
    assert_eq!(patches(project(&stack, "a")), ["p.patch", "c.patch"]);
    assert!(patches(project(&stack, "b")).is_empty());
    assert!(patches(project(&with("sources.s.path = 'y'").unwrap(), "a")).is_empty());
    let error = with("sources.s.patches = ['stray.patch']").unwrap_err().message();
    assert!(error.ends_with("stray.patch changes no file that a component uses"), "{error}");
}

#[test]
fn an_error_in_what_is_inherited_points_at_the_file_that_says_it() {
    let parent = "source = { path = 'x', also.s = [] }\n\ncmake.defines.X = '@SOURCE:s@'";
    let error = load(&[
        ("parent/stack.toml", "sources.s.path = 'x'"),
        ("parent/a.toml", parent),
        ("child/a.toml", "inherit = true\nsource.path = 'y'"),
    ]);
    let error = error.unwrap_err().message();
    assert!(error.contains("parent/a.toml:3: unknown placeholder `@SOURCE:s@`"), "{error}");
}

#[test]
fn a_recipe_that_is_split_between_parent_and_child_is_the_same_recipe() {
    let lists = ["needs", "source.uses", "cmake.check", "cmake.targets", "cmake.expect"];
    let values =
        ["version", "license", "links.l", "cmake.defines.A", "cmake.defines.B", "cmake.env.E"];
    let facts = |stack: Stack| {
        let (recipe, project) = (stack.component("a").unwrap(), project(&stack, "a"));
        let parts: BTreeSet<_> = project.reads.values().flatten().collect();
        let Recipe { needs, version, license, links, .. } = recipe;
        format!("{:?}", (needs, version, license, links, parts, &project.cmake))
    };
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let [mut parent, mut whole] = [0; 2].map(|_| "source.path = '/x'\n".to_owned());
        let mut child = "inherit = true\n".to_owned();
        for key in lists {
            let (items, cut) = (["x", "y", "z"], random.usize(1..=3));
            parent += &format!("{key} = {:?}\n", &items[..cut]);
            child += &format!("{key} = {:?}\n", &items[random.usize(..=cut)..]);
            whole += &format!("{key} = {items:?}\n");
        }
        for key in values {
            let [old, new] = ["old", "new"].map(|value| format!("{key} = '{value}'\n"));
            let (in_parent, in_child) = (random.bool(), random.bool());
            parent += if in_parent { &old } else { "" };
            child += if in_child { &new } else { "" };
            whole += if in_child {
                &new
            } else if in_parent {
                &old
            } else {
                ""
            };
        }
        let with = |own: &str| {
            let others = ["parent/x.toml", "parent/y.toml", "parent/z.toml"];
            let mut all = others.map(|path| (path, "links.a = 'b'")).to_vec();
            all.extend([("parent/a.toml", parent.as_str()), ("child/a.toml", own)]);
            facts(load(&all).unwrap())
        };
        assert_eq!(with(&child), with(&whole), "seed {seed}");
    }
}
