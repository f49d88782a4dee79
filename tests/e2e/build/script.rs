//! A recipe's `script`.

use crate::support::*;

/// `recipe` goes before its `[source]`, which is `src/NAME`.
fn scripted<'a>(s: &'a Sandbox, name: &str, recipe: &str, script: &str) -> &'a Sandbox {
    let text = format!("{recipe}\nscript = '''\n{script}'''\n[source]\npath = '../src/{name}'\n");
    s.write(format!("stack/{name}.toml"), text).write(format!("src/{name}/README"), "")
}

/// `base`, a library that Make builds, and `app`, which links it.
fn with_make() -> Sandbox {
    let s = Sandbox::new();
    scripted(&s, "base", "", "make -j $JOBS install");
    s.write("src/base/Makefile", include_str!("files/library.mk")).write("src/base/base.c", ANSWER);
    s.write("src/base/base.h", "int answer(void);").write("src/base/other.c", "int other;");
    let script = "make app LDLIBS=-lbase\ntest -d \"@NEEDS@/lib\"\ninstall -D app \"$DESTDIR$PREFIX/bin/app\"";
    scripted(&s, "app", "needs = ['base']", script);
    s.write("src/app/app.c", "#include <base.h>\nint main(void) { return answer(); }");
    s.write("stack/stack.toml", "debug-info = 'full'");
    s
}

fn quick(s: &Sandbox, words: &str) -> Cmd {
    s.build(words).env("STAGE_CCACHE_SIZE", "0")
}

#[test]
fn make_builds_against_a_need_through_ccache_into_a_tree_that_can_move() {
    let s = with_make();
    let sources = s.snapshot("src");
    s.build("--deny-warnings").ok().statuses("base=built app=built").finds(&[]);
    assert_eq!(s.snapshot("src"), sources);
    s.script("cp -a staging moved; env -i moved/bin/app").exits(42);
    s.build("").ok().statuses("base=cached app=cached");

    s.sh("sed -i s/42/41/ src/base/base.c");
    s.build("").ok().statuses("base=built app=built");
    s.script("staging/bin/app").exits(41);
    let hits = "ccache -d store/v1/ccache/objects-* --print-stats | awk '/_cache_hit/ { n += $2 } END { print n }'";
    assert_eq!(s.sh(hits).stdout, "1\n");
    quick(&s, "--prefix plain --cache-dir").arg("another store").ok();
    s.sh("diff -r --no-dereference staging plain");
}

#[test]
fn hipcc_leaves_no_path_of_the_build_in_a_program_whose_kernel_launches() {
    built("debian-5.2");
    let s = Sandbox::new();
    let script = "hipcc -nogpuinc --offload-arch=gfx90a fill.hip -o $DESTDIR$PREFIX/fill";
    scripted(&s, "fill", "needs = ['hipcc']", script);
    s.write("src/fill/fill.hip", include_str!("../runner/c/fill.hip"));
    s.write("stack/stack.toml", "extends = 'debian-5.2'\ndebug-info = 'full'");
    quick(&s, "--deny-warnings --cache-dir").arg(shared_store()).ok();
    s.sh("grep -q /stage/fill/source staging/fill");
    s.stage("run staging --virtual-gpu gfx90a -- staging/fill").ok().stderr_has("fill<int>");
}

#[test]
fn a_compiler_that_looks_for_itself_on_path_works_and_another_assembler_is_not_cached_over() {
    let s = Sandbox::new();
    let script = "PATH=$PWD/tools:$PATH; cc -c a.c; cp a.o $DESTDIR$PREFIX/a";
    scripted(&s, "a", "", script).write("src/a/a.c", "int a;");
    s.build("").ok();
    s.write("src/a/tools/as", "#!/bin/sh\necho mine > a.o").sh("chmod +x src/a/tools/as");
    s.build("").ok();
    assert_eq!(s.read("staging/a"), "mine\n");
    s.link("links/cc", "/usr/bin/ccache").sh("PATH=$PWD/links:$PATH stage build stack --clean");
}

#[test]
fn it_starts_afresh_and_counts_only_while_its_text_patches_and_reads_are_the_same() {
    let s = Sandbox::new();
    let script = format!("cat in {} >> out; cp out $DESTDIR$PREFIX", s.path("host").display());
    scripted(&s, "a", "", &script).write("src/a/in", "one\n").write("host", "x");
    let builds = |words: &str, status: &str, out: &str| {
        quick(&s, words).ok().statuses(&format!("a={status}"));
        assert_eq!(s.read("staging/out"), out);
    };
    builds("", "built", "one\nx");
    s.write("stack/stack.toml", "cmake.defines.UNREAD = true");
    builds("", "cached", "one\nx");
    s.write("host", "y");
    builds("", "built", "one\ny");
    s.write("stack/a.patch", "--- a/in\n+++ b/in\n@@ -1 +1 @@\n-one\n+two\n");
    scripted(&s, "a", "patches = ['a.patch']", &script);
    builds("", "built", "two\ny");
    scripted(&s, "a", "cmake.env.WORD = 'z'", &format!("printf $WORD > out; {script}"));
    builds("", "built", "zone\ny");
    scripted(&s, "a", "cmake.env.WORD = 'z'", &script).write("mine/in", "mine\n");
    builds("--source a=mine", "built", "mine\ny");
    builds("--incremental", "built", "mine\nyone\ny");
}

#[test]
fn reading_the_hosts_rocm_fails() {
    let s = Sandbox::new();
    s.write("opt/rocm/include/x.h", "");
    scripted(&s, "a", "", "cp /opt/rocm/include/x.h $DESTDIR$PREFIX");
    let build =
        s.stage_with_mounts(&[("opt", "/opt")], "build stack").env("STAGE_CCACHE_SIZE", "0");
    build.exits(1).stderr_has("it read the host's ROCm").stderr_has("x.h, read by cp");
}

#[test]
fn a_script_that_fails_or_installs_elsewhere_is_told_so() {
    let s = Sandbox::new();
    let host = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let on_host = |name: &str| format!("cp README {}/{name}", host.path().display());
    let mut cases = vec![
        ("echo boom; false; true".into(), "script failed\n  boom"),
        ("mkdir $DESTDIR$PREFIX/lib".into(), "the script installed nothing"),
        ("install -D README $DESTDIR/usr/bin/x".into(), "outside the prefix: /usr/bin/x"),
        ("install -D README $PREFIX/bin/x".into(), "put $DESTDIR in front of it"),
        ("rmdir $DESTDIR$PREFIX; ln -s $PWD $DESTDIR$PREFIX".into(), "made the prefix a link"),
        (on_host("x"), "on this machine itself"),
    ];
    if !host.path().canonicalize().unwrap().starts_with("/tmp") {
        cases.push((on_host("y") + "; cp README $DESTDIR$PREFIX", "on this machine itself"));
    }
    for (script, message) in cases {
        quick(scripted(&s, "a", "", &script), "").exits(1).stderr_has(message);
        s.sh("test ! -e staging -a -e staging.failures/a/script.log");
    }
    quick(scripted(&s, "a", "", "cat README; exit 7"), "").exits(1);
    s.script("sh staging.failures/a/repro.sh").exits(7);
}

#[test]
fn what_is_only_for_cmake_is_refused() {
    let s = Sandbox::new();
    for (recipe, script, words, message) in [
        ("", " \n", "", "not empty"),
        ("cmake.defines.A = 1", "true", "", "`defines` is for CMake"),
        ("", "true", "-D a:A=1", "reads no define"),
        ("", "true", "--check a", "a is built by a script"),
    ] {
        quick(scripted(&s, "a", recipe, script), words).exits(2).stderr_has(message);
    }
    quick(s.write("stack/a.toml", "script = 'true'"), "").exits(2).stderr_has("needs a `[source]`");

    s.project("a", "cmake.defines.A = 1", "message(FATAL_ERROR unused)");
    s.write("child/stack.toml", "extends = '../stack'");
    s.write("child/a.toml", "inherit = true\nscript = 'cp README $DESTDIR$PREFIX'");
    s.stage("build child").env("STAGE_CCACHE_SIZE", "0").ok();
}

#[test]
fn shell_and_plan_give_what_the_script_gets() {
    let s = with_make();
    let in_shell = "make app LDLIBS=-lbase; test -d $DESTDIR$PREFIX; rm app";
    s.stage("shell stack app -- sh -ec").arg(in_shell).env("STAGE_CCACHE_SIZE", "0").ok();
    let plan = s.stage("plan stack --format json").ok().json();
    s.sh(plan["components"][1]["script"].as_str().unwrap());
    s.sh("test -x store/v1/builds/app-*/destination/proc/stage/bin/app");
}

#[test]
fn the_script_of_plan_starts_in_an_empty_build_folder_unless_incremental() {
    let s = Sandbox::new();
    s.write("src/data/share/data", "").folder_component("data", "");
    s.project("a", "needs = ['data']", "install(FILES ${ROCM_PATH}/share/data DESTINATION lib)");
    s.stage("shell stack a -- touch litter").ok();
    for (words, code) in [("--incremental", 0), ("", 1)] {
        let plan = s.stage("plan stack --format json").words(words).ok().json();
        s.sh(plan["components"][1]["script"].as_str().unwrap());
        s.script("test -e store/v1/builds/a-*/build/litter").exits(code);
    }
}

#[test]
fn what_a_make_by_hand_has_left_is_never_shipped() {
    let rules = "app: app.c word.h\n\t$(CC) app.c -o app\nword.h: word\n\tcp word word.h\n";
    for setup in [
        "true",
        "git init -q; git add Makefile app.c word",
        "git init -q; git add Makefile app.c word app",
        "git init -q; printf 'app\nword.h\n' > .gitignore; touch -d tomorrow word.h",
    ] {
        let s = Sandbox::new();
        scripted(&s, "a", "", "make; cp app $DESTDIR$PREFIX").write("src/a/Makefile", rules);
        s.write("src/a/app.c", "int main(void) { return\n#include \"word.h\"\n; }");
        s.sh("cd src/a; echo 1 > word; make; touch -d yesterday word.h; echo 2 > word");
        s.sh(&format!("cd src/a; touch -d tomorrow app; {setup}"));
        quick(&s, "").ok();
        s.script("staging/app").exits(2);
        if setup == "true" {
            // The same bytes in another order are another build.
            s.sh("touch -d tomorrow src/a/word.h");
            quick(&s, "").ok().statuses("a=built");
        }
    }
}

#[test]
fn a_make_by_hand_between_incremental_builds_is_not_shipped() {
    let s = Sandbox::new();
    scripted(&s, "a", "", "make app CPPFLAGS=-DCODE=2; cp app $DESTDIR$PREFIX");
    s.write("src/a/app.c", "int main(void) { return CODE; }");
    quick(&s, "--incremental").ok();
    s.sh("cd src/a; make app CPPFLAGS=-DCODE=1");
    quick(&s, "--incremental").ok();
    s.script("staging/app").exits(2);
}

#[test]
fn a_host_file_that_is_opened_for_writing_too_counts_as_read() {
    let s = Sandbox::new();
    scripted(&s, "a", "", &format!("cat 0<>{} > $DESTDIR$PREFIX/out", s.path("db").display()));
    for (text, status) in [("1", "a=built"), ("1", "a=cached"), ("2", "a=built")] {
        quick(s.write("db", text), "").ok().statuses(status);
        assert_eq!(s.read("staging/out"), text);
    }
}

const COMMIT: &str = "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a";

#[test]
fn a_tracked_output_is_made_again_once_its_input_is_edited_or_patched() {
    let (s, script) = (Sandbox::new(), "make; cp out $DESTDIR$PREFIX");
    scripted(&s, "a", "", script).write("src/a/Makefile", "out: in\n\tcp in out\n");
    s.write("src/a/in", "1\n").write("src/a/out", "as committed\n");
    s.sh(&format!("cd src; {COMMIT}"));
    let gives = |text: &str| {
        quick(&s, "").ok();
        assert_eq!(s.read("staging/out"), text);
    };
    gives("as committed\n");
    s.write("src/a/in", "2\n");
    gives("2\n");
    s.write("src/a/in", "1\n").write("stack/a.patch", "--- a/in\n+++ b/in\n@@ -1 +1 @@\n-1\n+3\n");
    scripted(&s, "a", "patches = ['a.patch']", script);
    gives("3\n");
}

#[test]
fn an_archive_of_a_make_by_hand_lends_no_members() {
    let s = Sandbox::new();
    let script = "cc -c q.c; ar rc libq.a q.o; ar t libq.a > $DESTDIR$PREFIX/members";
    scripted(&s, "a", "", script).write("src/a/q.c", "int q;");
    s.sh("cd src/a; cc -c q.c -o old.o; ar rc libq.a old.o");
    quick(&s, "").exits(1).stderr_has("libq.a, which may keep old members");
    s.sh("cd src/a; git init -q; git add q.c");
    quick(&s, "").ok();
    assert_eq!(s.read("staging/members"), "q.o\n");
}

#[test]
fn an_input_that_is_left_out_stops_the_build_though_it_is_cached() {
    let s = Sandbox::new();
    scripted(&s, "a", "", "make; cp out $DESTDIR$PREFIX");
    s.write("src/a/Makefile", "-include config.mk other.d\nout:\n\techo $(V) > out\n");
    s.write("src/a/.gitignore", "config.mk\nout\n*.d\n");
    s.sh(&format!("cd src/a; {COMMIT}; make; touch other.d"));
    quick(&s, "").ok();
    s.write("src/a/config.mk", "V = 2\n");
    for words in ["", "--clean"] {
        quick(&s, words).exits(1).stderr_has("src/a/config.mk, which its copy lacks");
    }
    s.sh("git -C src/a add -f config.mk");
    quick(&s, "").ok();
    assert_eq!(s.read("staging/out"), "2\n");
    quick(scripted(&s, "a", "", "cat out"), "").exits(1).stderr_has("out, which its copy lacks");
}

#[test]
fn a_data_path_from_the_prefix_in_a_program_is_told() {
    let s = Sandbox::new();
    let script =
        r#"cc -DDATA="\"$PREFIX/data\"" a.c -o $DESTDIR$PREFIX/a; touch $DESTDIR$PREFIX/data"#;
    scripted(&s, "a", "", script).write("src/a/a.c", "char *data = DATA; int main(void) {}");
    quick(&s, "").ok().stderr_has("$PREFIX is compiled into a (/proc/stage/data)");
}
