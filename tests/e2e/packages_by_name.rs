//! Packages by name, resolved by the real apt-get and micromamba from archives made here.

use crate::support::*;

const MULTIARCH: &str = "usr/lib/x86_64-linux-gnu";
const SUITE: &str = "apt = [{ suite = './', archive = '../archive' }]\n";

/// Adds the folder `p/NAME` to the flat archive `archive`, in place of an earlier version.
fn publish(s: &Sandbox, name: &str, version: &str, depends: &str) {
    let depends = if depends.is_empty() { String::new() } else { format!("Depends: {depends}\n") };
    let control = format!(
        "Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: none\n{depends}Description: x\n"
    );
    s.write(format!("p/{name}/DEBIAN/control"), control);
    s.write(format!("p/{name}/usr/share/doc/{name}/copyright"), version);
    let script = r#"mkdir -p archive/pool records; chmod 755 p/$0/DEBIAN; file=pool/$0_$1_all.deb
        dpkg-deb -Znone -b p/$0 archive/$file; cd archive
        { dpkg-deb -f $file; echo "Filename: $file"; echo "Size: $(stat -c %s $file)"
          echo "SHA256: $(sha256sum < $file | cut -c-64)"; echo; } > ../records/$0
        cat ../records/* > Packages"#;
    s.script(script).arg(name).arg(version).ok();
}

/// `app` loads `libx1`, which loads `liby1`. It also depends on `tools`, of which it needs nothing.
fn archive() -> Sandbox {
    let s = Sandbox::new();
    let (x, y) = (format!("p/libx1/{MULTIARCH}"), format!("p/liby1/{MULTIARCH}"));
    s.library(&format!("{y}/liby.so.1.5"), "", "-Wl,-soname,liby.so.1");
    s.link(&format!("{y}/liby.so.1"), "liby.so.1.5").library(
        &format!("{y}/libunused.so.1"),
        "",
        "",
    );
    s.library(&format!("{x}/libx.so.1"), ANSWER, &format!("{y}/liby.so.1"));
    s.program("p/app/usr/bin/app", ASKS, &format!("{x}/libx.so.1 -Wl,-rpath-link,{y}"));
    s.write("p/tools/usr/bin/tool", "");
    for (name, depends) in
        [("liby1", ""), ("libx1", "liby1"), ("tools", ""), ("app", "libx1 (>= 1), tools")]
    {
        publish(&s, name, "1.0+b1", depends);
    }
    s.write("stack/stack.toml", SUITE);
    s.write("stack/app.toml", "packages = [{ deb = 'app', dependencies = true }]");
    s
}

fn files(s: &Sandbox, tree: &str) -> String {
    let script = r#"cd "$0"; find * ! -type d ! -path 'share/stage/*' | LC_ALL=C sort | xargs"#;
    s.script(script).arg(tree).ok().stdout.trim().into()
}

fn without_tools(command: Cmd) -> Cmd {
    command.env("PATH", "/nonexistent")
}

#[test]
fn only_what_the_tree_loads_is_kept_and_a_locked_stack_needs_no_apt() {
    let s = archive();
    s.stage("plan ./stack").ok().stdout_has("app has not been fetched yet");
    without_tools(s.stage("build ./stack"))
        .exits(2)
        .stderr_has("apt-get is needed")
        .stderr_has("stage.lock");
    let machine = || s.sh("ls -lR --full-time /etc/apt /var/lib/apt/lists/*Release").stdout;
    let before = machine();
    s.sh("stage build ./stack --deny-warnings; staging/bin/app");
    assert_eq!(machine(), before);
    let expected = "bin/app lib/libx.so.1 lib/liby.so.1 lib/liby.so.1.5 \
        share/doc/app/copyright share/doc/libx1/copyright share/doc/liby1/copyright";
    assert_eq!(files(&s, "staging"), expected);
    s.sh("cat staging/share/stage/manifest.json")
        .stdout_has("pool/liby1_1.0+b1_all.deb")
        .never_says("tools_");
    s.sh("cat stack/stage.lock")
        .stdout_has("format = 2")
        .stdout_has("pool/tools_")
        .never_says("stage-test-");

    // Only patchelf is left on PATH.
    s.sh("mkdir only; ln -s $(command -v patchelf) only");
    s.stage("build ./stack --cache-dir empty --prefix second").env("PATH", s.path("only")).ok();
    assert_eq!(s.snapshot("second"), s.snapshot("staging"));

    s.write("stack/stack.toml", format!("{SUITE}verify.allow-host = ['liby']"));
    s.stage("build ./stack").exits(1).stdout_has("liby.so.1 is found nowhere");
}

#[test]
fn a_bare_name_is_one_package_and_the_finding_names_the_one_that_is_missing() {
    let s = archive();
    s.write("stack/app.toml", "packages = [{ deb = 'app' }]");
    let ran = s.stage("build ./stack").exits(1).stdout_has("error[unresolved]: libx.so.1");
    ran.stdout_has("add the package libx1 to the stack, or set `dependencies = true` on app");
    assert_eq!(files(&s, "staging.rejected"), "bin/app share/doc/app/copyright");
}

#[test]
fn a_package_that_a_needed_component_lists_stays_that_components() {
    let s = archive();
    s.write("stack/y.toml", "packages = [{ deb = 'liby1' }]");
    s.write("stack/app.toml", "needs = ['y']\npackages = [{ deb = 'app', dependencies = true }]");
    s.sh("stage build ./stack; staging/bin/app");
    assert_eq!(s.read("staging/share/stage/manifest.json").matches("liby1_1.0").count(), 1);
}

#[test]
fn links_and_cmake_packages_bring_what_they_name() {
    let s = archive();
    let package = |name: &str, text: &str| {
        s.write(format!("p/{name}-dev/{MULTIARCH}/cmake/{name}/{name}-config.cmake"), text);
        s.write(format!("p/{name}-dev/usr/include/{name}.h"), "");
    };
    package("x", "include(CMakeFindDependencyMacro)\nfind_dependency(y)\n# find_dependency(z)\n");
    let tool = "get_filename_component(_IMPORT_PREFIX ${CMAKE_CURRENT_LIST_DIR}/../../.. ABSOLUTE)
        add_executable(tool IMPORTED)
        set_target_properties(tool PROPERTIES IMPORTED_LOCATION \"${_IMPORT_PREFIX}/bin/tool\")\n";
    package("y", tool);
    package("z", "");
    // Many packages have files in a folder such as `include`; naming it brings none of them.
    s.link("p/x-dev/usr/docs", "share/common");
    s.write("p/z-dev/usr/share/common/z", "").write("p/tools/usr/share/common/tool", "");
    s.link(&format!("p/x-dev/{MULTIARCH}/libx.so"), "libx.so.1").write("p/tools/usr/bin/other", "");
    s.link("p/x-dev/usr/include/linked", "../share/headers")
        .write("p/tools/usr/share/headers/a.h", "");
    for (name, depends) in
        [("tools", ""), ("z-dev", ""), ("y-dev", "tools"), ("x-dev", "libx1, y-dev, z-dev")]
    {
        publish(&s, name, "1", depends);
    }
    s.write(
        "stack/app.toml",
        "exclude = ['share/doc']\npackages = [{ deb = 'x-dev', dependencies = true }]",
    );
    s.stage("build ./stack").ok();
    let expected = "bin/tool docs include/linked include/x.h include/y.h lib/cmake/x/x-config.cmake \
        lib/cmake/y/y-config.cmake lib/libx.so lib/libx.so.1 lib/liby.so.1 lib/liby.so.1.5 share/headers/a.h";
    assert_eq!(files(&s, "staging"), expected);
    s.write(
        "user/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(u NONE)\nfind_package(x REQUIRED)",
    );
    s.sh("cmake -S user -B built -DCMAKE_PREFIX_PATH=$PWD/staging");
}

#[test]
fn a_lock_holds_for_children_until_they_pin_their_own() {
    let s = archive();
    let version = |stack: &str, flags: &str| {
        s.stage("build").arg(stack).words(flags).ok();
        s.read("staging/share/doc/liby1/copyright")
    };
    assert_eq!(version("./stack", ""), "1.0+b1");
    publish(&s, "liby1", "2", "");
    s.write("child/stack.toml", "extends = '../stack'")
        .write("grandchild/stack.toml", "extends = '../child'");
    assert_eq!([version("./stack", ""), version("./grandchild", "")], ["1.0+b1"; 2]);
    assert!(!s.path("grandchild/stage.lock").exists());
    let parents = s.read("stack/stage.lock");
    assert_eq!(
        [version("./child", "--update"), version("./child", ""), version("./grandchild", "")],
        ["2"; 3]
    );
    assert_eq!(s.read("stack/stage.lock"), parents);

    // Another request is resolved afresh, and replaces the old one.
    s.write("stack/app.toml", "packages = [{ deb = 'libx1', dependencies = true }]");
    assert_eq!(version("./stack", ""), "2");
    assert!(!s.read("stack/stage.lock").contains("pool/app_"));
}

#[test]
fn a_lock_of_format_1_holds_for_a_child_until_it_is_renewed() {
    let s = archive();
    let file = "pool/tools_1.0+b1_all.deb";
    let lock = format!(
        "format = 1\n[deb.libnuma1]\nfile = '{file}'\nsha256 = '{}'",
        s.sha256(&format!("archive/{file}"))
    );
    s.write("old/stage.lock", lock).write("old/numa.toml", "packages = [{ deb = 'libnuma1' }]");
    s.write("child/stack.toml", "extends = '../old'");
    let build = |flags: &str| s.stage("build ./child").words(flags);
    build("").env("STAGE_DEB_MIRROR", s.path("archive")).ok();
    assert_eq!(files(&s, "staging"), "bin/tool share/doc/tools/copyright");
    build("--update").ok();
    s.sh("cat child/stage.lock")
        .stdout_has("format = 2\n")
        .stdout_has("pool/main/n/numactl")
        .never_says("archive");
    build("").ok();
    assert!(!s.path("staging/bin/tool").exists());

    // A name that is added leaves the old pin as it is.
    s.write("old/numa.toml", "packages = [{ deb = 'libnuma1' }, { deb = 'libnuma-dev' }]");
    s.stage("build ./old").env("STAGE_DEB_MIRROR", s.path("archive")).exits(2);
    let renewed = s.read("old/stage.lock");
    let (_, solution) = renewed.split_once("[apt.numa]").unwrap();
    assert!(solution.contains(file) && solution.contains("libnuma-dev_"), "{renewed}");

    s.write("child/stage.lock", "format = 3\n[later]");
    build("").exits(2).stderr_has("format 3 needs a newer stage");
}

#[test]
fn a_served_archive_with_no_signature_is_used_only_if_it_is_trusted() {
    let (s, port) = (archive(), free_port());
    let serve = format!("-m http.server {port} --bind 127.0.0.1 --directory archive");
    let _server = Daemon::start(s.cmd("python3").words(&serve), port);
    s.write("apt.conf", r#"Acquire::http::Proxy::127.0.0.1 "DIRECT";"#);
    let build = |more: &str| {
        let table = format!("suite = './'\narchive = 'http://127.0.0.1:{port}'\n{more}");
        let build = s.write("stack/stack.toml", format!("[[apt]]\n{table}")).stage("build ./stack");
        build.env("no_proxy", "127.0.0.1").env("APT_CONFIG", s.path("apt.conf"))
    };
    build("").exits(2).stderr_has("needs `trusted = true`");
    build("trusted = true").ok();
    s.cmd("staging/bin/app").ok();
}

#[test]
fn what_cannot_be_resolved_is_named_with_its_cause() {
    let s = archive();
    publish(&s, "broken", "1", "absent-library");
    for (stack, package, cause) in [
        (SUITE, "deb = 'ap'", "there is no package ap in ./"),
        (SUITE, "deb = 'app=7'", "there is no package app=7"),
        (SUITE, "deb = 'broken', dependencies = true", "absent-library"),
        (SUITE, "deb = 'lib*'", "app.toml:1: name a Debian package as"),
        (SUITE, "path = '../p', dependencies = true", "given by name, not by file"),
        ("", "deb = 'no-such-package'", "in this machine's suites (bookworm"),
        ("apt = [{ suite = 'gone', archive = '../archive' }]", "deb = 'app'", "check `suite`"),
        ("apt = [{ suite = 'a b' }]", "deb = 'app'", "stack.toml:1: a suite is one word"),
        ("apt = [{ suite = 'a', archive = 'http://u:p@127.0.0.1/' }]", "deb = 'app'", "this login"),
        ("apt = [{ suite = 'a', trusted = true }]", "deb = 'app'", "needs `archive`"),
        (
            "apt = [{ suite = 'a', archive = 'b', keyring = 'c', trusted = true }]",
            "deb = 'app'",
            "switches off the check",
        ),
    ] {
        s.write("stack/stack.toml", stack)
            .write("stack/app.toml", format!("packages = [{{ {package} }}]"));
        s.stage("build ./stack").exits(2).stderr_has(cause).never_says("apt-get update");
        assert!(!s.path("stack/stage.lock").exists(), "{package}");
    }
    s.write("stack/stack.toml", "")
        .write("apt.conf", format!("Dir::State::Lists \"{}\";", s.path("home").display()));
    s.stage("build ./stack")
        .env("APT_CONFIG", s.path("apt.conf"))
        .exits(2)
        .stderr_has("run `apt-get update`");
}

/// Makes `mirror/CHANNEL` of each folder `c/CHANNEL/NAME-VERSION`, whose file `depends` lists its needs.
const MAKE_CHANNELS: &str = include_str!("files/make_channels.py");

#[test]
fn micromamba_chooses_versions_that_agree_and_fit_the_stacks_glibc() {
    let s = Sandbox::new();
    for (folder, depends) in [
        ("conda-forge/libx-1", "libstdcxx"),
        ("conda-forge/libx-2", "libstdcxx\n__glibc >=2.30"),
        ("conda-forge/libx-3", ""),
        ("conda-forge/libstdcxx-1", ""),
        ("conda-forge/data-1", "other"),
        ("conda-forge/other-1", ""),
        ("team/app-1", "libx <3"),
    ] {
        s.write(format!("c/{folder}/depends"), depends);
    }
    let runtime = "c/conda-forge/libstdcxx-1/lib/libstdc++.so.6";
    s.library(runtime, "", "").write("c/conda-forge/data-1/share/data", "");
    s.library("c/conda-forge/libx-1/lib/libx.so.1", ANSWER, &format!("{runtime} {BESIDE}"));
    s.sh("cp -r c/conda-forge/libx-{1/lib,2}");
    s.program(
        "c/team/app-1/bin/app",
        "int main() {}",
        &format!("c/conda-forge/libx-1/lib/libx.so.1 -nostartfiles -emain {FROM_BIN}"),
    );
    s.cmd("python3").arg("-c").arg(MAKE_CHANNELS).ok();

    let build = |flags: &str| {
        let path = tool("micromamba").with_file_name("");
        s.stage("build ./stack")
            .words(flags)
            .env("STAGE_CONDA_MIRROR", s.path("mirror"))
            .env("PATH", path)
    };
    s.write(
        "stack/app.toml",
        "packages = [{ conda = 'team::app=1', dependencies = true }, { conda = 'data' }]",
    );
    without_tools(build("")).exits(2).stderr_has("micromamba is needed");
    build("").ok();
    assert_eq!(files(&s, "staging"), "bin/app lib/libstdc++.so.6 lib/libx.so.1 share/data");
    let lock = s
        .sh("cat stack/stage.lock")
        .stdout_has("\"team/linux-64/app-1-0.tar.bz2")
        .stdout_has("libx-2-0");
    lock.never_says("other").never_says("stage-test-");
    without_tools(build("--cache-dir empty")).ok();

    s.write("stack/stack.toml", "[verify]\nglibc = '2.28'\nallow-host = ['libstdc++']");
    build("").ok();
    assert_eq!(files(&s, "staging"), "bin/app lib/libx.so.1 share/data");
    s.sh("cat stack/stage.lock").stdout_has("libx-1-0");
    s.write("stack/app.toml", "packages = [{ conda = 'libx=9' }]");
    build("").exits(2).stderr_has("libx =9");
}

#[test]
fn a_conda_package_with_no_files_is_no_error() {
    let s = Sandbox::new();
    s.write("info/index.json", r#"{"name":"meta","version":"1.2","build":"0","build_number":0}"#);
    s.sh("tar --zstd -cf info-x.tar.zst info; tar --zstd -cf pkg-x.tar.zst -T /dev/null
        python3 -m zipfile -c meta.conda *.zst");
    s.write("data/share/note", "");
    s.write("stack/x.toml", "packages = [{ path = '../meta.conda' }, { path = '../data' }]");
    s.sh("stage build ./stack; cat staging/share/stage/manifest.json").stdout_has("\"1.2\"");
}
