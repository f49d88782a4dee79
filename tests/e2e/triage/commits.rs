//! `bisect --stack`, with `git bisect run` as the referee.
//!
//! `STAGE_TEST_HISTORIES=1000` makes the sample a full run, and `STAGE_TEST_SEED` gives another series.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

const RECIPE: &str = "script = 'test ! -e broken; cp id state $DESTDIR$PREFIX'\n";
const CHECK: &str = "grep -q good $ROCM_PATH/state";

/// Makes the repository `repo`. Commit N is the branch `cN`, and its files are in `folder`.
///
/// All that descend from the commit `guilty` are bad.
fn make_history(
    s: &Sandbox,
    folder: &str,
    parents: &[Vec<usize>],
    guilty: usize,
    broken: &[usize],
) {
    let (mut stream, mut bad) = (String::new(), BTreeSet::from([guilty]));
    let data = |text: &str| format!("data {}\n{text}\n", text.len());
    for (own, parents) in parents.iter().enumerate() {
        bad.extend(parents.iter().any(|parent| bad.contains(parent)).then_some(own));
        stream += &format!("commit refs/heads/c{own}\nmark :{}\n", own + 1);
        stream += &format!("committer test <test@example.invalid> {} +0000\n", 1_000_000_000 + own);
        stream += &data(&format!("Change {own}"));
        for (word, parent) in ["from", "merge"].iter().zip(parents) {
            stream += &format!("{word} :{}\n", parent + 1);
        }
        stream += "deleteall\n";
        let state = if bad.contains(&own) { "bad" } else { "good" };
        let id = own.to_string();
        let files = [("id", id.as_str()), ("state", state), ("broken", "")];
        for (name, text) in &files[..2 + usize::from(broken.contains(&own))] {
            stream += &format!("M 644 inline {folder}{name}\n{}", data(text));
        }
    }
    s.write("stream", stream).sh("git init -q repo; git -C repo fast-import --quiet < stream");
}

fn line(count: usize) -> Vec<Vec<usize>> {
    (0..count).map(|own| own.checked_sub(1).into_iter().collect()).collect()
}

fn stage(s: &Sandbox, words: &str) -> Cmd {
    s.stage(words).env("STAGE_CCACHE_SIZE", "0")
}

/// Builds `good` and `bad` from the checkout `repo`.
fn build_ends(s: &Sandbox, ends: [usize; 2], words: &str) {
    for (tree, commit) in ["good", "bad"].into_iter().zip(ends) {
        s.sh(&format!("git -C repo checkout -q --detach c{commit}"));
        stage(s, "build stack --prefix").arg(tree).words(words).ok();
    }
}

fn with_line(count: usize, guilty: usize, broken: &[usize]) -> Sandbox {
    let s = Sandbox::new();
    make_history(&s, "", &line(count), guilty, broken);
    s.write("stack/a.toml", format!("{RECIPE}source.path = '../repo'"));
    build_ends(&s, [0, count - 1], "");
    s
}

fn bisect(s: &Sandbox, words: &str, script: &str) -> Cmd {
    stage(s, "bisect good bad --stack stack").words(words).words("-- sh -c").arg(script)
}

fn hash(s: &Sandbox, commit: usize) -> String {
    s.sh(&format!("git -C repo rev-parse c{commit}")).stdout.trim().into()
}

#[test]
fn on_random_histories_it_agrees_with_git_bisect_run() {
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |text| text.parse().unwrap())
    };
    for seed in (setting("STAGE_TEST_SEED", 0)..).take(setting("STAGE_TEST_HISTORIES", 6) as usize)
    {
        let (s, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(seed));
        let (count, mut parents) = (random.usize(4..24), vec![Vec::new()]);
        for own in 1..count {
            let first = random.usize(own.saturating_sub(3)..own);
            let second = Some(random.usize(..own)).filter(|other| *other != first && random.bool());
            parents.push([first].into_iter().chain(second).collect());
        }
        let mut before_tip = BTreeSet::from([count - 1]);
        for own in (0..count).rev() {
            if before_tip.contains(&own) {
                before_tip.extend(&parents[own]);
            }
        }
        let guilty = *random.choice(Vec::from_iter(before_tip.range(1..))).unwrap();
        // It may be on a side branch, and then git tries the merge base first.
        let good = random.usize(..guilty.min(4));
        let broken: Vec<_> =
            (1..count - 1).filter(|own| *own != good && random.u8(..5) == 0).collect();
        make_history(&s, "", &parents, guilty, &broken);
        if seed % 2 == 0 {
            s.write("stack/a.toml", format!("{RECIPE}source.path = '../repo'"));
            build_ends(&s, [good, count - 1], "");
        } else {
            s.write("stack/a.toml", format!("{RECIPE}source = {{ git = '../repo', rev = 'c0' }}"));
            s.sh("git -C repo config uploadpack.allowFilter true; git -C repo checkout -q c0");
            stage(&s, &format!("build stack --prefix good --rev a=c{good}")).ok();
            stage(&s, &format!("build stack --prefix bad --rev a=c{}", count - 1)).ok();
        }
        let ran = bisect(&s, "--format json", CHECK).run();

        let log = s.sh(&format!(
            "cd repo; git bisect start c{} c{good} >&2
            git bisect run sh -c 'test ! -e broken || exit 125; grep -q good state' >&2 || true
            git bisect log | sed -n 's/.*first bad commit: .\\([0-9a-f]*\\).*/\\1/p'",
            count - 1
        ));
        let expected = BTreeSet::from_iter(log.stdout.lines());
        let json = ran.json();
        let suspects = json["causes"][0]["suspects"].as_array().into_iter().flatten();
        let found = BTreeSet::from_iter(suspects.map(|one| one["commit"].as_str().unwrap()));
        assert!(
            found == expected && found.contains(&*hash(&s, guilty)),
            "seed {seed}\n{ran}\n{log}"
        );
        let (commit, code) = match found.len() {
            1 => (json!(hash(&s, guilty)), 0),
            _ => (Value::Null, 2),
        };
        assert!(json["commit"] == commit && ran.code == Some(code), "seed {seed}\n{ran}");
    }
}

#[test]
fn a_folder_of_a_checkout_is_bisected_and_the_checkout_stays_as_it_was() {
    let s = Sandbox::new();
    make_history(&s, "projects/a/", &line(9), 6, &[4]);
    s.write("stack/a.toml", format!("{RECIPE}source.path = '../elsewhere'"));
    s.write("src/b/share/b", "innocent").folder_component("b", "");
    let source = "--source a=repo/projects/a";
    build_ends(&s, [0, 8], source);
    s.sh("git -C repo checkout -q c2; echo mine | tee repo/projects/a/{id,new}");
    let before = s.snapshot("repo");
    bisect(&s, source, CHECK)
        .ok()
        .stderr_has("8 commits left")
        .stderr_has("skipped: it does not build")
        .stdout_has("guilty: a\n")
        .stdout_has(&format!("the first bad commit of a:\n    {} Change 6\n", hash(&s, 6)));
    assert_eq!(s.snapshot("repo"), before);
    s.sh("git init -q elsewhere");
    bisect(&s, "", CHECK).exits(2).stdout_has("guilty: a").stderr_has("elsewhere has no commit");
}

#[test]
fn the_commit_may_be_in_what_the_guilty_component_needs() {
    let s = Sandbox::new();
    make_history(&s, "", &line(5), 2, &[]);
    s.write(
        "stack/compiler.toml",
        "script = 'cp state $DESTDIR$PREFIX/made'\nsource.path = '../repo'",
    );
    let recipe = "needs = ['compiler']\nscript = 'cp @NEEDS@/made $DESTDIR$PREFIX/state'";
    s.write("stack/a.toml", format!("{recipe}\nsource.path = '../src'")).write("src/file", "");
    build_ends(&s, [0, 4], "");
    let json = bisect(&s, "--format json", CHECK).ok().json();
    assert_eq!((&json["components"], &json["commit"]), (&json!(["a"]), &json!(hash(&s, 2))));
    assert_eq!(json["causes"][0]["source"], "compiler");
}

#[test]
fn the_submodules_of_a_checkout_follow_each_commit() {
    let s = Sandbox::new();
    make_history(&s, "", &line(4), 2, &[]);
    s.sh("git() { command git -c user.name=t -c user.email=t@example.invalid -c protocol.file.allow=always \"$@\"; }
        git -C repo checkout -q c0; mv repo inner; git init -q repo; cd repo; git submodule -q add ../inner sub
        for n in 0 1 2 3; do git -C sub checkout -q $(git -C ../inner rev-parse c$n); git commit -qam $n; git tag c$n; done
        git config submodule.recurse true");
    s.write("stack/a.toml", format!("{RECIPE}source = {{ path = '../repo', subdir = 'sub' }}"));
    build_ends(&s, [0, 3], "");
    assert_eq!(bisect(&s, "--format json", CHECK).ok().json()["commit"], hash(&s, 2));
}

#[test]
fn a_partial_clone_is_bisected_and_a_shallow_one_is_not_blamed_where_it_ends() {
    let s = with_line(7, 2, &[]);
    s.sh("git -C repo config uploadpack.allowFilter true
        git clone -q --branch c6 --filter=blob:none file://$PWD/repo partial
        git clone -q --branch c6 --depth 2 file://$PWD/repo shallow
        git -C shallow fetch -q --depth 1 origin c0:c0");
    let before = s.snapshot("partial");
    bisect(&s, "--source a=partial", CHECK).ok().stdout_has(&hash(&s, 2));
    assert_eq!(s.snapshot("partial"), before);
    let ran = bisect(&s, "--source a=shallow", CHECK).exits(2);
    ran.stderr_has("git fetch --unshallow").never_says("first bad commit");
}

#[test]
fn an_uncommitted_edit_is_blamed_on_no_commit() {
    let s = with_line(3, 9, &[]);
    s.write("repo/state", "bad");
    stage(&s, "build stack --prefix bad").ok();
    bisect(&s, "", CHECK).exits(2).stdout_has("guilty: a").stderr_has("uncommitted edits");
}

#[test]
fn a_tree_with_edits_stands_for_its_commit_only_if_they_change_nothing() {
    let s = with_line(2, 1, &[]);
    stage(s.write("repo/notes", ""), "build stack --prefix bad").ok();
    bisect(&s, "", CHECK).ok().stdout_has(&hash(&s, 1));
    stage(s.write("repo/state", "bad in another way"), "build stack --prefix bad").ok();
    bisect(&s, "", CHECK).exits(2).stderr_has("bad tree was built with uncommitted edits");
    let reversed = stage(&s, "bisect bad good --stack stack -- sh -c").arg(format!("! {CHECK}"));
    reversed.exits(2).stderr_has("good tree was built with uncommitted edits");
}

#[test]
fn a_rollback_is_said_to_lack_a_fix() {
    let s = with_line(2, 1, &[]);
    let reversed = stage(&s, "bisect bad good --stack stack -- sh -c").arg(format!("! {CHECK}"));
    reversed.exits(2).stderr_has("is older than the good one");
}

#[test]
fn it_resumes_after_an_interrupt_or_a_kill_and_only_then() {
    let s = with_line(17, 11, &[]);
    let script = format!(
        "cat $ROCM_PATH/id >> tried; echo >> tried
        if [ $(cat $ROCM_PATH/id) = 10 -a -n \"$SIGNAL\" ]; then kill -$SIGNAL $PPID; sleep 1; fi; {CHECK}"
    );
    let tried = |signal: &str, words: &str| {
        let ran = bisect(s.write("tried", ""), words, &script).env("SIGNAL", signal).run();
        assert_eq!(ran.stdout.contains(&hash(&s, 11)), signal.is_empty(), "{ran}");
        // The trees, and the builds of their commits, are tried on every run.
        s.read("tried").strip_prefix("0\n16\n16\n0\n").unwrap().replace('\n', " ")
    };
    assert_eq!(tried("INT", ""), "8 12 10 ");
    assert_eq!(tried("", ""), "10 11 ");
    assert_eq!(tried("KILL", ""), "8 12 10 ");
    assert_eq!(tried("KILL", ""), "10 ");
    assert_eq!(tried("", "--restart"), "8 12 10 11 ");
}

#[test]
fn a_resume_confirms_the_verdicts_that_its_answer_rests_on() {
    let s = with_line(17, 11, &[]);
    let script =
        "id=$(cat $ROCM_PATH/id); [ $id != \"$STOP\" ] || kill -KILL $PPID; [ $id -lt $FIRST ]";
    for (stop, before, after) in [("10", "11", 3), ("6", "7", 14)] {
        bisect(&s, "", script).env("STOP", stop).env("FIRST", before).run();
        let ran = bisect(&s, "", script).env("FIRST", after.to_string()).ok();
        ran.stderr_has("from an earlier run").stdout_has(&hash(&s, after));
    }
}

/// Each of `user` and `header` is a history of `VALUE` or `VALUE bug`. The command passes if the two
/// values are equal and neither has a bug.
fn with_two_histories(user: &[&str], header: &[&str], must_match_to_build: bool) -> Sandbox {
    let s = Sandbox::new();
    let gate = if must_match_to_build { "grep -q $(cut -c1 v) @NEEDS@/h; " } else { "" };
    let script = format!("{gate}cat v @NEEDS@/h > $DESTDIR$PREFIX/state");
    s.write(
        "stack/user.toml",
        format!("needs = ['header']\nscript = '{script}'\nsource.path = '../user'"),
    );
    s.write("stack/header.toml", "script = 'cp v $DESTDIR$PREFIX/h'\nsource.path = '../header'");
    for (tree, commits) in [("good", 0..1), ("bad", 1..9)] {
        for (name, history) in [("user", user), ("header", header)] {
            for (index, text) in history.iter().enumerate().filter(|own| commits.contains(&own.0)) {
                s.sh(&format!(
                    "git init -q {name}; cd {name}; echo {text} > v; git add v
                    git -c user.name=t -c user.email=t@example.invalid commit -q --allow-empty -m {name}-{index}"
                ));
            }
        }
        stage(&s, "build stack --prefix").arg(tree).ok();
    }
    s
}

#[test]
fn a_commit_that_its_user_adapted_to_is_not_blamed() {
    let check = "! grep bug $ROCM_PATH/state && [ $(uniq $ROCM_PATH/state | wc -l) = 1 ]";
    let (with_bug, without) = (["1", "1", "2", "2", "2 bug"], ["1", "2", "2"]);
    for must_match in [false, true] {
        let s = with_two_histories(&with_bug, &without, must_match);
        bisect(&s, "", check).ok().stdout_has(" user-4\n");
    }
    bisect(&with_two_histories(&without, &with_bug, true), "", check)
        .ok()
        .stdout_has(" header-4\n");

    let s = with_two_histories(&["1", "1", "1 bug"], &["1", "1 bug", "1 bug"], false);
    let ran = bisect(&s, "", check).exits(2).never_says("uncommitted").never_says("first bad");
    ran.stderr_has(" user-2\n  header: ").stderr_has("each of these may be a bad commit");
}

#[test]
fn components_that_must_match_are_built_together_for_each_cause() {
    let s = with_two_histories(&["1"], &["1", "2", "2 bug"], false);
    let check = "cd $ROCM_PATH; ! grep bug h && tail -1 state | cmp - h";
    let json = bisect(&s, "--only user --format json", check).ok().json();
    let subjects = [0, 1].map(|cause| &json["causes"][cause]["suspects"][0]["subject"]);
    assert_eq!(subjects, ["header-2"; 2]);
}

const GIT: &str = "git() { command git -c user.name=t -c user.email=t@example.invalid \
                   -c protocol.file.allow=always \"$@\"; }";

#[test]
fn an_incremental_search_blames_the_commit_that_changed_the_default_of_an_option() {
    let s = Sandbox::new();
    s.sh(&format!(
        r#"{GIT}; git init -q repo; cd repo
        for n in 0 1 2 3 4 5; do
            echo "cmake_minimum_required(VERSION 3.16)
                project(a NONE)
                option(BUG $n $([ $n -ge 2 ] && echo ON || echo OFF))
                file(WRITE \${{CMAKE_BINARY_DIR}}/state \${{BUG}})
                install(FILES \${{CMAKE_BINARY_DIR}}/state DESTINATION share)" > CMakeLists.txt
            git add .; git commit -qm $n; git tag c$n
        done"#
    ));
    s.write("stack/a.toml", "source.path = '../repo'");
    build_ends(&s, [0, 5], "");
    let ran = bisect(&s, "--incremental --format json", "grep -q OFF $ROCM_PATH/share/state").ok();
    assert_eq!(ran.json()["commit"], hash(&s, 2));
}

#[test]
fn a_submodule_that_was_later_replaced_by_files_follows_each_commit() {
    let s = Sandbox::new();
    // Commit 2 brings the submodule a bug, 4 replaces it by its files, and 5 drops `old` from those.
    s.sh(&format!(
        "{GIT}; git init -q inner; touch inner/old; git -C inner add .; git -C inner commit -qm old
        git init -q repo; cd repo; git submodule -q add ../inner sub
        for n in 0 1 2 3 4 5 6 7 8 9 10 11; do
            case $n in
                2) touch ../inner/bug; git -C ../inner add .; git -C ../inner commit -qm bug; git -C sub pull -q;;
                4) git rm -qf sub .gitmodules; mkdir sub; touch sub/old sub/bug;;
                5) rm sub/old;;
            esac
            echo $n > id; git add -A; git commit -qm $n; git tag c$n
            if [ $n = 0 ]; then cp -a . ../first; fi
        done
        git clone -q $PWD ../fresh"
    ));
    let script = "(cat id; ls sub) > $DESTDIR$PREFIX/state";
    s.write("stack/a.toml", format!("script = '{script}'\nsource.path = '../repo'"));
    stage(&s, "build stack --prefix good --source a=first").ok();
    stage(&s, "build stack --prefix bad").ok();
    let finds = |source: &str, check: &str, commit: usize| {
        let ran = bisect(&s, &format!("--format json --source a={source}"), check).ok();
        assert_eq!(ran.json()["commit"], hash(&s, commit), "{ran}");
    };
    let has_no_bug = "! grep -q bug $ROCM_PATH/state";
    finds("fresh", has_no_bug, 2);
    s.sh("mv inner gone");
    finds("repo", has_no_bug, 2);
    finds("repo", "grep -q old $ROCM_PATH/state", 5);
    bisect(&s, "--source a=fresh", has_no_bug).exits(2).stderr_has("the submodule sub");
}
