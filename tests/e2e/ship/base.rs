//! The tree is judged against the base's own files, as its layers leave them.

use super::fixtures::*;
use crate::support::{Cmd, Sandbox};

fn image(sandbox: &Sandbox) -> Cmd {
    sandbox.stage("image plain --base base -o out")
}

/// `plain` needs a `libextra.so.1`, which the layer `extra` has.
fn needing_extra() -> Sandbox {
    let sandbox = plain_tree();
    glibc_folder(&sandbox);
    sandbox.library("extra/usr/lib/libextra.so.1", "int extra;", "").program(
        "plain/bin/more",
        "int main() {}",
        "extra/usr/lib/libextra.so.1",
    );
    sandbox
}

#[test]
fn a_base_whose_glibc_is_too_old_is_refused_with_the_reason() {
    let sandbox = plain_tree();
    glibc_folder(&sandbox);
    // A libc that stops at 2.28, and a loader that, like those of the time, states no release.
    sandbox.write("versions", "GLIBC_2.2.5 {}; GLIBC_2.17 { *; }; GLIBC_2.28 {};");
    sandbox.library("old/libc.so.6", "int printf;", "-nostdlib -Wl,--version-script,versions");
    sandbox.library("old/loader", "", "-nostdlib");
    sandbox.sh("cp old/libc.so.6 glibc/usr/lib/*/; cp old/loader glibc/usr/lib/*/ld-linux-*");
    base_of(&sandbox, "glibc");
    image(&sandbox)
        .exits(1)
        .stdout_has("bin/app needs glibc 2.34, and the host has 2.28")
        .stdout_has("plain on base");
    assert!(!sandbox.path("out").exists());
    assert_tidy(&sandbox);
}

#[test]
fn a_base_with_no_glibc_is_refused() {
    let sandbox = plain_tree();
    sandbox.library("musl/lib/ld-musl-x86_64.so.1", "", "-nostdlib");
    base_of(&sandbox, "musl");
    image(&sandbox).exits(1).stdout_has("libc.so.6");
}

#[test]
fn a_library_of_this_machine_does_not_count() {
    let sandbox = plain_tree();
    small_base(&sandbox);
    sandbox.program("plain/bin/more", "int main() {}", "-lstdc++");
    sandbox.stage("verify plain").ok();
    image(&sandbox).exits(1).stdout_has("error[unresolved]").stdout_has("libstdc++.so.6");
}

#[test]
fn whiteouts_hide_a_library_as_umoci_says_they_do() {
    let sandbox = needing_extra();
    sandbox
        .write("file/usr/lib/.wh.libextra.so.1", "")
        .write("folder/usr/.wh.lib", "")
        .write("other/usr/lib/.wh.libextra.so", "")
        .sh(
            "cp -a glibc opaque; touch opaque/usr/lib/.wh..wh..opq
             cp -a opaque refilled; cp -a extra/usr refilled
             mkdir -p linked/{usr/lib,srv}; cp extra/usr/lib/* linked/srv/first
             ln linked/srv/first linked/srv/second; ln -s /srv/second linked/usr/lib/libextra.so.1",
        );
    for (layers, is_there) in [
        ("glibc extra", true),
        ("glibc extra file", false),
        ("glibc extra file extra", true),
        ("glibc extra other", true),
        ("glibc extra folder glibc", false),
        ("glibc extra opaque", false),
        ("glibc extra refilled", true),
        ("glibc linked", true),
    ] {
        base_of(&sandbox, layers);
        sandbox.sh("rm -rf bundle; umoci unpack --rootless --image base:1 bundle");
        let library = sandbox.path("bundle/rootfs/usr/lib/libextra.so.1");
        assert_eq!(library.symlink_metadata().is_ok(), is_there, "{layers}");
        image(&sandbox).words("--allow-host libextra").exits(if is_there { 0 } else { 1 });
    }
}

#[test]
fn a_load_that_would_reach_the_rocm_of_the_base_is_refused() {
    let sandbox = plain_tree();
    glibc_folder(&sandbox);
    let comgr = "glibc/opt/rocm-6.4.1/lib/libamd_comgr.so.2";
    sandbox
        .library(comgr, "", "")
        .library("plain/lib/libhiprtc.so.6", "const char *name = \"libamd_comgr.so.2\";", "")
        .write("glibc/etc/ld.so.conf", "/opt/rocm-6.4.1/lib\n")
        .sh("ldconfig -r glibc");
    base_of(&sandbox, "glibc");
    image(&sandbox)
        .exits(1)
        .stdout_has("/opt/rocm-6.4.1/lib/libamd_comgr.so.2")
        .stdout_has("ld.so.cache");
}

#[test]
fn a_variable_of_the_image_counts_and_one_of_the_caller_does_not() {
    let sandbox = needing_extra();
    sandbox.sh("mkdir extra/srv; mv extra/usr/lib extra/srv");
    base_of(&sandbox, "glibc extra");
    let allowing = || image(&sandbox).words("--allow-host libextra");
    allowing().env("LD_LIBRARY_PATH", "/srv/lib").exits(1).stdout_has("libextra.so.1");
    sandbox.sh("umoci config --image base:1 --config.env LD_LIBRARY_PATH=/srv/lib");
    allowing().ok();
}

#[test]
fn an_earlier_tree_is_replaced_whole_and_other_folders_are_not_taken() {
    let sandbox = staged_tree();
    glibc_folder(&sandbox);
    sandbox.write("glibc/var/opt/rocm/lib/old.txt", "").link("glibc/opt", "var/opt");
    sandbox.sh("chmod 2775 glibc/var/opt");
    base_of(&sandbox, "glibc");
    sandbox.stage("image staging --base base -o first").ok();
    sandbox.sh("rm core/share/core/table.txt; stage build ./stack");
    sandbox.stage("image staging --base first -o second").ok();
    sandbox.stage("image staging --base second -o third --at /opt/rocm").ok();
    sandbox.sh("umoci unpack --rootless --image third bundle; cd bundle/rootfs
                [ -L opt ]; [ $(stat -c %a var/opt) = 2775 ]
                stage verify opt/stage; stage verify opt/rocm");
    for taken in ["/usr", "/"] {
        sandbox
            .stage("image staging --base base -o out --at")
            .arg(taken)
            .exits(2)
            .stderr_has("of its own");
    }
}

#[test]
fn bases_are_read_as_each_tool_writes_them() {
    let sandbox = plain_tree();
    glibc_folder(&sandbox);
    let script = "echo unpadded > glibc/zzz
        umoci init --layout inserted; umoci new --image inserted:1; umoci insert --image inserted:1 glibc /
        skopeo copy --dest-compress-format zstd oci:inserted oci:recompressed:example.com/base:1
        container=$(buildah from scratch); buildah copy $container glibc /
        buildah commit $container oci-archive:saved.tar
        stage image plain --base inserted -o own.tar.gz";
    contained(&sandbox, sandbox.script(script)).ok();
    for base in ["oci:inserted/", "recompressed:example.com/base:1", "saved.tar", "own.tar.gz"] {
        sandbox.stage("image plain -o out --at /srv/tree --base").arg(base).ok();
        podman_run(&sandbox, "oci:out:latest app").ok().stdout_has("the answer is 42");
    }
}

#[test]
fn a_layer_cannot_write_outside_its_root() {
    let sandbox = plain_tree();
    glibc_folder(&sandbox);
    sandbox.link("link/away", sandbox.path("outside")).write("file/libx.so", "");
    base_of(&sandbox, "glibc link");
    let add = |folder: &str| {
        sandbox.sh(&format!(
            "mkdir -p outside; tar -C file -Pcf layer.tar --transform 's,^,{folder}/,' libx.so
             umoci raw add-layer --image base:1 layer.tar"
        ))
    };
    add("away");
    image(&sandbox).ok();
    add("../..");
    image(&sandbox).exits(2).stderr_has("../../libx.so").stderr_has("outside");
    assert_eq!(sandbox.sh("ls outside").stdout, "");
}

#[test]
fn a_damaged_or_unfit_base_is_named_with_its_fault() {
    let sandbox = plain_tree();
    small_base(&sandbox);
    sandbox.sh("umoci gc --layout base; mv base whole");
    for (harm, cause) in [
        ("rm $layer", "is missing"),
        ("truncate -s 100 $layer", "it has 100 bytes"),
        ("truncate -s 900G $layer", "is damaged"),
        ("printf harm | dd of=$layer bs=1 seek=99 conv=notrunc", "its hash is"),
        ("rm $layer; mkfifo $layer", "not a regular file"),
        ("rm base/index.json", "not an OCI layout"),
        ("echo '{' > base/index.json", "index.json cannot be read"),
        ("truncate -s 1G base/index.json", "limit of 16 MiB"),
        ("sed -i 's,sha256:,sha256:../,' base/index.json", "is not a SHA-256"),
        ("umoci tag --image base:1 2", "its tags are: 1, 2"),
        ("umoci config --image base:1 --architecture s390x", "linux/s390x"),
    ] {
        sandbox.sh(&format!(
            "rm -rf base; cp -r whole base; layer=$(ls -S base/blobs/sha256/* | head -1); {harm}"
        ));
        image(&sandbox).exits(2).stderr_has("the base base: ").stderr_has(cause);
        assert!(!sandbox.path("out").exists());
    }
    sandbox
        .stage("image plain --base debian -o out")
        .exits(2)
        .stderr_has("starts with its registry");
    assert_tidy(&sandbox);
}
