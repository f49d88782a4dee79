//! Recipe files, as people write and save them.

use crate::support::*;

#[test]
fn an_error_points_at_the_file_line_and_key() {
    for (recipe, expected) in [
        ("format = 1\nneds = []", "a.toml:2: unknown key `neds`; did you mean `needs`?"),
        (
            "[source]\npath = '.'\n[cmake.define]",
            "a.toml:3: unknown key `define`; did you mean `defines`?",
        ),
        ("\nneeds = 'b'", "a.toml:2: invalid type"),
        ("needs = [", "a.toml:1:"),
        ("format =\u{a0}1", "the line holds U+00A0"),
        ("version = “1”", "the line holds U+201C"),
        ("format = 2\nbrand-new = 1", "a.toml:1: format 2 needs a newer stage"),
        ("", "a.toml: a recipe needs a `[source]` or `[[packages]]`"),
        ("[source]\nurl = 'https://example.invalid/a.tar'", "a.toml:2: missing key `sha256`"),
        (
            "[source]\nurl = 'https://example.invalid/a.tar'\nsha256 = 'abc'",
            "a.toml:3: `abc` is not a SHA-256",
        ),
        ("[source]\ngit = '../a'", "a.toml:2: missing key `rev`"),
        (
            "[source]\ngit = '--upload-pack=x'\nrev = 'main'",
            "a.toml:2: this value cannot start with `-`",
        ),
        ("[source]\npath = '.'\nsubdir = '../x'", "a.toml:3: `../x` must be relative"),
        ("[source]\nfrom = 'nowhere'", "a.toml:2: unknown source `nowhere`"),
        (
            "[source]\npath = '.'\n[cmake.defines]\nCMAKE_INSTALL_PREFIX = '/x'",
            "a.toml:4: stage sets CMAKE_INSTALL_PREFIX itself",
        ),
        (
            "[source]\npath = '.'\n[cmake.defines]\nX = '@NEDS@/lib'",
            "a.toml:4: unknown placeholder `@NEDS@`; did you mean `@NEEDS@`?",
        ),
        (
            "[source]\npath = '.'\n[cmake.defines]\nX = '@SOURCE:other@'",
            "a.toml:4: unknown placeholder `@SOURCE:other@`",
        ),
        ("inherit = true", "a.toml:1: there is no `a` to inherit"),
        ("provides = ['x']\npatches = ['x']\nsource.path = '.'", "a.toml:2: there is no patch "),
        ("patches = ['a.toml']\nsource.path = '.'", "a.toml:1: it holds no unified diff"),
        ("[source]\ndeb = 'clr'", "a.toml:2: give the file's path in Debian's archive"),
        ("[[requires]]\ntool = 'a'\n[[requires]]\napt = 'a'", "a.toml:3: a requirement has one"),
        ("[links]\nx = '../../etc'", "a.toml:2: a link's target"),
        (
            "needs = ['bse']\n[source]\npath = '.'",
            "a.toml:1: in `needs`: unknown component `bse`; did you mean `base`?",
        ),
    ] {
        let s = Sandbox::new();
        s.write("stack/a.toml", recipe).project("base", "", "");
        s.build("").exits(2).stderr_has(expected);
        assert!(!s.path("staging").exists());
    }
}

#[test]
fn a_cycle_is_named() {
    let s = Sandbox::new();
    s.project("a", "needs = ['b']", "").project("b", "needs = ['c']", "").project(
        "c",
        "needs = ['b']",
        "",
    );
    s.stage("plan stack")
        .exits(2)
        .stderr_has("cycle")
        .stderr_has("c -> b")
        .stderr_has("b -> c")
        .never_says("a ->");
    s.write("stack/stack.toml", "extends = '.'")
        .stage("plan stack")
        .exits(2)
        .stderr_has("stack.toml:1")
        .stderr_has("cycle");
}

#[test]
fn what_is_named_on_the_command_line_must_exist() {
    let s = Sandbox::new();
    s.project("base", "", "").folder_component("data", "");
    s.stage("build rocm-9").exits(2).stderr_has("rocm-6.3, debian-5.2, source-6.4, source");
    s.stage("build stack/base.toml").exits(2).stderr_has("a stack is the folder");
    s.build("--only bsae").exits(2).stderr_has("did you mean `base`");
    s.build("--check data").exits(2).stderr_has("prebuilt");
    s.build("--source base").exits(2).stderr_has("NAME=PATH");
    s.build("--source base=absent").exits(2).stderr_has("absent");
    s.build("--launcher absent").exits(2).stderr_has("absent");
    s.build("-j 0").exits(2);
}

#[test]
fn files_as_people_save_them_give_the_same_tree() {
    let s = Sandbox::new();
    s.write("src/share/data", "data").sh("tar -C src -cf p.tar share");
    let hash = s.sha256("p.tar");
    let clean =
        format!("provides = ['share/data']\n[[packages]]\npath = '../p.tar'\nsha256 = '{hash}'\n");
    s.write("stack/p.toml", &clean).build("").ok();
    let expected = s.snapshot("staging");
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        clean.replace(&hash, &format!(" {} ", hash.to_uppercase())),
        clean.replace("'../p.tar'", "\t' ../p.tar '  ").replace("'share/data'", "'./share/data '"),
    ];
    for saved in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        s.write("stack/p.toml", saved)
            .write("stack/._p.toml", [0, 5, 22, 7])
            .build("")
            .ok()
            .statuses("p=cached");
        assert_eq!(s.snapshot("staging"), expected);
    }
    s.write("stack/p.toml", b"\n# caf\xe9\n")
        .build("")
        .exits(2)
        .stderr_has("p.toml: line 2 is not UTF-8");
}

#[test]
fn a_stack_extends_another_and_replaces_or_adds_components() {
    let s = Sandbox::new();
    let echo = |name: &str| {
        format!(
            "file(WRITE ${{CMAKE_BINARY_DIR}}/{name} \"${{WORD}}\")\ninstall(FILES ${{CMAKE_BINARY_DIR}}/{name} DESTINATION share)"
        )
    };
    s.project("a", "", &echo("a"))
        .project("b", "", &echo("b"))
        .write("stack/stack.toml", "cmake.defines.WORD = 'shared'");
    s.write("mine/stack.toml", "extends = '../stack'")
        .write("mine/b.toml", "source.path = '../src/b'\ncmake.defines.WORD = ['own', true, 3]");
    s.write("mine/c.toml", "links = { 'share/c' = 'a' }");
    s.stage("build mine/ --format json").ok().statuses("a=built b=built c=built");
    assert_eq!(
        ["a", "b", "c"].map(|name| s.read(format!("staging/share/{name}"))),
        ["shared", "own;ON;3", "shared"]
    );
}

#[test]
fn all_that_is_missing_is_named_at_once_before_any_work() {
    let s = Sandbox::new();
    s.project(
        "a",
        "requires = [
        { tool = 'no-such-tool', apt = 'tool-deb', dnf = 'tool-rpm' },
        { header = 'no/such.h', apt = 'header-dev', dnf = 'header-devel' },
        { header = 'stdio.h', apt = 'libc6-dev' },
        { pkg-config = 'no-such-pc' },
        { python-module = 'no_such_module', pip = 'a-module' },
    ]",
        "",
    );
    let ran = s
        .build("")
        .exits(2)
        .stderr_has("no-such-tool, no/such.h, no-such-pc, no_such_module")
        .never_says("libc6-dev");
    ran.stderr_has("apt-get install header-dev tool-deb")
        .stderr_has("dnf install header-devel tool-rpm")
        .stderr_has("pip install a-module");
    s.stage("build source")
        .env("PATH", "/nonexistent")
        .exits(2)
        .stderr_has("cmake, ninja, cc, c++, git")
        .stderr_has("libnuma-dev");
    assert!(!s.path("store").exists() && !s.path("stage.lock").exists());
}

#[test]
fn the_source_stack_can_be_planned_with_no_network() {
    let s = Sandbox::new();
    let ran = s
        .stage("plan source --format json")
        .ok()
        .stdout_has("has not been fetched yet")
        .stdout_has("-DHIP_PLATFORM=amd")
        .never_says("@NEEDS@")
        .never_says("@SOURCE");
    ran.statuses("hipcc=pending llvm=pending rocm-cmake=pending device-libs=pending spirv-translator=pending comgr=pending rocr-runtime=pending clr=pending");
    assert!(!s.path("stage.lock").exists());
}

/// The project `a`, which installs its `text` as `share/a`, and a patch that changes line 2 of it.
fn patchable(recipe: &str) -> Sandbox {
    let s = Sandbox::new();
    s.project("a", recipe, "install(FILES text DESTINATION share RENAME a)");
    s.write("src/a/text", "one\ntwo\nthree\n").write("stack/fix.patch", fix("text", "2"));
    s
}

fn fix(path: &str, line: &str) -> String {
    format!("Why.\n\n--- a/{path}\n+++ b/{path}\n@@ -1,3 +1,3 @@\n one\n-two\n+{line}\n three\n")
}

#[test]
fn a_patch_is_part_of_the_key_and_never_touches_the_checkout() {
    let s = patchable("patches = ['fix.patch']");
    let checkout = s.snapshot("src");
    for (line, status) in [("2", "a=built"), ("II", "a=built"), ("2", "a=cached")] {
        s.write("stack/fix.patch", fix("text", line)).build("").ok().statuses(status);
        assert_eq!(s.read("staging/share/a"), format!("one\n{line}\nthree\n"));
    }
    assert_eq!(s.snapshot("src"), checkout);

    s.sh("cp -r src/a mine; patch -d mine -p1 < stack/fix.patch");
    let ran = s.build("--source a=mine").ok().statuses("a=cached");
    ran.stderr_has("a: skipped ").stderr_has("fix.patch, which ").stderr_has("mine has already");
    s.write("mine/text", "zero\none\nzwei\nthree\n");
    let ran = s.stage("build stack --source a=mine").exits(1);
    ran.stderr_has("fix.patch does not apply to text: hunk 1 (line 5 of the patch)")
        .stderr_has("zwei");
}

#[test]
fn packages_are_patched_too() {
    let s = Sandbox::new();
    s.folder_component("p", "patches = ['fix.patch']").write("src/p/share/x", "one\ntwo\nthree\n");
    for line in ["2", "II"] {
        s.write("stack/fix.patch", fix("share/x", line)).build("").ok().statuses("p=built");
        assert_eq!(s.read("staging/share/x"), format!("one\n{line}\nthree\n"));
    }
    assert_eq!(s.read("src/p/share/x"), "one\ntwo\nthree\n");
    s.write("src/p/share/x", "one\nII\nthree\n");
    s.stage("build stack").exits(1).stderr_has("fix.patch is applied already");
}

#[test]
fn a_file_of_debians_archive_is_a_source_and_its_loss_has_two_ways_on() {
    let s = patchable("");
    s.sh("mkdir -p mirror/pool/a empty deb/{DEBIAN,usr/junk}; tar -C src -cJf mirror/pool/a/a+dfsg.tar.xz a
        printf 'Package: h\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n' > deb/DEBIAN/control
        echo header > deb/usr/h; touch deb/usr/junk/x; dpkg-deb -b deb mirror/pool/a/h.deb");
    let [tarball, package] =
        ["a+dfsg.tar.xz", "h.deb"].map(|name| s.sha256(&format!("mirror/pool/a/{name}")));
    s.write("stack/stack.toml", format!("debian-snapshot = '2026-01-02'
        sources.all = {{ deb = 'pool/a/a+dfsg.tar.xz', sha256 = '{tarball}', upstream = 'A at v1', patches = ['fix.patch'] }}
        sources.h = {{ deb = 'pool/a/h.deb', sha256 = '{package}', exclude = ['junk'] }}"));
    s.write("stack/a.toml", "source = { from = 'all', also.h = [] }");
    let from = |mirror: &str, words: &str| {
        s.stage("build stack").words(words).env("STAGE_DEB_MIRROR", s.path(mirror))
    };
    from("empty", "")
        .exits(2)
        .stderr_has("set STAGE_DEB_MIRROR to a snapshot of Debian's archive from 2026-01-02")
        .stderr_has("check out A at v1 and pass --source all=PATH");
    from("mirror", "").ok();
    assert_eq!(s.read("staging/share/a"), "one\n2\nthree\n");
    assert_eq!(s.sh("cd store/v1/builds/a-*/source/h; grep -r ''; ls").stdout, "h:header\nh\n");
    from("empty", "--source all=src/a --format json").ok().statuses("a=cached");
}

#[test]
fn a_components_own_folder_gets_the_patches_of_its_monorepo() {
    let s = patchable("");
    s.write("stack/stack.toml", "sources.all = { path = '../src', patches = ['fix.patch'] }")
        .write("stack/a.toml", "source = { from = 'all', subdir = 'a' }")
        .write("stack/fix.patch", fix("a/text", "2"));
    s.build("--source a=src/a").ok();
    assert_eq!(s.read("staging/share/a"), "one\n2\nthree\n");
}

#[test]
fn a_revision_comes_from_the_recipe_another_source_or_the_command_line() {
    let s = patchable("");
    s.sh("cd src/a; git init -q; for n in 1 2; do
            echo $n > text; git add .; git -c user.name=a -c user.email=a@example.invalid commit -qm $n; git tag v$n
        done");
    s.write("pins/a.conf", "v1\r\n").write("stack/stack.toml", "sources.pins.path = '../pins'");
    s.write(
        "stack/a.toml",
        "source = { git = '../src/a', rev-from = { source = 'pins', file = 'a.conf' } }",
    );
    for (words, expected) in [("", "1\n"), ("--rev a=v2", "2\n"), ("", "1\n")] {
        s.build(words).ok();
        assert_eq!(s.read("staging/share/a"), expected);
    }
    s.build("--rev pins=v2").exits(2).stderr_has("pins is not a git repository");
    s.build("--rev a=--upload-pack=x").exits(2).stderr_has("cannot start with `-`");
    s.stage("plan source --rev comgr=main")
        .exits(2)
        .stderr_has("comgr is built from `llvm-project`");
}

#[test]
fn a_define_that_is_overridden_says_so() {
    let s = Sandbox::new();
    s.project("a", "cmake.defines = { X = 'own', CMAKE_C_FLAGS = '-Da' }", "")
        .folder_component("p", "");
    s.write("stack/stack.toml", "cmake.defines = { X = 'shared', CMAKE_C_FLAGS = '-Ds' }")
        .write("src/p/x", "");
    let ran = s.stage("plan stack").ok().stdout_has("-DX=own");
    assert_eq!(ran.stderr, "a: its recipe's X=own overrides the stack's shared\n");
    let ran = s.stage("plan stack -D a:X:STRING=k=v -Da:CMAKE_C_FLAGS=-Dflag").ok();
    let ran = ran.stdout_has("-DX=k=v").stdout_has("-Ds -Da -Dflag").never_says("-DX=own");
    assert_eq!(ran.stderr, "a: -D X=k=v overrides own\n");
    s.stage("plan stack -D X=1").exits(2).stderr_has("-D takes COMPONENT:NAME=VALUE");
    s.stage("plan stack -D p:X=1").exits(2).stderr_has("p is prebuilt");
    s.stage("plan stack -D a:CMAKE_INSTALL_PREFIX=/x").exits(2).stderr_has("itself");
}

#[test]
fn a_tool_that_is_too_old_is_named_with_its_version() {
    let s = Sandbox::new();
    let requires = |least: &str| {
        format!("requires = [{{ tool = 'cmake', min-version = '{least}', pip = 'cmake' }}]")
    };
    s.project("a", &requires("99.1"), "install(FILES CMakeLists.txt DESTINATION share)");
    s.build("").exits(2).stderr_has("cmake 99.1 or newer (it has ").stderr_has("pip install cmake");
    s.project("a", &requires("3.9"), "install(FILES CMakeLists.txt DESTINATION share)")
        .build("")
        .ok();
}

#[test]
fn one_of_several_expected_texts_will_do() {
    let s = Sandbox::new();
    let cmake = "message(STATUS new)\ninstall(FILES CMakeLists.txt DESTINATION share)";
    s.project("a", "cmake.expect = [['-- old', '-- new']]", cmake).build("").ok();
    s.project("a", "cmake.expect = [['-- old', '-- older']]", cmake);
    s.build("").exits(1).stdout_has("did not print `-- old` or `-- older`");
}

#[test]
fn init_writes_a_stack_with_the_same_keys_and_commands() {
    let s = Sandbox::new();
    s.project("a", "", "").write("taken/Cargo.toml", "");
    for from in ["rocm-6.3", "debian-5.2", "source-6.4", "source", "stack"] {
        s.stage(&format!("init new/{from} --from {from}"))
            .ok()
            .stdout_has(&format!("stage build ./new/{from}"));
        let [original, copy] = [from.to_owned(), format!("new/{from}")].map(|stack| {
            let plan = s.stage(&format!("plan {stack} --format json")).ok().json();
            let facts = |one: &serde_json::Value| {
                // Build folders are named after the stack.
                let script = one["script"].as_str().and_then(|script| script.split_once('\n'));
                format!("{} {} {:?}", one["name"], one["key"], script.map(|(_, rest)| rest))
            };
            plan["components"].as_array().unwrap().iter().map(facts).collect::<Vec<_>>()
        });
        assert_eq!(original, copy);
    }
    s.sh("sed -i 's/HIP_PLATFORM = \"amd\"/HIP_PLATFORM = \"edited\"/' new/source/source-6.4/clr.toml");
    s.stage("plan new/source").ok().stdout_has("-DHIP_PLATFORM=edited");
    s.stage("init new/source --from source").exits(2).stderr_has("exists");
    s.stage("init taken").exits(2).stderr_has("taken/Cargo.toml exists");
    s.stage("init absent --from nothing").exits(2).stderr_has("neither a folder");
    assert!(!s.path("absent").exists() && !s.path("taken/stack.toml").exists());
}
