//! Git, archives and the user's own checkouts.

use crate::support::*;

const GIT: &str = "git -C repo -c user.name=test -c user.email=test@example.invalid";

/// A monorepo of two projects, each of which installs its file `word`.
fn monorepo(rev: &str) -> Sandbox {
    let s = Sandbox::new();
    for name in ["a", "b"] {
        let cmake = format!(
            "cmake_minimum_required(VERSION 3.20)\nproject({name} NONE)\ninstall(FILES word DESTINATION share RENAME {name})"
        );
        s.write(format!("repo/{name}/CMakeLists.txt"), cmake)
            .write(format!("repo/{name}/word"), "first");
        s.write(
            format!("stack/{name}.toml"),
            format!("[source]\nfrom = 'mono'\nsubdir = '{name}'\nuses = ['{name}']"),
        );
    }
    s.sh(&format!(
        "git init -qb main repo; {GIT} add .; {GIT} commit -qm first; {GIT} tag -am v1 v1"
    ));
    follow(&s, rev);
    s
}

fn follow(s: &Sandbox, rev: &str) {
    s.write(
        "stack/stack.toml",
        format!("[sources.mono]\ngit = 'file://{}'\nrev = '{rev}'", s.path("repo").display()),
    );
}

fn head(s: &Sandbox) -> String {
    s.sh(&format!("{GIT} rev-parse HEAD")).stdout.trim().into()
}

fn commit_second(s: &Sandbox) {
    s.write("repo/a/word", "second").sh(&format!("{GIT} commit -qam second"));
}

#[test]
fn a_branch_is_locked_until_update() {
    let s = monorepo("main");
    s.build("").ok();
    assert!(s.read("stack/stage.lock").contains(&head(&s)));
    assert_eq!(
        s.sh("ls store/v1/checkouts | wc -l; cat store/v1/repositories/*/shallow").stdout,
        format!("1\n{}\n", head(&s))
    );
    commit_second(&s);
    s.build("--cache-dir fresh").ok();
    assert_eq!(s.read("staging/share/a"), "first");
    s.build("--update").ok().statuses("a=built b=cached");
    assert_eq!(s.read("staging/share/a"), "second");
    let manifest = s.read("staging/share/stage/manifest.json");
    assert!(
        manifest.matches(&head(&s)).count() == 2 && !manifest.contains("stage-test-"),
        "{manifest}"
    );
    s.sh("mv repo gone; rm -r store/v1/installed");
    s.build("--offline").ok().statuses("a=built b=built");
}

#[test]
fn a_tag_a_short_hash_and_a_full_hash_name_the_same_commit() {
    let s = monorepo("main");
    let first = head(&s);
    commit_second(&s);
    for (index, rev) in
        ["v1", &first[..8], &first.to_uppercase(), "main~1", "HEAD^"].into_iter().enumerate()
    {
        follow(&s, rev);
        s.build(&format!("--cache-dir store{index}")).ok();
        assert_eq!(s.read("staging/share/a"), "first", "{rev}");
    }
    follow(&s, "absent");
    s.build("").exits(2).stdout_has("no branch, tag or commit `absent`");
    s.write("stack/stage.lock", "format = 1\n<<<<<<< HEAD\n")
        .build("")
        .exits(2)
        .stdout_has("stage.lock:2");
}

#[test]
fn a_checkout_is_used_with_its_uncommitted_edits_and_never_written_to() {
    let s = monorepo("main");
    s.build("").ok();
    s.write("repo/a/word", "edited").sh("ln -s repo 'my répo'");
    let before = s.snapshot("repo");
    for source in ["mono=my répo/", "a=repo", "a=repo/a"] {
        let ran = s.build("--source").arg(source).ok();
        assert_eq!(
            (s.read("staging/share/a").as_str(), &ran.json()["components"][1]["status"]),
            ("edited", &"cached".into())
        );
    }
    assert_eq!(s.snapshot("repo"), before);
}

#[test]
fn a_link_in_a_linked_folder_leads_where_it_does_in_the_checkout() {
    let s = Sandbox::new();
    s.project("a", "", "configure_file(vendor/v.h v.h COPYONLY)\ninstall(FILES ${CMAKE_BINARY_DIR}/v.h DESTINATION share)");
    s.write("lib/v.h", "vendor").link("lib/include/v.h", "../v.h");
    s.write("src/a/v.h", "own").link("src/a/vendor", "../../lib/include").build("").ok();
    assert_eq!(s.read("staging/share/v.h"), "vendor");
}

#[test]
fn an_archive_is_a_source_too() {
    let s = monorepo("main");
    s.sh(&format!("{GIT} archive --prefix=mono-1.0/ -o ../mono.tar.gz HEAD"));
    s.write(
        "stack/stack.toml",
        format!(
            "[sources.mono]\nurl = 'file://{}'\nsha256 = '{}'",
            s.path("mono.tar.gz").display(),
            s.sha256("mono.tar.gz")
        ),
    );
    s.build("").ok();
    s.sh("echo damage >> store/v1/checkouts/*/tree/mono-1.0/a/word; rm -r store/v1/installed");
    s.build("").ok();
    assert_eq!(s.read("staging/share/a"), "first");
}

/// Commits all of `folder`, with `adds` as further `git submodule add` arguments.
fn repository(s: &Sandbox, folder: &str, adds: &[&str]) {
    let git = GIT.replace("repo", folder) + " -c protocol.file.allow=always";
    let adds: String =
        adds.iter().map(|words| format!("{git} submodule -q add {words}; ")).collect();
    s.sh(&format!("git init -qb main {folder}; {adds}{git} add .; {git} commit -qm more"));
}

#[test]
fn submodules_are_fetched_at_their_commits_where_the_stack_reads_them() {
    let s = monorepo("main");
    s.write("inner/f", "deep").write("third/f", "pinned").write("unread/f", "");
    repository(&s, "inner", &[]);
    repository(&s, "unread", &[]);
    repository(&s, "third", &["../inner 'in ner'"]);
    s.append("repo/a/CMakeLists.txt", "\ninstall(DIRECTORY third DESTINATION share)");
    repository(&s, "repo", &["../third a/third", "../unread c"]);
    s.write("third/f", "later").sh("rm -r unread");
    repository(&s, "third", &[]);
    s.build("").ok();
    assert_eq!(
        s.read("staging/share/third/f") + &s.read("staging/share/third/in ner/f"),
        "pinneddeep"
    );
    s.sh("rm -r third inner store/v1/installed");
    s.build("--offline").ok().statuses("a=built b=built");
    s.write("stack/b.toml", "[source]\nfrom = 'mono'\nsubdir = 'b'");
    s.build("").exits(2).stdout_has("the submodule c").stdout_has("`uses`");
}

#[test]
fn an_lfs_pointer_that_the_build_would_read_is_refused_by_name() {
    let s = monorepo("main");
    let pointer =
        format!("version https://git-lfs.github.com/spec/v1\noid sha256:{:064}\nsize 7\n", 0);
    s.write("repo/a/kernels.db", &pointer).write("repo/unread.db", &pointer);
    s.write("repo/.gitattributes", "*.db filter=lfs");
    repository(&s, "repo", &[]);
    s.write("home/.gitconfig", "[filter \"lfs\"]\nprocess = false\nrequired = true");
    s.build("")
        .exits(2)
        .stdout_has("Git LFS files, and mono has a/kernels.db")
        .never_says("unread.db");
    s.append("stack/a.toml", "\nexclude = ['a/*.db']").build("").ok();
}

#[test]
fn a_pull_request_and_a_sha256_repository_are_fetched() {
    let s = monorepo("pull/7/head");
    s.sh(&format!("rm -rf repo/.git; git init -qb main --object-format=sha256 repo; {GIT} add .; {GIT} commit -qm first"));
    let first = head(&s);
    commit_second(&s);
    s.sh(&format!("{GIT} update-ref refs/pull/7/head HEAD; {GIT} reset -q --hard HEAD~"));
    s.build("--only a").ok();
    assert_eq!(s.read("staging/share/a"), "second");
    follow(&s, &first[..8]);
    s.build("--only a").ok();
    assert_eq!(s.read("staging/share/a"), "first");
}

#[test]
fn a_prompt_of_ssh_fails_and_does_not_stall() {
    let s = monorepo("main");
    s.write("stack/stack.toml", "[sources.mono]\ngit = 'ssh://example.invalid/a'\nrev = 'main'");
    s.write(
        "ssh",
        "read answer < /dev/tty || { echo 'cannot ask for the passphrase' >&2; exit 255; }",
    );
    let on_terminal =
        "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let build = s
        .cmd("python3")
        .arg("-c")
        .arg(on_terminal)
        .words("timeout --foreground 100 stage build stack");
    let ssh = format!("sh {}", s.path("ssh").display());
    build.env("GIT_SSH_COMMAND", ssh).exits(2).stdout_has("cannot ask for the passphrase");
}

#[test]
fn git_describe_in_a_submodule_gives_the_submodules_tag() {
    let s = Sandbox::new();
    s.write("sub/file", "");
    repository(&s, "sub", &[]);
    s.project("a", "", "execute_process(COMMAND git -C ${CMAKE_SOURCE_DIR}/sub describe --tags OUTPUT_FILE ${CMAKE_BINARY_DIR}/tag)
        install(FILES ${CMAKE_BINARY_DIR}/tag DESTINATION share)");
    repository(&s, "src/a", &["../../sub sub"]);
    s.sh("git -C sub tag inner; git -C src/a tag outer");
    s.write("stack/a.toml", "source = { git = '../src/a', rev = 'outer' }").build("").ok();
    assert_eq!(s.read("staging/share/tag"), "inner\n");
}

#[test]
fn a_placeholder_that_names_the_source_follows_it_to_a_checkout() {
    let s = monorepo("main");
    s.write(
        "stack/a.toml",
        "source = { from = 'mono', subdir = 'a' }\ncmake.defines.AT = '@SOURCE:mono@/b'",
    );
    s.stage("plan stack --source a=repo").ok().stdout_has("source/a/b");
    s.sh("stage init mine --from stack --checkout a; stage plan mine").stdout_has("source/a/b");
}

#[test]
fn a_tracked_file_in_a_build_folder_is_source() {
    let s = Sandbox::new();
    s.project("a", "", "install(DIRECTORY build DESTINATION share)")
        .write("src/a/build/own.cmake", "");
    repository(&s, "src/a", &[]);
    s.sh("cd src/a; cmake -G Ninja -B build; cd ../..; stage build stack");
    assert_eq!(s.sh("ls staging/share/build").stdout, "own.cmake\n");
}
