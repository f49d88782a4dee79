//! The Containerfiles, built with buildah on the debootstrap root.

use super::fixtures::*;
use crate::support::{Cmd, REPOSITORY, STAGE, Sandbox, built, shared_store};

/// The folder `context` holds `stage`, and the image `base` is the debootstrap root.
fn with_context() -> Sandbox {
    let sandbox = Sandbox::new();
    let script = r#"mkdir context; strip "$STAGE" -o context/stage; ln -s "$BASE" layout
                    buildah tag $(buildah pull -q oci:layout:12) base"#;
    contained(&sandbox, sandbox.script(script)).env("STAGE", STAGE).env("BASE", debian_base()).ok();
    sandbox
}

fn build(sandbox: &Sandbox, name: &str) -> Cmd {
    let trusted =
        std::env::var("SSL_CERT_FILE").unwrap_or("/etc/ssl/certs/ca-certificates.crt".into());
    let setting = |place: &str, text: &str| {
        sandbox.write(format!("settings{place}"), text);
        format!("--volume={}/settings{place}:{place}:ro", sandbox.root.display())
    };
    contained(sandbox, sandbox.cmd("buildah"))
        .words(&format!("bud --isolation chroot --pull-never --build-arg BASE=base -t {name}"))
        .arg(format!("--file={REPOSITORY}/container/Containerfile.{name}"))
        // Packages come through whatever this machine trusts.
        .arg(setting("/etc/trusted.crt", &sandbox.read(trusted)))
        .arg(setting("/etc/pip.conf", "[global]\ncert = /etc/trusted.crt\n"))
        // Debian's own images have these two, which save time.
        .arg(setting("/etc/dpkg/dpkg.cfg.d/speed", "force-unsafe-io\n"))
        .arg(setting("/etc/apt/apt.conf.d/speed", "Acquire::Languages \"none\";\n"))
}

#[test]
fn the_runtime_image_holds_a_tree_that_compiles_a_kernel() {
    let tree = built("rocm-6.3");
    let sandbox = with_context();
    (build(&sandbox, "runtime"))
        .arg(format!("--volume={}:/store", shared_store().display()))
        .arg("--build-arg=FLAGS=--offline --cache-dir /store")
        .arg("context")
        .ok()
        .stdout_has("no errors, no warnings");
    let inside = "stage smoke $ROCM_PATH >&2 && env && [ ! -e /work ] && [ ! -e /var/cache/stage ]";
    let ran = podman_run(&sandbox, "runtime sh -c").arg(inside).ok().stderr_has("passed   compile");

    sandbox.stage("image -o out --compression none").arg(tree).ok();
    for setting in config_of(&sandbox, "oci:out")["config"]["Env"].as_array().unwrap() {
        assert!(ran.stdout.lines().any(|line| setting == line), "no {setting}\n{ran}");
    }
}

#[test]
fn the_builder_image_has_what_the_source_stack_requires() {
    let sandbox = with_context();
    build(&sandbox, "builder").arg("context").ok();

    let mut script = String::from("set -ex; git --version; python3 -c 'import yaml'\n");
    let builder = sandbox.read(format!("{REPOSITORY}/container/Containerfile.builder"));
    let mut recipes = sandbox.script("ls recipes/{source,source-6.4,suites}/*.toml");
    recipes.0.current_dir(REPOSITORY);
    for recipe in recipes.ok().stdout.lines() {
        let recipe: toml::Table = sandbox.read(format!("{REPOSITORY}/{recipe}")).parse().unwrap();
        let all = recipe.get("requires").and_then(toml::Value::as_array).into_iter().flatten();
        for (kind, name) in all.flat_map(|required| required.as_table().unwrap()) {
            let name = name.as_str().unwrap();
            match kind.as_str() {
                "tool" => script += &format!("command -v {name}\n"),
                "header" => script += &format!("cc -E -include {name} -xc /dev/null >/dev/null\n"),
                "pkg-config" => script += &format!("pkg-config --exists {name}\n"),
                "python-module" => script += &format!("python3 -c 'import {name}'\n"),
                "min-version" => {}
                _ => {
                    let name = name.split(['<', '>']).next().unwrap();
                    assert!(builder.contains(name), "the builder lacks the {kind} package {name}");
                }
            }
        }
    }
    assert!(script.contains("numa.h"), "{script}");

    let project = "cmake_minimum_required(VERSION 3.31)\nproject(app CXX)\n\
                   add_executable(app app.cpp)\ninstall(TARGETS app)";
    sandbox
        .write("work/app/CMakeLists.txt", project)
        .write("work/app/app.cpp", "#include <cstdio>\nint main() { std::puts(\"built inside\"); }")
        .write("work/stack/app.toml", "source.path = '../app'");
    let run = podman_run(&sandbox, "-v").arg(format!("{}:/work", sandbox.path("work").display()));
    run.words("builder sh -c").arg(script + "stage build ./stack").ok();
    sandbox.sh("work/staging/bin/app").stdout_has("built inside");
}
