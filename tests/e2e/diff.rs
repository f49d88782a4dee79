//! `stage diff`, with ld.so, `find` and the real hiprtc as referees.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::*;

fn diff(s: &Sandbox, trees: &str) -> Value {
    let ran = s.stage("diff --format json").words(trees).run();
    let json = ran.json();
    assert!(ran.code == Some((json["components"] != json!([])).into()), "{ran}");
    json
}

fn listed<'a>(diff: &'a Value, list: &str) -> Vec<&'a Value> {
    let components = diff["components"].as_array().unwrap();
    components.iter().flat_map(|component| component[list].as_array().unwrap()).collect()
}

#[test]
fn a_change_is_breaking_exactly_when_the_real_loader_refuses_it() {
    const BOTH: &str = "int answer(void) { return 42; } int other(void) { return 1; }";
    const OTHER: &str = "int other(void) { return 1; }";
    const V1: &str = "V1 { answer; other; };";
    // The old version script; then the new library's source, version script and flags.
    let cases = [
        ("", BOTH, "", "", None),
        ("", ANSWER, "", "", Some("risky")),
        ("", OTHER, "", "", Some("breaking")),
        ("", OTHER, "", "new/lib/libbelow.so -Wl,-rpath,$ORIGIN", None),
        ("", BOTH, V1, "", None),
        ("", BOTH, "{ global: other; local: *; };", "", Some("breaking")),
        (V1, BOTH, V1, "", None),
        (V1, BOTH, "V1 { other; }; V2 { answer; };", "", Some("breaking")),
        (V1, BOTH, "V2 { answer; other; };", "", Some("breaking")),
        (V1, BOTH, "V1 { answer; }; V2 { other; };", "", Some("risky")),
    ];
    for (index, (old_script, source, script, flags, expected)) in cases.into_iter().enumerate() {
        let (s, linker) = (Sandbox::new(), LINKERS[index % 2]);
        let library = |tree: &str, source, script: &str, flags: &str| {
            let versions = if script.is_empty() { "" } else { "-Wl,--version-script=map" };
            let path = format!("{tree}/lib/libx.so.1");
            s.write("map", script).library(&path, source, &format!("{linker} {versions} {flags}"));
        };
        library("old", BOTH, old_script, "");
        s.library("old/lib/libbelow.so", ANSWER, "");
        s.program("old/bin/app", ASKS, &format!("old/lib/libx.so.1 {FROM_BIN}"));
        s.sh("old/bin/app; cp -a old new");
        library("new", source, script, flags);

        let json = diff(&s, "old new");
        let lost = listed(&json, "changes").into_iter().find(|change| change["kind"] == "symbols");
        let impact = lost.map(|change| change["impact"].as_str().unwrap());
        assert_eq!(impact, expected, "case {index}: {json:#}");
        let runs = s.script("new/bin/app").run().code == Some(0);
        assert_eq!(runs, impact != Some("breaking"), "case {index}");
        if !runs {
            assert_eq!(lost.unwrap()["uses"][0]["by"], json!(["bin/app"]), "case {index}");
        }
    }
}

/// Each file, link and empty folder with its type, execute bit, target and hash.
fn leaves(s: &Sandbox, tree: &str) -> BTreeMap<String, String> {
    let script = r#"cd "$0"; find . -mindepth 1 \( ! -type d -o -empty \) -printf '%P\t%y %l ' \
        \( -type f -perm /111 -printf x -o -true \) \( -type f -exec md5sum {} \; -o -printf '\n' \)"#;
    let lines = s.script(script).arg(tree).ok().stdout;
    lines
        .lines()
        .map(|line| line.split_once('\t').unwrap())
        .map(|(a, b)| (a.into(), b.into()))
        .collect()
}

#[test]
fn the_files_listed_are_those_that_differ_after_random_edits() {
    let mut differences = 0;
    for seed in 0..12 {
        let (s, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(seed));
        let mut edits = |count| -> String {
            let mut edit = || {
                let name =
                    ["a", "a.b", "a-b", "b", "é c", "lib/a", "lib/b", "lib.x"][random.usize(..8)];
                let make = match random.u8(..6) {
                    0 => "true".into(),
                    1 => format!("ln -s {} \"$p\"", random.u8(..2)),
                    2 => "mkfifo \"$p\"".into(),
                    3 => "echo 0 > \"$p\"; chmod +x \"$p\"".into(),
                    _ => format!("echo {} > \"$p\"", random.u8(..2)),
                };
                format!("p='{name}'; rm -f \"$p\"; {make}\n")
            };
            (0..count).map(|_| edit()).collect()
        };
        s.sh(&format!("mkdir -p old/lib; touch old/lib/kept; cd old\n{}", edits(12)));
        s.sh(&format!("cp -a old new; cd new; mkdir empty{seed}\n{}", edits(4)));
        let (old, new) = (leaves(&s, "old"), leaves(&s, "new"));
        let expected: BTreeSet<&str> = old
            .keys()
            .chain(new.keys())
            .filter(|path| old.get(*path) != new.get(*path))
            .map(String::as_str)
            .collect();
        let json = diff(&s, "old new");
        let found = listed(&json, "files").into_iter().map(|file| file["path"].as_str().unwrap());
        assert_eq!(found.collect::<BTreeSet<_>>(), expected, "seed {seed}");
        differences += expected.len();
    }
    assert!(differences > 30, "only {differences} differences were made");
}

#[test]
fn one_byte_is_found_anywhere_in_a_large_file() {
    let (s, size) = (Sandbox::new(), (9 << 20) + 5);
    let bytes = vec![7; size];
    s.write("old/data", &bytes).write("new/data", &bytes).stage("diff old new").ok();
    for at in [0, 65_535, 65_536, (4 << 20) - 1, 4 << 20, size - 1] {
        s.write("new/data", &bytes).patch("new/data", |bytes| bytes[at] = 8);
        s.stage("diff old new").exits(1).stdout_has("changed   data");
    }
}

#[test]
fn a_function_that_the_real_comgr_loses_is_traced_to_those_that_look_it_up() {
    let s = Sandbox::new();
    s.script("ln -s \"$0\" old; cp -a --reflink=auto \"$0\" new").arg(built("rocm-6.3")).ok();
    assert_eq!(diff(&s, "old new")["unchanged"].as_array().unwrap().len(), 7);
    // The first match is in the table of dynamic names.
    s.patch("new/lib/libamd_comgr.so.2", |elf| {
        let at = memchr::memmem::find(elf, b"amd_comgr_do_action\0").unwrap();
        elf[at + 10] = b'n';
    });
    s.stage("smoke new").exits(1);

    let json = diff(&s, "old new");
    let [comgr] = &json["components"].as_array().unwrap()[..] else { panic!("{json:#}") };
    assert_eq!([&comgr["name"], &comgr["impact"]], ["comgr", "breaking"]);
    let [lost, edited] = &comgr["changes"].as_array().unwrap()[..] else { panic!("{json:#}") };
    assert!(lost["uses"][0]["name"].as_str().unwrap().starts_with("amd_comgr_do_action@"));
    let users = lost["uses"][0]["by"].as_array().unwrap().iter();
    let stems: Vec<_> =
        users.map(|user| user.as_str().unwrap().split(".so").next().unwrap()).collect();
    assert_eq!(stems, ["lib/libamdhip64", "lib/libhiprtc"]);
    assert!(
        edited["message"].as_str().unwrap().ends_with("edited in the new tree after its build")
    );
}

#[test]
fn a_tree_with_no_manifest_borrows_the_components_of_the_other() {
    let s = Sandbox::new();
    for (folder, file) in [("old", "libx.so.1.2"), ("x", "libx.so.1.3")] {
        s.library(&format!("{folder}/lib/{file}"), ANSWER, "-Wl,-soname,libx.so.1");
        s.link(&format!("{folder}/lib/libx.so.1"), file);
    }
    s.write("old/share/note", "1").write("data/share/note", "1");
    for name in ["x", "data"] {
        s.write(format!("stack/{name}.toml"), format!("packages = [{{ path = '../{name}' }}]"));
    }
    s.sh("stage build ./stack --prefix new; tar -czf old.tar.gz old");
    for trees in ["old.tar.gz new", "new old"] {
        let json = diff(&s, trees);
        let [x] = &json["components"].as_array().unwrap()[..] else { panic!("{json:#}") };
        assert_eq!([&x["name"], &json["unchanged"][0]], ["x", "data"]);
        assert_eq!(x["changes"], json!([]));
        assert!(json["not_checked"][0].as_str().unwrap().ends_with("has no manifest"));
    }
    assert_eq!(s.sh("ls -A tmp").stdout, "source.c\n");
}

#[test]
fn what_cannot_be_read_is_never_called_the_same() {
    let s = Sandbox::healthy();
    s.write("t/include/x.h", "").sh("cp -a t new");
    for path in ["include/x.h", "lib/libx.so.1.2", "lib"] {
        let script =
            format!("chmod 0 new/{path}; trap 'chmod 755 new/{path}' EXIT; stage diff t new");
        s.script_as_user(&script)
            .exits(2)
            .stderr_has(&format!("new/{path}: "))
            .stderr_has("ermission denied");
    }
    for (tree, filler) in [("t", 1), ("new", 2)] {
        s.patch(&format!("{tree}/bin/app"), |elf| {
            elf[18] = 183;
            elf.push(filler);
        });
    }
    s.stage("diff t new").exits(1).stdout_has("not checked: the symbols and needs of bin/app");
}

#[test]
fn a_hostile_name_stays_text() {
    let s = Sandbox::new();
    s.write("new/a\n::error::<b>|`x`", "")
        .link("new/link", "\x1b[2J\n# b")
        .sh(r"mkdir old; touch new/$'\xff'");
    for format in ["text", "markdown"] {
        let ran = s.stage("diff old new --format").arg(format).exits(1).stdout_has("3 files");
        ran.stdout_has("::error::").never_says("\n::").never_says("\x1b").never_says("\n# b");
    }
    s.stage("diff old new --format markdown").exits(1).stdout_has("&lt;b&gt;").never_says("<b>");
    assert_eq!(listed(&diff(&s, "old new"), "files")[0]["path"], "a\n::error::<b>|`x`");
}

#[test]
fn two_wheels_are_compared_across_auditwheels_renaming() {
    let s = Sandbox::new();
    for (version, hash, source) in [(1, "0123abcd", ANSWER), (2, "4567cdef", "")] {
        s.library(&format!("w{version}/x.libs/libx-{hash}.so.1"), source, "");
        s.write(format!("w{version}/x-{version}.dist-info/WHEEL"), "Tag: py3-none-linux_x86_64\n");
        s.sh(&format!(
            "cd w{version}; python3 -m zipfile -c ../x-{version}-py3-none-linux_x86_64.whl *"
        ));
    }
    let ran = s.stage("diff x-1-py3-none-linux_x86_64.whl x-2-py3-none-linux_x86_64.whl").exits(1);
    ran.stdout_has("x.libs/libx-4567cdef.so.1 lost 1 exported symbol")
        .stdout_has("not used in the tree: answer");
}

/// Each change as "impact kind path".
fn changes(s: &Sandbox, trees: &str) -> Vec<String> {
    let brief =
        |one: &Value| ["impact", "kind", "path"].map(|key| one[key].as_str().unwrap()).join(" ");
    listed(&diff(s, trees), "changes").into_iter().map(brief).collect()
}

#[test]
fn a_program_that_withdraws_what_its_plug_in_needs_is_breaking() {
    // Nothing in the program names the plug-in.
    const MAIN: &str = "void *dlopen(); int main(int c, char **v) { return !dlopen(v[1], 2); }";
    let s = Sandbox::new();
    s.library("old/lib/plugins/p.so", "int p() { return api(); }", "");
    s.program("old/bin/host", &format!("int api() {{}} int spare() {{}} {MAIN}"), "-rdynamic");
    for (source, expected) in [("int api() {}", &[][..]), ("", &["breaking symbols bin/host"])] {
        s.sh("rm -rf new; cp -a old new");
        s.program("new/bin/host", &format!("{source} {MAIN}"), "-rdynamic");
        s.script("new/bin/host new/lib/plugins/p.so").exits(expected.len() as i32);
        assert_eq!(changes(&s, "old new"), expected);
    }
    s.stage("diff old new").exits(1).stdout_has("api is used by lib/plugins/p.so");
}

#[test]
fn a_break_is_given_to_its_cause() {
    let s = Sandbox::healthy();
    s.library("later/libx.so.1", "int answer() {} int later() {}", "");
    for (script, expected) in [
        ("patchelf --remove-rpath bin/app", "breaking runpath bin/app"),
        ("patchelf --add-needed libnone.so.1 bin/app", "breaking needs bin/app"),
        ("patchelf --remove-needed libx.so.1 bin/app", "breaking needs bin/app"),
        ("mv lib lib64", "breaking moved lib64/libx.so.1.2"),
        ("rm lib/libx.so.1", "breaking removed lib/libx.so.1.2"),
        ("truncate -s 100 bin/app", "breaking removed bin/app"),
        (
            "echo 'int main() { later(); }' | cc -w -xc - -xnone ../later/* -o bin/app -Wl,--enable-new-dtags,-rpath,'$ORIGIN/../lib'",
            "breaking unresolved bin/app",
        ),
    ] {
        s.sh(&format!("rm -rf new; cp -a t new; cd new; {script}; ! bin/app"));
        let mut alarms = changes(&s, "t new");
        alarms.retain(|change| !change.starts_with("note"));
        assert_eq!(alarms, [expected], "{script}");
    }
}

#[test]
fn a_tree_that_is_found_through_the_environment_or_its_own_path_is_loaded_so() {
    for has_runpath in [false, true] {
        let s = Sandbox::new();
        let runpath = format!("-Wl,--enable-new-dtags,-rpath,{}", s.path("old/lib").display());
        s.library("old/lib/libx.so.1", ANSWER, "");
        s.program(
            "old/bin/app",
            ASKS,
            &format!("old/lib/libx.so.1 {}", if has_runpath { &runpath } else { "" }),
        );
        s.sh("cp -a old new; touch new/note");
        assert_eq!(changes(&s, "old new"), [""; 0]);
        s.library("new/lib/libx.so.1", "", "");
        assert_eq!(changes(&s, "old new"), ["breaking symbols lib/libx.so.1"]);
    }
}

#[test]
fn folders_beyond_the_limit_of_the_library_path_are_named() {
    let s = Sandbox::new();
    s.library("libx00.so", ANSWER, "").program("app", ASKS, "./libx00.so");
    s.sh("mkdir -p old/bin; for n in {10..26}; do
            mkdir old/d$n; sed s/libx00/libx$n/g libx00.so > old/d$n/libx$n.so
            sed s/libx00/libx$n/g app > old/bin/app$n
        done; cp -a old new; rm new/d{25,26}/*");
    let ran = s.stage("diff old new").exits(1).stdout_has("libx25.so is used by bin/app25");
    ran.stdout_has("not checked: who uses the libraries of d26\n");
}

#[test]
fn symbols_that_come_and_go_with_the_compilers_flags_raise_no_alarm() {
    let s = Sandbox::new();
    s.write(
        "x.cpp",
        "inline int twice(int x) { return 2 * x; } int api(int x) { return twice(x); } char CUID;",
    );
    s.sh("mkdir -p old/lib new/lib; c++ -shared -fPIC x.cpp -DCUID=__hip_cuid_1a -O0 -o old/lib/libx.so
        c++ -shared -fPIC x.cpp -DCUID=__hip_cuid_2b -O2 -o new/lib/libx.so");
    assert_eq!(changes(&s, "old new"), ["note symbols lib/libx.so"]);
    assert_eq!(changes(&s, "new old"), [""; 0]);
}

/// Makes `TREE/lib/libk.so` with a bundle for each list of GPUs.
fn fat_library(s: &Sandbox, tree: &str, bundles: &[&str]) {
    let mut source = String::from(".section .note.GNU-stack,\"\"\n.section .hip_fatbin,\"a\"\n");
    for (index, gpus) in bundles.iter().enumerate() {
        s.sh(&format!(
            "PATH=/usr/lib/llvm-15/bin:$PATH; targets=host-x86_64-unknown-linux; inputs=-input=/dev/null
            for gpu in {gpus}; do
                [ -e $gpu.co ] || echo 'kernel void k() {{}}' | clang -xcl - -target amdgcn-amd-amdhsa -mcpu=$gpu -nogpulib -o $gpu.co
                targets+=,hipv4-amdgcn-amd-amdhsa--$gpu; inputs+=\" -input=$gpu.co\"
            done
            clang-offload-bundler -type=o -targets=$targets $inputs -output=bundle{index}"
        ));
        source += &format!(".p2align 12\n.incbin \"bundle{index}\"\n");
    }
    s.write("fat.s", source).library(&format!("{tree}/lib/libk.so"), "", "fat.s");
}

#[test]
fn a_gpu_is_lost_exactly_when_verify_stops_passing_for_it() {
    let (s, both) = (Sandbox::new(), "gfx908 gfx90a");
    fat_library(&s, "old", &[both, both]);
    for (bundles, is_lost) in [(&[both][..], false), (&[both, "gfx90a"], true)] {
        fat_library(&s, "new", bundles);
        s.stage("verify new --gpu gfx908").exits(is_lost.into());
        let expected = Vec::from_iter(is_lost.then_some("breaking gpu-targets lib/libk.so"));
        assert_eq!(changes(&s, "old new"), expected);
    }
    s.stage("image new -o img").ok();
    s.stage("verify img --gpu gfx908").exits(1);

    // One loose file is left of two, and a folder of kernels loses the list of one GPU's.
    s.library("a/lib/librocblas.so.4", "", "");
    s.sh("mkdir -p a/lib/rocblas/library a/share; cp gfx90{8,a}.co a/share; cp gfx90a.co a/lib/rocblas/library
        echo 1 > a/lib/rocblas/library/TensileLibrary_lazy_gfx90a.dat; stage verify a --gpu gfx90a
        cp -a a b; rm b/share/gfx908.co b/lib/rocblas/library/*.dat; ! stage verify b --gpu gfx90a");
    let ran = s
        .stage("diff a b")
        .exits(1)
        .stdout_has("2 breaking")
        .stdout_has("lost its code for gfx908\n");
    ran.stdout_has("lib/rocblas/library can no longer be loaded on gfx90a");
}

#[test]
fn what_cannot_be_understood_is_listed() {
    let s = Sandbox::healthy();
    fat_library(&s, "t", &["gfx90a"]);
    s.sh("cp -a t new; head -c 100 t/bin/app > new/bin/added");
    // The size of the symbol table, and the number of the bundle's entries.
    s.patch("new/lib/libx.so.1.2", |elf| {
        let sections = u64::from_le_bytes(elf[40..48].try_into().unwrap()) as usize;
        let mut headers = (sections..elf.len()).step_by(64);
        let symbols = headers.find(|at| elf[at + 4] == 11).unwrap();
        elf[symbols + 32..symbols + 36].fill(0x7f);
    });
    s.patch("new/lib/libk.so", |elf| {
        let at = memchr::memmem::find(elf, b"__CLANG_OFFLOAD_BUNDLE__").unwrap();
        elf[at + 24..at + 28].fill(0x7f);
    });
    let ran =
        s.stage("diff t new").exits(1).stdout_has("breaking  lib/libk.so lost its code for gfx90a");
    ran.stdout_has("not checked: the GPU targets of lib/libk.so: ")
        .stdout_has("not checked: the symbols of lib/libx.so.1.2: ")
        .stdout_has("not checked: the symbols and needs of bin/added: ");
}

#[test]
fn each_kind_of_harm_has_its_label() {
    let s = Sandbox::new();
    let library = |path: &str, source: &str, flags: &str| {
        s.library(path, source, &format!("-Wl,-soname,libx.so.1 {flags}"));
    };
    let define = |names: &str| -> String {
        names.split(' ').map(|name| format!("void {name}() {{ puts(\"\"); }}")).collect()
    };
    let (all, map) = (define("help entry maybe last"), "-Wl,--version-script=map");
    s.write("map", "V1 { *; };");
    library("old/lib/libx.so.1", &all, map);
    library("unversioned", &all, "");
    library("closed", &all, &format!("{map} -Wl,-z,nodlopen"));
    library("hidden", &(define("help entry maybe other") + "asm(\".symver other,last@V1\");"), map);
    library("no-help", &define("entry maybe last"), map);
    library("no-entry", &define("help maybe last"), map);
    library("no-maybe", &define("help entry last"), map);
    let main = r#"void *dlopen(), *dlsym(); void maybe() __attribute__((weak));
        int main() { puts("--help"); puts("no entry"); if (maybe) maybe(); return !dlsym(dlopen("libx.so.1", 2), "entry"); }"#;
    s.program("old/bin/app", main, &format!("-O2 {FROM_BIN}"))
        .link("old/lib/libx.so", "libx.so.1")
        .link("old/bin/tool", "../libexec/tool")
        .write("old/libexec/tool", "#!/bin/sh\n")
        .write("old/include/hip/hip_runtime.h", "#include <hip/part.h>\n#include <hip/never.h>\n")
        .write("old/include/hip/part.h", "")
        .write("k.cl", "kernel void k() {}");
    s.sh("chmod +x old/libexec/tool; mkdir -p old/{share,lib/cmake/x,lib/clang/17/include}
        touch old/{include/x.h,lib/{x.pc,libx.a,clang/17/include/stddef.h}}; ln -s include old/headers
        touch old/lib/cmake/x/x-{config,config-version,targets,targets-release}.cmake
        for gpu in gfx90a gfx1030; do
            clang-15 -target amdgcn-amd-amdhsa -mcpu=$gpu -nogpulib k.cl -o old/share/a_$gpu.co
            cp old/share/{a,b}_$gpu.co
        done");
    for (harm, expected) in [
        ("echo >> libexec/tool", ""),
        ("rm libexec/tool", "breaking script bin/tool"),
        ("rm bin/tool", "risky script bin/tool"),
        (r"sed -i 's/$/\r/' libexec/tool", "breaking script libexec/tool"),
        ("echo '#!/build/sh' > libexec/tool", "breaking script libexec/tool"),
        (": > libexec/tool", "breaking script libexec/tool"),
        (
            "rm include/hip/part.h",
            "breaking finding include/hip/hip_runtime.h risky removed include/hip/part.h",
        ),
        ("rm include/x.h", "risky removed include/x.h"),
        ("rm headers", "risky removed headers"),
        ("mv lib/clang/{17,19}", ""),
        ("rm -r lib/cmake", "risky removed lib/cmake/x/x-config-version.cmake"),
        ("rm lib/cmake/x/*version*", "risky removed lib/cmake/x/x-config-version.cmake"),
        ("mv lib/cmake share", ""),
        ("mv lib/cmake/x/x-targets-{release,debug}.cmake", ""),
        ("rm lib/x.pc lib/libx.a", "risky removed lib/libx.a risky removed lib/x.pc"),
        ("sed -i '1i //' include/hip/hip_runtime.h", ""),
        ("rm lib/libx.so; echo 'INPUT(libx.so.1)' > lib/libx.so", ""),
        ("rm lib/libx.so; echo 'INPUT(liby.so.1)' > lib/libx.so", "risky removed lib/libx.so.1"),
        ("truncate -s 900 share/b_gfx90a.co", "breaking gpu-targets share/b_gfx90a.co"),
        ("rm share/b_gfx90a.co", "risky removed share/b_gfx90a.co"),
        (": > share/b_gfx90a.co", "breaking gpu-targets share/b_gfx90a.co"),
        ("cp share/b_gfx{1030,90a}.co", "breaking gpu-targets share/b_gfx90a.co"),
        ("cp ../unversioned lib/libx.so.1", "risky symbol-versions lib/libx.so.1"),
        ("cp ../hidden lib/libx.so.1", "risky symbol-versions lib/libx.so.1"),
        ("cp ../closed lib/libx.so.1", "breaking dlopen lib/libx.so.1"),
        ("cp ../no-help lib/libx.so.1", "risky symbols lib/libx.so.1"),
        ("cp ../no-entry lib/libx.so.1", "breaking symbols lib/libx.so.1 bin/app"),
        ("cp ../no-maybe lib/libx.so.1", "risky symbols lib/libx.so.1 bin/app"),
    ] {
        s.sh(&format!("rm -rf new; cp -a old new; cd new; {harm}"));
        let json = diff(&s, "old new");
        let changes = listed(&json, "changes").into_iter().filter(|one| one["impact"] != "note");
        let words = changes
            .flat_map(|one| [&one["impact"], &one["kind"], &one["path"], &one["uses"][0]["by"][0]]);
        let words: Vec<&str> = words.filter_map(Value::as_str).collect();
        assert_eq!(words.join(" "), expected, "{harm}: {json:#}");
    }
}
