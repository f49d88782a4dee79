//! `build --onto`: one component, built against a tree that exists.

use crate::support::*;

const ONLY_BASE: &str = "--only base --prefix new --cache-dir empty-store";

/// `staging` holds `base` 1.2 and `app`. The source of `base` has since moved to 1.3, and answers 41.
fn built_and_edited() -> Sandbox {
    let s = Sandbox::base_and_app();
    s.build("").ok();
    s.sh("sed -i s/42/41/ src/base/base.c; sed -i 's/VERSION 1.2/VERSION 1.3/' src/base/CMakeLists.txt");
    s
}

/// `staging` as AMD lays a release out: no manifest, and absolute paths into `/opt`.
fn as_amd_install(s: &Sandbox) {
    s.sh("mkdir -p root/opt; cp -a staging root/opt/rocm-6.4.1; ln -s rocm-6.4.1 root/opt/rocm
        cd root/opt/rocm; rm -r share; mkdir .info; echo 6.4.1-83 > .info/version
        patchelf --set-rpath /opt/rocm-6.4.1/lib bin/app
        touch lib/cmake/base/base-config-debug.cmake");
}

#[track_caller]
fn has_only_the_new_base(s: &Sandbox) {
    s.cmd("new/bin/app").exits(1);
    assert_eq!(s.sh("cd new/lib; echo lib*").stdout, "libbase.so libbase.so.1 libbase.so.1.3\n");
    assert!(!s.path("new/lib/cmake/base/base-config-debug.cmake").exists());
    s.verify("new").finds(&[]);
}

#[test]
fn an_archive_of_ours_keeps_its_other_components_and_its_exceptions() {
    let s = Sandbox::base_and_app();
    s.write("src/data/bin/tool", "#!/bin/sh\nexec /opt/rocm/bin/tool\n").folder_component(
        "data",
        "exceptions = [{ rule = 'path-leak', path = 'bin/tool', reason = 'it is meant' }]",
    );
    s.build("").ok().finds(&[]);
    s.stage("pack staging -o old.tar.gz").ok();
    s.sh("rm stack/data.toml; sed -i s/42/41/ src/base/base.c
        sed -i 's/VERSION 1.2/VERSION 1.3/' src/base/CMakeLists.txt");
    s.build(ONLY_BASE).words("--onto old.tar.gz").ok().statuses("base=built").finds(&[]);
    has_only_the_new_base(&s);
    s.build(ONLY_BASE).words("--onto old.tar.gz").ok().statuses("base=cached");

    let layers = |tree: &str| {
        let made = s.stage(&format!("image {tree} -o image --format json")).ok().json();
        made["layers"].as_array().unwrap().clone()
    };
    let old = layers("staging");
    let changed: Vec<_> = layers("new").into_iter().filter(|layer| !old.contains(layer)).collect();
    let names: Vec<_> = changed.iter().map(|layer| layer["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["base", "manifest and SBOM"]);
}

#[test]
fn amds_layouts_are_taken_as_a_folder_an_archive_or_packages_and_never_written_to() {
    let s = built_and_edited();
    as_amd_install(&s);
    s.sh("tar -C root -czf rocm.tar.gz opt; mkdir debs
        for part in bin lib; do
            mkdir -p $part/DEBIAN $part/opt/rocm-6.4.1; cp -a root/opt/rocm/$part $part/opt/rocm-6.4.1
            printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: x\n' $part > $part/DEBIAN/control
            dpkg-deb -b $part debs
        done");
    let before = s.snapshot("root");
    for tree in ["root/opt/rocm", "root", "rocm.tar.gz", "debs"] {
        s.build(ONLY_BASE).arg("--onto").arg(tree).ok().finds(&[]);
        has_only_the_new_base(&s);
    }
    assert_eq!(s.snapshot("root"), before);
    s.build("--only base --onto root --prefix root/new")
        .exits(2)
        .stderr_has("never writes to root");
    s.build("--only base --onto root/opt/rocm --prefix root").exits(2);
    s.build("--only base --onto nowhere").exits(2).stderr_has("nowhere: No such file");
}

#[test]
fn a_recipe_replaces_the_folders_that_it_owns_and_plan_and_shell_know_the_tree() {
    let s = built_and_edited();
    as_amd_install(&s);
    s.write("root/opt/rocm/include/base/dropped.h", "").write("root/opt/rocm/include/other.h", "");
    s.write("stack/base.toml", "owns = ['include/base']\nsource.path = '../src/base'");
    s.build("--only base --onto root").ok();
    assert_eq!(s.sh("ls staging/include").stdout, "other.h\n");
    s.stage("plan stack --only base --onto root --format json").ok().statuses("base=cached");
    s.stage("shell stack app --onto root -- ls .needs/lib").ok().stdout_has("libbase.so.1.2");
}

#[test]
fn a_release_below_opt_rocm_moves_to_the_top_and_two_are_refused() {
    let s = built_and_edited();
    s.sh(
        "mkdir -p root/opt/rocm; cp -a staging root/opt/rocm/core-7.13; cd root/opt/rocm/core-7.13
        rm -r share; patchelf --set-rpath /opt/rocm/core-7.13/lib bin/app
        mkdir lib/pkgconfig; echo 'libdir=/opt/rocm/core-7/lib' > lib/pkgconfig/x.pc",
    );
    let package = |name: &str, release: &str, parts: &str| {
        let script = r#"top=$0/opt/rocm/$1; mkdir -p debs $0/DEBIAN $0/usr/bin $top
            for part in $2; do cp -a root/opt/rocm/core-7.13/$part $top; done
            ln -s /opt/rocm/core/bin/app $0/usr/bin/app
            printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: x\n' $0 > $0/DEBIAN/control
            dpkg-deb -b $0 debs"#;
        s.script(script).arg(name).arg(release).arg(parts).ok();
    };
    package("programs", "core-7.13", "bin");
    package("libraries", "core-7.13", "lib");
    // What the packages' scripts add.
    for name in ["core", "core-7", "bin", "lib", "llvm"] {
        s.link(&format!("root/opt/rocm/{name}"), format!("/etc/alternatives/rocm-{name}"));
    }
    s.sh("tar -C root -czf rocm.tar.gz opt");
    for tree in ["root/opt/rocm/core-7.13", "root/opt/rocm", "root", "rocm.tar.gz", "debs"] {
        s.build(ONLY_BASE).arg("--onto").arg(tree).ok().finds(&[]);
        has_only_the_new_base(&s);
        assert_eq!(s.sh("cd new; echo core* llvm*").stdout, "core* llvm*\n");
        assert_eq!(s.read("new/lib/pkgconfig/x.pc"), "libdir=${pcfiledir}/../../lib\n", "{tree}");
    }

    s.write(
        "parts/x.toml",
        "packages = [{ path = '../debs/libraries_1_all.deb', include = ['lib/*.so*'] }]",
    );
    s.sh("stage build ./parts --prefix part; test -f part/lib/libbase.so.1");

    package("newer", "core-7.14", "lib");
    s.write("root/opt/rocm/core-7.14/lib/x", "");
    for tree in ["root", "debs"] {
        let refused = s.build(ONLY_BASE).arg("--onto").arg(tree).exits(2);
        refused.stderr_has("several ROCm releases: core-7.13, core-7.14");
    }
}

#[test]
fn the_tree_stands_in_for_needs_also_where_llvm_has_a_folder_of_its_own() {
    let s = built_and_edited();
    s.sh("mkdir -p amd/lib; cp -a staging amd/lib/llvm; rm -r amd/lib/llvm/{share,bin/app}");
    s.write("stack/base.toml", s.read("stack/base.toml").replace("libbase.so", "cmake/*/base-*"));
    let built = s.build("--only app --onto amd --prefix new").ok().never_says("lacks");
    built.statuses("app=built").finds(&[]);
    // The old base answers 42; the edited source was not built.
    s.cmd("new/bin/app").ok();
    assert!(!s.path("new/lib/libbase.so").exists());
}

#[test]
fn a_prebuilt_needs_build_only_files_come_from_its_packages_and_stay_out() {
    let s = Sandbox::new();
    s.write("src/kit/share/kit/text", "old").write("src/kit/include/kit.h", "header");
    s.folder_component("kit", "build-only = ['include']");
    s.project(
        "a",
        "needs = ['kit']",
        "install(FILES ${ROCM_PATH}/include/kit.h DESTINATION share/a)",
    );
    s.build("").ok();
    s.write("src/kit/share/kit/text", "new");
    s.build("--only a --onto staging --prefix new")
        .ok()
        .stderr_has("lacks the build-only files of kit");
    assert_eq!([s.read("new/share/a/kit.h"), s.read("new/share/kit/text")], ["header", "old"]);
    assert!(!s.path("new/include").exists());
}

#[test]
fn a_lost_symbol_rejects_the_tree_and_a_fault_that_it_had_before_does_not() {
    let s = built_and_edited();
    as_amd_install(&s);
    s.link("root/opt/rocm/bin/gone", "nothing");
    let onto = || s.build(ONLY_BASE).words("--onto root");
    onto().ok().finds(&["warning symlink bin/gone"]).stdout_has("root has this fault by itself");
    s.sh("sed -i s/answer/reply/ src/base/base.c");
    onto().exits(1).finds(&["error symbol bin/app", "warning symlink bin/gone"]);
}
