//! Small trees, base images, and the container tools with their state kept in the sandbox.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Cmd, Sandbox, debian_root};

/// A sandbox whose `plain` is a healthy tree that stage did not build.
pub fn plain_tree() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .library("plain/lib/libcore.so.1", "int answer(void) { return 42; }", "")
        .link("plain/lib/libcore.so", "libcore.so.1")
        .program("plain/bin/app", APP, "-Lplain/lib -lcore -Wl,-rpath,$ORIGIN/../lib");
    sandbox
}

const APP: &str = r#"#include <stdio.h>
    int answer(void);
    int main(void) { printf("the answer is %d\n", answer()); }"#;

/// A sandbox whose `staging` has been built from `stack`: the folders `core` and `app`.
pub fn staged_tree() -> Sandbox {
    let sandbox = plain_tree();
    sandbox.sh("mkdir core app; mv plain/lib core; mv plain/bin app; rmdir plain");
    let recipe = |name: &str, more: &str| format!("{more}\npackages = [{{ path = '../{name}' }}]");
    sandbox
        .write("core/include/core.h", "int answer(void);\n")
        .write("core/lib/libcore.a", "!<arch>\n")
        .write("core/lib/pkgconfig/core.pc", "Name: core\n")
        .write("core/share/core/table.txt", "1 2 3\n")
        .write("stack/core.toml", recipe("core", "version = '1.2'\nlicense = 'MIT OR NCSA'"))
        .write("stack/app.toml", recipe("app", "needs = ['core']\nlicense = 'see the README'"));
    sandbox.stage("build ./stack").ok();
    sandbox
}

/// An OCI layout of the debootstrap root, tagged `12`, which umoci has made.
pub fn debian_base() -> &'static Path {
    static LAYOUT: LazyLock<PathBuf> = LazyLock::new(|| {
        let layout = debian_root().with_file_name("debian-base");
        let script = include_str!("files/make_base.sh");
        Sandbox::new().script(script).env("LAYOUT", &layout).env("ROOT", debian_root()).ok();
        layout
    });
    &LAYOUT
}

/// Makes the folder `glibc`: of the debootstrap root, the loader and libc alone.
pub fn glibc_folder(sandbox: &Sandbox) {
    let script = r#"
        mkdir glibc; to=$PWD/glibc; cd "$ROOT"
        shopt -s nullglob
        cp -a lib lib6[4] "$to"
        cp -a --parents usr/lib*/ld-linux-* usr/lib/*/ld-linux-* usr/lib/*/libc.so.6 "$to""#;
    sandbox.script(script).env("ROOT", debian_root()).ok();
}

/// Makes the layout `base`, tagged `1`, with one layer for each of these folders.
pub fn base_of(sandbox: &Sandbox, folders: &str) {
    sandbox.sh(&format!(
        "rm -rf base; umoci init --layout base; umoci new --image base:1
         for folder in {folders}; do
             tar -C $folder --sort name --numeric-owner -cf layer.tar .
             umoci raw add-layer --image base:1 layer.tar
         done"
    ));
}

/// Makes `base`, just large enough to run a C program.
pub fn small_base(sandbox: &Sandbox) {
    glibc_folder(sandbox);
    base_of(sandbox, "glibc");
}

/// The configuration of an image, as skopeo reads it.
pub fn config_of(sandbox: &Sandbox, image: &str) -> Value {
    sandbox.cmd("skopeo").words("inspect --config").arg(image).ok().json()
}

/// Keeps all that podman and buildah write in the sandbox, and needs no systemd.
pub fn contained(sandbox: &Sandbox, command: Cmd) -> Cmd {
    let state = sandbox.path("containers").display().to_string();
    let storage =
        format!("[storage]\ndriver = 'vfs'\ngraphroot = '{state}/root'\nrunroot = '{state}/run'");
    let engine = format!(
        "[network]\nnetwork_config_dir = '{state}/networks'\n[engine]\ntmp_dir = '{state}/tmp'\n\
         cgroup_manager = 'cgroupfs'\nevents_logger = 'none'\nruntime = 'runc'\nlock_type = 'file'"
    );
    sandbox.write("containers/storage.conf", storage).write("containers/engine.conf", engine);
    command
        .env("CONTAINERS_STORAGE_CONF", format!("{state}/storage.conf"))
        .env("CONTAINERS_CONF", format!("{state}/engine.conf"))
}

pub fn podman(sandbox: &Sandbox, words: &str) -> Cmd {
    contained(sandbox, sandbox.cmd("podman").words(words))
}

pub fn podman_run(sandbox: &Sandbox, words: &str) -> Cmd {
    podman(sandbox, "run --rm --network none --ulimit nofile=1024:1024 --ulimit nproc=1024:1024")
        .words(words)
}

/// Fails if a run has left a scratch file or folder behind.
#[track_caller]
pub fn assert_tidy(sandbox: &Sandbox) {
    assert_eq!(sandbox.sh("find . -name '.stage-tmp-*' -not -path './store/*'").stdout, "");
}
