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
        ("[links]\nx = '../../etc'", "a.toml:2: a link's target"),
        (
            "needs = ['bse']\n[source]\npath = '.'",
            "a.toml:1: in `needs`: unknown component `bse`; did you mean `base`?",
        ),
    ] {
        let s = Sandbox::new();
        s.write("stack/a.toml", recipe).project("base", "", "");
        s.build("").exits(2).says(expected);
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
    s.stage("plan stack").exits(2).says("cycle").says("c -> b").says("b -> c").never_says("a ->");
    s.write("stack/stack.toml", "extends = '.'")
        .stage("plan stack")
        .exits(2)
        .says("stack.toml:1")
        .says("cycle");
}

#[test]
fn what_is_named_on_the_command_line_must_exist() {
    let s = Sandbox::new();
    s.project("base", "", "").folder_component("data", "");
    s.stage("build rocm-9").exits(2).says("rocm-6.3, debian-5.2, source");
    s.stage("build stack/base.toml").exits(2).says("a stack is the folder");
    s.build("--only bsae").exits(2).says("did you mean `base`");
    s.build("--check data").exits(2).says("prebuilt");
    s.build("--source base").exits(2).says("NAME=PATH");
    s.build("--source base=absent").exits(2).says("absent");
    s.build("--launcher absent").exits(2).says("absent");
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
        .says("p.toml: line 2 is not UTF-8");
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
        .says("no-such-tool, no/such.h, no-such-pc, no_such_module")
        .never_says("libc6-dev");
    ran.says("apt-get install header-dev tool-deb")
        .says("dnf install header-devel tool-rpm")
        .says("pip install a-module");
    s.stage("build source")
        .env("PATH", "/nonexistent")
        .exits(2)
        .says("cmake, ninja, cc, c++, git")
        .says("libnuma-dev");
    assert!(!s.path("store").exists() && !s.path("stage.lock").exists());
}

#[test]
fn the_source_stack_can_be_planned_with_no_network() {
    let s = Sandbox::new();
    let ran = s
        .stage("plan source --format json")
        .ok()
        .says("has not been fetched yet")
        .says("-DHIP_PLATFORM=amd")
        .never_says("@NEEDS@")
        .never_says("@SOURCE");
    ran.statuses("hipcc=pending llvm=pending rocm-cmake=pending device-libs=pending spirv-translator=pending comgr=pending rocr-runtime=pending clr=pending");
    assert!(!s.path("stage.lock").exists());
}
