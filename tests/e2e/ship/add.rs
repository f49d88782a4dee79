//! `--add` and `--drop`.

mod real_hip;

use serde_json::Value;

use super::fixtures::*;
use crate::support::*;

const ASKS_CORE: &str = "staging/lib/libcore.so.1";

/// Packs, unpacks as `out`, and has the result verified from its own manifest.
#[track_caller]
fn ship(s: &Sandbox, command: Cmd) -> Ran {
    let ran = command.words("-o out.tar").ok();
    s.sh("rm -rf out; mkdir out; tar -C out -xf out.tar; rm out.tar");
    s.verify("out").finds(&[]);
    assert_tidy(s);
    ran
}

#[track_caller]
fn refused(s: &Sandbox, flags: &str, code: i32) -> Ran {
    s.stage("image -o none").words(flags).exits(code);
    let ran = s.stage("pack -o none.tar").words(flags).exits(code);
    s.sh("test ! -e none && test ! -e none.tar");
    assert_tidy(s);
    ran
}

fn in_sbom(s: &Sandbox, name: &str) -> Value {
    let sbom: Value = serde_json::from_str(&s.read("out/share/stage/sbom.cdx.json")).unwrap();
    let mut all = sbom["components"].as_array().unwrap().iter();
    all.find(|component| component["name"] == name).cloned().unwrap_or_default()
}

/// Zips the folder `wheel` as `my_tool-1.2-py3-none-PLATFORM.whl`, and returns that name.
fn wheel(s: &Sandbox, platform: &str) -> String {
    let (info, name) =
        ("wheel/my_tool-1.2.dist-info", format!("my_tool-1.2-py3-none-{platform}.whl"));
    s.write(format!("{info}/WHEEL"), format!("Wheel-Version: 1.0\r\nTag: py3-none-{platform}\r\n"))
        .write(
            format!("{info}/METADATA"),
            "Name: My_Tool\nVersion: 1.2\nLicense: MIT\n\nVersion: 9",
        )
        .write(format!("{info}/entry_points.txt"), "[console_scripts]\nmy-tool = my_tool:main\n")
        .sh(&format!("cd wheel; python3 -m zipfile -c ../{name} *"));
    name
}

#[test]
fn what_is_added_loads_from_the_tree_and_nothing_of_the_users_is_touched() {
    let s = staged_tree();
    let rpath = format!("-Wl,-rpath,{0}/staging/lib:{0}/work", s.root.display());
    s.library("work/libown.so.2.1", "int own;", &format!("-Wl,-soname,libown.so.2 {ASKS_CORE}"))
        .program("work/tool", ASKS, &format!("work/libown.so.2.1 {ASKS_CORE} {rpath}"))
        .write("work/table.txt", "1")
        .sh("ln work/tool work/twin; chmod -x work/tool");
    let state = || s.snapshot("work") + &s.sh("find staging work -printf '%p %n %C@\n'").stdout;
    let before = state();

    let flags = "--add work/tool --add work/libown.so.2.1 --add work/table.txt \
                 --add work/table.txt:share/core --add work/table.txt:etc/tool/ --drop share/core/*";
    ship(&s, s.stage("pack --only-app bin/tool").words(flags))
        .stdout_has("added work/tool at bin/tool\n");
    assert_eq!(state(), before);
    let listed = s.sh("mv staging work tmp; out/bin/tool; cd out; find * ! -type d | sort | xargs");
    assert_eq!(
        listed.stdout,
        "bin/tool etc/tool/table.txt lib/libcore.so.1 lib/libown.so.2 lib/libown.so.2.1 \
         share/core/table.txt share/stage/manifest.json share/stage/sbom.cdx.json share/table.txt\n"
    );
    assert_eq!(s.read("out/share/core/table.txt"), "1");
    let hash = &in_sbom(&s, "tool")["components"][0]["hashes"][0]["content"];
    assert_eq!(hash, &s.sh("sha256sum tmp/work/tool").stdout[..64]);
    assert_eq!(in_sbom(&s, "app"), Value::Null);
}

#[test]
fn a_folder_as_meson_installs_it_is_laid_over_the_top() {
    let s = staged_tree();
    let library = "inst/lib/x86_64-linux-gnu/libown.so.1";
    s.library(library, "int own;", "")
        .link("inst/lib/x86_64-linux-gnu/libown.so", s.path(library))
        .program("inst/bin/tool", ASKS, &format!("{library} {ASKS_CORE}"))
        .write("inst/lib/libown.a", "!<arch>\n")
        .write("inst/share/core/table.txt", "1 2 3\n");
    ship(&s, s.stage("pack --add inst --drop **/*.a"));
    s.sh("rm -r inst; out/bin/tool; out/bin/app; test -f out/lib/libown.so");
    assert_eq!(s.sh("find out -name '*.a'").stdout, "");
}

#[test]
fn a_folder_follows_the_trees_links() {
    let s = plain_tree();
    s.link("plain/lib64", "lib").write("inst/lib64/data", "").link("inst/include", "share");
    s.write("inst/share/x", "");
    ship(&s, s.stage("pack plain --add inst --only-app bin/app"));
    s.sh("test -L out/lib64 && test -f out/lib/data && test -f out/include/x");
    s.write("inst/lib/data", "other");
    refused(&s, "plain --add inst", 2).stderr_has("two of its entries go to lib/data");
}

#[test]
fn a_change_to_the_program_makes_one_new_layer() {
    let s = staged_tree();
    s.sh("cp -a staging bare; rm -r bare/share/stage; echo 1 > notes; truncate -s 33M weights");
    for tree in ["staging", "bare"] {
        let layers = |version: u8| {
            s.program("tool", &format!("int version = {version}; {ASKS}"), ASKS_CORE);
            let image = s.stage("image -o img --format json --add tool --add weights --add notes");
            image.arg(tree).ok().json()["layers"].as_array().unwrap().clone()
        };
        let (old, new) = (layers(1), layers(2));
        let names = new.iter().filter(|layer| !old.contains(layer)).map(|layer| &layer["name"]);
        assert_eq!(Vec::from_iter(names), ["tool, notes, manifest and SBOM"], "{tree}");
        assert_eq!(new[new.len() - 2]["name"], "weights");
        assert_eq!(layers(2), new);
    }
}

#[test]
fn names_may_have_spaces_and_colons() {
    let s = staged_tree();
    s.program("my build/a:b c", ASKS, ASKS_CORE).write("my build/a", "");
    let adds = ["my build/a:b c", "my build/a:b c:libexec/x: y/z", "my build/a:./b c"];
    ship(&s, adds.iter().fold(s.stage("pack"), |command, add| command.arg("--add").arg(add)));
    s.sh("'out/bin/a:b c'; 'out/libexec/x: y/z'; test -f 'out/b c'");
}

#[test]
fn what_cannot_be_added_is_refused_and_leaves_nothing() {
    let s = staged_tree();
    s.program("a/app", ASKS, ASKS_CORE).write("b/app", "#!/bin/sh\n").write("junk.whl", "PK");
    s.sh("mkdir empty odd mixed; mkfifo odd/pipe; cp a/app arm");
    s.patch("arm", |bytes| bytes[18] = 183).sh("mkdir mixed/bin; cp arm a/app mixed/bin");
    let (for_arm, for_musl) = (wheel(&s, "linux_aarch64"), wheel(&s, "musllinux_1_2_x86_64"));
    for (flags, message) in [
        ("--add nothing:bin/x", "--add nothing:bin/x: no such file or folder"),
        ("--add a/app:../x", "the destination is outside the tree"),
        ("--add a/app:/usr/bin/", "the destination is outside the tree"),
        ("--add a/app", "the tree has another bin/app\n  help: give it another place"),
        ("--add a/app:bin/app/x", "the tree has another bin/app"),
        ("--add a/app:bin/x --add b/app:bin/x", "b/app: bin/x also comes from --add a/app"),
        ("--add a/app:share/stage/manifest.json", "stage writes share/stage/manifest.json itself"),
        (
            "--add arm",
            "it is for the processor aarch64 (e_machine 183), and the tree is for x86_64",
        ),
        ("--add mixed", "bin/arm is for the processor aarch64"),
        (&format!("--add {for_arm}"), "it is a wheel for linux_aarch64"),
        (&format!("--add {for_musl}"), "it is a wheel for musllinux_1_2_x86_64"),
        ("--add junk.whl", "not a wheel"),
        ("--add empty", "the folder holds no files"),
        ("--add odd", "pipe: not a regular file"),
        ("--add .", "the output, or the temporary folder, is inside it"),
        ("--drop lib/*.x", "--drop lib/*.x matches nothing"),
    ] {
        refused(&s, flags, 2).stderr_has(message);
    }
    ship(&s, s.stage("pack --add b/app --add b/app --drop bin/app"));
    assert_eq!(s.read("out/bin/app"), "#!/bin/sh\n");
}

#[test]
fn what_is_left_after_a_drop_is_verified_and_described() {
    let s = staged_tree();
    refused(&s, "--drop lib/libcore.so.1", 1).stdout_has("without what `--drop` leaves out");
    ship(&s, s.stage("pack --drop bin --drop share"));
    s.sh("test ! -e out/bin && test ! -e out/share/core");
    assert!(in_sbom(&s, "app").is_null() && in_sbom(&s, "core").is_object());

    // A file is replaced, and the links to it stay.
    s.library("libcore.so.1", "int answer(void) { return 7; }", "");
    ship(&s, s.stage("pack --drop lib/libcore.so.1 --add libcore.so.1"));
    s.sh("test -L out/lib/libcore.so; out/bin/app").stdout_has("the answer is 7");

    // Neither flag hides that the tree differs from its manifest.
    s.write("notes", "").sh("rm staging/include/core.h; echo >> staging/share/core/table.txt");
    let ran = refused(&s, "--add notes --drop bin", 1);
    ran.stdout_has("core.h has gone missing").stdout_has("table.txt has changed");
    ship(&s, s.stage("pack --drop include --drop share/core"));
}

#[test]
fn the_help_for_a_library_that_the_image_lacks_gives_the_flag_that_brings_it() {
    let s = plain_tree();
    glibc_folder(&s);
    // One is the tree's own need, with no RUNPATH to find it by. The other is found by the program's.
    let rpath = format!("-Wl,-rpath,{}", s.path("own").display());
    s.library("plain/lib/libplaces.so.1", "", "-l:libnuma.so.1")
        .library("own/libown.so.1", ANSWER, "")
        .program("tool", ASKS, &format!("own/libown.so.1 plain/lib/libplaces.so.1 {rpath}"));
    let image = || s.stage("image plain --base glibc -o img --add tool --format json");
    let failed = image().exits(1).json();
    let flags = failed["findings"].as_array().unwrap().iter().map(|finding| {
        let help = finding["help"].as_str().unwrap().strip_prefix("bring it with ");
        help.unwrap_or_else(|| panic!("{finding}")).split(',').next().unwrap()
    });
    let flags = Vec::from_iter(flags);
    assert_eq!(flags.len(), 2, "{failed}");
    image().words(&flags.join(" ")).ok().finds(&[]);
    podman_run(&s, "oci:img tool").ok();
    s.stage("verify plain").exits(1).never_says("--add");
}

#[test]
fn a_wheel_is_installed_with_its_scripts_and_data() {
    let s = staged_tree();
    glibc_folder(&s);
    s.write("wheel/my_tool/__init__.py", "def main():\n    print('from the wheel')\n")
        .write("wheel/my_tool/include/kernel.h", "")
        .write("wheel/my_tool-1.2.data/scripts/old", "#!python\nimport my_tool\nmy_tool.main()\n")
        .write("wheel/my_tool-1.2.data/data/share/my_tool/table", "")
        .library("wheel/my_tool/x.cpython-399-x86_64-linux-gnu.so", "", ASKS_CORE);
    let name = wheel(&s, "linux_x86_64");
    ship(&s, s.stage("pack --only runtime --add").arg(&name));
    s.sh(
        "test -f out/share/my_tool/table; test -f out/lib/python3/site-packages/my_tool/include/*",
    );
    let ran = s.sh("stage run out -- my-tool; stage run out -- old");
    assert_eq!(ran.stdout, "from the wheel\n".repeat(2));
    let listed = in_sbom(&s, "My_Tool");
    assert_eq!(listed["components"][0]["purl"], "pkg:pypi/my-tool@1.2");
    assert_eq!(listed["licenses"][0]["expression"], "MIT");
    // Python has left the module's byte code there. That of no module is still reported.
    s.write("out/bin/__pycache__/x.cpython-311.pyc", "");
    s.verify("out").finds(&["error manifest bin/__pycache__/x.cpython-311.pyc"]);

    let image = s.stage("image --base glibc -o img --add").arg(&name);
    image.ok().stdout_has("the added Python modules need python3.99, which is not in the image");
}

#[test]
fn no_output_replaces_an_input() {
    let s = plain_tree();
    s.sh("stage pack plain -o a.tar; stage image plain -o img; mkdir d; cp a.tar d; cp a.tar b.debug.tar; ln -s a.tar l.tar");
    let state = || s.sh("cksum *.tar d/* img/index.json; ls -i *.tar").stdout;
    let before = state();
    for words in [
        "pack plain --add a.tar -o a.tar",
        "pack a.tar -o l.tar",
        "pack plain --add b.debug.tar --strip all -o b.tar",
        "image plain --add d -o c.tar --strip all --debug-output d/a.tar",
        "image plain --base a.tar -o a.tar",
        "image plain --base img -o img",
        "image img -o img",
    ] {
        s.stage(words).exits(2).stderr_has("the output would overwrite the input");
    }
    assert_eq!(state(), before);
    s.stage("image img -o img --tag other").ok();
}

#[test]
fn what_would_not_start_is_told_with_help_that_works() {
    let s = plain_tree();
    glibc_folder(&s);
    s.write("crlf", "#!/usr/bin/env sh\r\n").write("tool.py", "#!/usr/bin/python3\n");
    refused(&s, "plain --add crlf", 1).stdout_has("its #! line ends in CRLF");
    refused(&s, "plain --add tool.py:share/stage/manifest.json", 2).stderr_has("another place");
    let image = s.stage("image plain --base glibc -o img --add tool.py").ok();
    image.stdout_has("bin/tool.py needs /usr/bin/python3, which is not in the image");

    s.sh(
        r#"echo 'int main(){}' > m.c; cc -shared m.c -o libx.so; cp /lib64/ld-linux-x86-64.so.2 ld
        cc m.c -Wl,--no-as-needed "$PWD/libx.so" -o by-path
        cc m.c "-Wl,--dynamic-linker=$PWD/ld" -o own-loader"#,
    );
    for flags in ["plain --add by-path", "plain --add by-path --add libx.so"] {
        refused(&s, flags, 1).stdout_has("give the library a SONAME");
    }
    refused(&s, "plain --add own-loader", 1)
        .stdout_has("bin/own-loader starts through an ld.so that other machines lack");
}

#[test]
fn a_script_still_finds_what_was_in_lib64() {
    for folder in ["lib64", "lib/x86_64-linux-gnu"] {
        let s = staged_tree();
        s.library(&format!("inst/{folder}/libown.so"), "", ASKS_CORE);
        s.write(format!("inst/{folder}/data"), "");
        s.write("inst/bin/tool", format!("#!/bin/sh\ncat \"${{0%/*}}/../{folder}/data\"\n"));
        ship(&s, s.stage("pack --add inst"));
        s.sh("sh out/bin/tool; test -f out/lib/libown.so");
    }
}

#[test]
fn a_wheels_path_file_is_read_and_a_second_version_is_refused() {
    let s = plain_tree();
    s.write("wheel/my.pth", "inner\n").write("wheel/inner/my_tool.py", "");
    let name = wheel(&s, "any");
    ship(&s, s.stage("pack plain --add").arg(&name));
    s.write("theirs/sitecustomize.py", "print('theirs')");
    s.sh("PYTHONPATH=out/lib/python3/site-packages:theirs python3 -c 'import my_tool'")
        .stdout_has("theirs");

    s.sh("cd wheel; mv *.dist-info My.Tool-2.dist-info; python3 -m zipfile -c ../new.whl *");
    for flags in [&format!("plain --add {name} --add new.whl"), "out --add new.whl"] {
        refused(&s, flags, 2).stderr_has("two versions of my_tool would be mixed");
    }
}

#[test]
fn a_programs_own_library_is_not_swapped_for_the_trees_unless_it_is_of_a_rocm() {
    let s = plain_tree();
    s.library("work/libcore.so.1", "int answer(void) { return 7; }", "");
    s.program("work/tool", ASKS, &format!("work/libcore.so.1 {BESIDE}"));
    refused(&s, "plain --add work/tool", 2).stderr_has("the tree has another lib/libcore.so.1");
    let both = "--drop lib/libcore.so.1 --add work/libcore.so.1:lib/libcore.so.1";
    ship(&s, s.stage("pack plain --add work/tool").words(both));
    s.script("out/bin/tool").exits(1);
    s.library("work/libamdhip64.so.6", "", "");
    ship(&s, s.stage("pack plain --add work/tool"));
    s.sh("out/bin/tool");
}

#[test]
fn a_dropped_library_is_missed_by_its_opener_and_the_trees_is_not_offered_back() {
    let s = plain_tree();
    let opener = format!("{} int main() {{}}", opens("libplug.so"));
    s.library("inst/lib/own/libplug.so", "", "");
    s.program("inst/bin/tool", &opener, "-Wl,-rpath,$ORIGIN/../lib/own");
    let packed = s.stage("pack plain -o a.tar --add inst --drop lib/own").ok();
    packed.stdout_has("libplug.so is missing").stdout_has("`--drop` leaves it out");

    s.library("new/lib/libcore.so.1", ANSWER, "");
    let ran = refused(&s, "plain --add new --drop lib/libcore.so.1", 1);
    ran.stdout_has("new/lib/libcore.so.1").never_says("plain/lib/libcore");
}

#[test]
fn an_added_program_can_open_a_library_of_the_tree_and_a_launcher_brings_its_program() {
    let s = plain_tree();
    s.program(
        "tool",
        &format!("{} int main() {{ load(); return !held; }}", opens("libcore.so.1")),
        "",
    );
    ship(&s, s.stage("pack plain --add tool"));
    s.sh("out/bin/tool");

    s.write("start", "#!/bin/sh\nexec \"$(dirname \"$0\")/app\"\n");
    ship(&s, s.stage("pack plain --add start --only-app bin/start"));
    s.sh("out/bin/start").stdout_has("the answer is 42");
}

#[test]
fn a_runpath_follows_what_is_added_and_no_namesake_stands_in() {
    let s = plain_tree();
    let rpath = format!("-Wl,-rpath,{}", s.path("b").display());
    s.library("a/libu.so", "int answer(void) { return 7; }", "").library("b/libu.so", ANSWER, "");
    s.program("b/tool", ASKS, &format!("b/libu.so {rpath}"));
    for flags in ["--add b/tool", "--add b:opt/b --drop opt/b/libu.so"] {
        let packed = s.stage("pack plain -o none.tar --add a:opt/a").words(flags);
        packed.exits(2).stderr_has("would get another library, opt/a/libu.so");
    }
    s.stage("pack plain -o a.tar --add b:opt/b --add b/tool --add a:opt/a").ok();
    s.sh("rm -r b; mkdir out; tar -C out -xf a.tar; out/bin/tool; out/opt/b/tool");
}

#[test]
fn a_library_may_be_added_with_its_links() {
    let s = plain_tree();
    s.library("libv.so.1.2", "", "-Wl,-soname,libv.so.1");
    s.link("libv.so.1", "libv.so.1.2").link("libv.so", "libv.so.1");
    ship(&s, s.stage("pack plain --add libv.so --add libv.so.1 --add libv.so.1.2"));
    s.sh("cd out/lib; test -L libv.so; test libv.so -ef libv.so.1.2");
}

#[test]
fn what_python_would_miss_is_told() {
    let s = plain_tree();
    let site = "lib/python3.9/site-packages";
    s.library("py/lib/libown.so.1", "", "")
        .write(format!("py/{site}/m/__init__.py"), "from . import a\nCDLL('libown.so.1')\n")
        .write(format!("py/{site}/m/a.py"), "");
    let pack = || s.stage("pack plain -o a.tar --add py");
    let packed = pack().words("--drop **/a.py --drop lib/libown*").ok();
    let packed =
        packed.stdout_has("/m/a, which a script").stdout_has("libown.so.1, which a script");
    packed.stdout_has("modules that Python will not find");
    let moved = format!("--add py/{site}:lib/python3/site-packages --drop {site}");
    pack().words(&moved).ok().never_says("warning");
}
