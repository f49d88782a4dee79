//! Mixing two trees.

use serde_json::json;

use crate::support::*;

/// Each component has one file, `share/NAME/word`, that holds the tree's name.
fn with_words(components: &str) -> Sandbox {
    let s = Sandbox::new();
    for tree in ["good", "bad"] {
        for name in components.split(' ') {
            s.folder_component(name, "").write(format!("src/{name}/share/{name}/word"), tree);
        }
        s.build("--prefix").arg(tree).ok();
    }
    s
}

/// In `script`, `new NAME` says whether that component is the bad tree's.
fn bisect(s: &Sandbox, words: &str, script: &str) -> Cmd {
    let script = format!("new() {{ grep -q bad \"$ROCM_PATH/share/$1/word\"; }}; {script}");
    s.stage("bisect").words(words).words("-- sh -c").arg(script)
}

/// The causes, as "a+b c".
#[track_caller]
fn causes(command: Cmd) -> String {
    let json = command.ok().json();
    let names = |cause: &serde_json::Value| {
        let all = cause["components"].as_array().unwrap().iter();
        all.map(|name| name.as_str().unwrap()).collect::<Vec<_>>().join("+")
    };
    json["causes"].as_array().unwrap().iter().map(names).collect::<Vec<_>>().join(" ")
}

const JSON: &str = "good bad --format json";

#[test]
fn components_are_guilty_alone_or_together() {
    let s = with_words("a b c d e");
    for (fails_if, expected) in [
        ("new d", "d"),
        ("new a && new e", "a+e"),
        ("new b || new d", "b d"),
        ("new c || { new a && new d; }", "a+d c"),
        ("new a && { new b || new e; }", "a+b a+e"),
    ] {
        assert_eq!(causes(bisect(&s, JSON, &format!("echo noise; ! {{ {fails_if}; }}"))), expected);
    }
    let json = bisect(&s, JSON, "! new b && ! new d").ok().json();
    assert_eq!((&json["version"], &json["components"]), (&json!(1), &json!(["b", "d"])));
    let text = bisect(&s, "good bad", "! new b").ok().stderr_has("with the new b: fails").stdout;
    let expected =
        "the command passes with good and fails with bad\nguilty: b\n  files: share/b/word\n";
    assert_eq!(text, expected);
    // Each mix has a manifest that is true of it.
    let verifies = "! stage verify --select manifest $ROCM_PATH | grep -F '[manifest]' && ! new c";
    assert_eq!(causes(bisect(&s, JSON, verifies)), "c");
    s.sh("rm -r bad/share/stage");
    bisect(&s, "good bad", "! new e").ok().stdout_has("guilty: e\n").stderr_has("in 5 parts");
}

#[test]
fn ends_that_are_not_good_and_bad_are_refused() {
    let s = with_words("a");
    bisect(&s, "good bad", "echo boom; exit 3")
        .exits(2)
        .stderr_has("fails with the good tree, good: it exited with code 3\n  boom");
    bisect(&s, "good bad", "true").exits(2).stderr_has("passes with the bad tree, bad");
    bisect(&s, "good bad", "exit 125").exits(2).stderr_has("good cannot be tested");
    bisect(&s, "good good", "mkdir once").exits(2).stderr_has("have the same files");
    bisect(&s, "good absent bad", "true").exits(2).stderr_has("absent: No such file");
    bisect(&s, "good", "true").exits(2);
    bisect(&s, "good bad --source a=.", "true").exits(2).stderr_has("--stack");
    s.stage("bisect good bad -- ./absent").exits(2).stderr_has("./absent: No such file");
    let ran = bisect(&s, "good bad --stack stack --format json", "! new a").exits(2);
    let json = ran.stderr_has("does not build a from source").json();
    assert_eq!((&json["components"], &json["commit"]), (&json!(["a"]), &json!(null)));
}

#[test]
fn a_flaky_or_hanging_command_is_judged_right() {
    let s = with_words("a b c");
    let every_third = "new b || exit 0; echo >> runs; [ $(($(wc -l < runs) % 3)) != 0 ]";
    bisect(&s, JSON, every_third).exits(2).stderr_has("--repeat");
    assert_eq!(causes(bisect(&s, &format!("{JSON} --repeat 3"), every_third)), "b");
    let s = with_words("a");
    bisect(&s, "bad good --timeout 0.2", "sleep 600").exits(2).stderr_has("timed out");
}

#[test]
fn what_the_command_writes_reaches_neither_tree_nor_the_next_run() {
    let s = with_words("a b c");
    s.link("good/share/own", s.path("good/share/a")).link("bad/share/own", "../../bad/share/a");
    let before = [s.snapshot("good"), s.snapshot("bad")];
    let script = "new b; is_old=$?; cd $ROCM_PATH/share
        [ ! -e litter -a ! -e a/litter -a ! -x c/word ] && ! grep oops */word || touch $HOME/stale
        for file in */word; do printf oops 1<> $file; done
        touch litter own/litter; chmod +x c/word; rm -r b; ln -s a b; [ $is_old != 0 ]";
    assert_eq!(causes(bisect(&s, JSON, script)), "b");
    assert_eq!([s.snapshot("good"), s.snapshot("bad")], before);
    s.sh("test ! -e home/stale; test -z \"$(ls -A store/v1/scratch)\"");
}

/// `libuser` links `libbase`, whose SONAME has changed, and `libother` stands alone. With no manifest.
fn with_new_soname(guilty: &str) -> Sandbox {
    let s = Sandbox::new();
    for (tree, major) in [("good", 1), ("bad", 2)] {
        let code = |name: &str, rest: &str| {
            let value = i32::from(tree == "bad" && name == guilty);
            format!("char {name}_tree[] = \"{tree}\"; int {name}() {{ return {value} {rest}; }}")
        };
        let base = format!("{tree}/lib/libbase.so.{major}");
        s.library(&base, &code("base", ""), "");
        s.library(&format!("{tree}/lib/libuser.so.1"), &code("user", "+ base()"), &base);
        s.library(&format!("{tree}/lib/libother.so.1"), &code("other", ""), "");
    }
    let flags = "good/lib/libuser.so.1 good/lib/libother.so.1 -Wl,-rpath-link,good/lib";
    s.program("app", "int main() { return user() + other(); }", flags);
    s
}

#[test]
fn a_mix_that_does_not_load_is_not_guilty() {
    // The command hides what ld.so says.
    let s = with_new_soname("other");
    assert_eq!(causes(bisect(&s, JSON, "./app 2> /dev/null")), "libother.so.1");
    let s = with_new_soname("user");
    bisect(&s, "good bad", "./app 2> /dev/null")
        .ok()
        .stderr_has("skipped: it does not load")
        .stdout_has("guilty together: libbase.so.2, libuser.so.1")
        .stdout_has("could not be tried apart");
}

#[test]
fn a_library_that_the_guilty_one_needs_is_not_guilty_but_one_that_breaks_loading_is() {
    let s = Sandbox::new();
    s.library("good/lib/libbase.so.1", "int base() { return 0; }", "");
    s.library("bad/lib/libbase.so.1", "int base() { return 0; } int added() { return 0; }", "");
    for (tree, value) in [("good", "base()"), ("bad", "added() + 1")] {
        let code = format!("int user() {{ return {value}; }}");
        s.library(&format!("{tree}/lib/libuser.so.1"), &code, &format!("{tree}/lib/libbase.so.1"));
    }
    s.program(
        "app",
        "int main() { return user(); }",
        "good/lib/libuser.so.1 -Wl,-rpath-link,good/lib",
    );
    let json = bisect(&s, JSON, "./app").ok().json();
    assert_eq!(json["components"], json!(["libuser.so.1"]));
    assert_eq!(json["causes"][0]["needs"], json!(["libbase.so.1"]));

    s.library("bad/lib/libbase.so.1", "int renamed() { return 0; }", "");
    s.library("bad/lib/libuser.so.1", "int user() { return 2 * base(); }", "bad/lib/libbase.so.1");
    assert_eq!(causes(bisect(&s, JSON, "./app")), "libbase.so.1");
}

#[test]
fn a_program_outside_the_tree_that_does_not_fit_a_mix_shows_no_guilt() {
    let s = Sandbox::new();
    s.library("good/lib/liba.so", "int moved() { return 0; }", "").library(
        "good/lib/libb.so",
        "",
        "",
    );
    s.library("bad/lib/libb.so", "int moved() { return 0; }", "").library(
        "bad/lib/liba.so",
        "",
        "",
    );
    s.write("good/share/c/word", "good").write("bad/share/c/word", "bad");
    s.program("app", "int main() { return moved(); }", "-Lgood/lib -la -lb");
    assert_eq!(causes(bisect(&s, JSON, "./app && ! new c")), "share/c/word");
}

#[test]
fn a_folder_that_has_become_a_link_is_swapped_whole() {
    let s = Sandbox::new();
    s.write("good/share/x/word", "good").write("good/share/x/sub/more", "");
    s.write("bad/share/y/word", "bad").link("bad/share/x", "y").write("bad/bin/tool", "");
    assert_eq!(causes(bisect(&s, JSON, "! new x")), "share/x+share/y/word");
    assert_eq!(
        causes(bisect(&s, "bad good --format json", "! test -d $ROCM_PATH/share/x/sub")),
        "share/x"
    );
}

#[test]
fn a_link_is_not_blamed_alone_for_what_it_leads_to() {
    let s = Sandbox::new();
    s.library("good/lib/libb.so.1", "int b() { return 0; }", "");
    s.library("bad/lib64/libb.so.1", "int b() { return 1; }", "").link("bad/lib", "lib64");
    s.program("app", "int main() { return b(); }", "good/lib/libb.so.1");
    assert_eq!(causes(bisect(&s, JSON, "./app")), "libb.so.1+lib");
}

#[test]
fn a_file_that_leads_back_into_its_tree_is_not_blamed() {
    let s = Sandbox::new();
    s.link("alias", ".");
    for tree in ["good", "bad"] {
        let word = s.path(format!("alias/{tree}/share/a/word"));
        s.write(&word, tree).write(format!("{tree}/share/b/way"), word.to_str().unwrap());
    }
    let ran = bisect(&s, "good bad", "grep -q good $(cat $ROCM_PATH/share/b/way)").exits(2);
    ran.stderr_has("share/b/way, which holds the absolute path").never_says("guilty");
    assert_eq!(causes(bisect(&s, JSON, "! new a")), "share/a/word");
}

#[test]
fn a_series_of_archives_is_halved_and_one_that_cannot_be_tested_is_passed_over() {
    let s = Sandbox::new();
    for day in 1..=9 {
        s.write("t/share/a/word", day.to_string());
        s.write("t/share/b/word", if day < 7 { "good" } else { "bad" });
        s.sh(&format!("tar -czf {day}.tar.gz -C t ."));
    }
    let series: String = (1..=9).map(|day| format!("{day}.tar.gz ")).collect();
    let script = "! grep -q 5 $ROCM_PATH/share/a/word || exit 125; ! new b";
    let json = bisect(&s, &(series + "--format json"), script).ok().never_says("2.tar.gz").json();
    assert_eq!([&json["good"], &json["bad"]], ["6.tar.gz", "7.tar.gz"]);
    assert_eq!(json["components"], json!(["share/b/word"]));
}

#[test]
fn on_a_virtual_gpu_the_runtime_that_finds_no_device_is_named() {
    let s = Sandbox::new();
    let copy = r#"for tree in good bad; do cp -al "$0" $tree || { rm -rf $tree; cp -a "$0" $tree; }; done
        for file in $(realpath bad/lib/libhsa-runtime64.so.1 bad/amdgcn/bitcode/ocml.bc); do
            cp $file copy; mv copy $file
        done
        echo >> bad/amdgcn/bitcode/ocml.bc
        sed -i s,/dev/kfd,/dev/kfe,g $(realpath bad/lib/libhsa-runtime64.so.1)"#;
    s.script(copy).arg(built("rocm-6.3")).ok();
    let code = "int main() { int count; return hipGetDeviceCount(&count); }";
    s.program("app", code, "good/lib/libamdhip64.so.6 -Wl,--allow-shlib-undefined");
    let command = s.stage("bisect good bad --virtual-gpu gfx90a --format json -- ./app");
    assert_eq!(causes(command), "rocr-runtime");
}

#[test]
fn a_resume_with_an_edited_test_blames_what_that_test_finds() {
    let s = Sandbox::new();
    for day in 1..=9 {
        for (name, since) in [("a", 3), ("b", 7), ("c", 7)] {
            s.write(format!("{day}/share/{name}/word"), if day < since { "good" } else { "bad" });
        }
        s.write(format!("{day}/share/day/word"), day.to_string());
    }
    let script = "echo >> runs; [ $(wc -l < runs) != \"$STOP\" ] || kill -KILL $PPID; ! new $NAME";
    for (trees, stop, after) in
        [("1 2 3 4 5 6 7 8 9", "4", "a"), ("1 9", "6", "c"), ("1 9", "6", "a")]
    {
        let command = || bisect(s.write("runs", ""), &format!("{trees} --format json"), script);
        assert_eq!(command().env("STOP", stop).env("NAME", "b").run().code, None);
        assert_eq!(causes(command().env("NAME", after)), format!("share/{after}/word"));
    }
}
