//! A root file system as the base or the host, and what a container starts.

use serde_json::json;

use super::fixtures::*;
use super::gpu_fixtures::{bundle, library_with};

#[test]
fn a_root_folder_or_its_archive_is_a_base() {
    let s = plain_tree();
    glibc_folder(&s);
    s.sh(
        "mkdir -p glibc/{dev,tmp,home/u}; mkfifo glibc/home/pipe; touch glibc/dev/junk glibc/usr/su
          chmod 1777 glibc/tmp; chmod 4755 glibc/usr/su; chown 1000:100 glibc/home/u
          python3 -c 'import os; [os.setxattr(\"glibc/\" + p, \"user.k\", b\"v\" * 77) for p in (\"tmp\", \"usr/su\")]'
          tar -C glibc --exclude pipe -cJf root.tar.xz .",
    );
    for (base, image) in [("glibc", "from-folder"), ("root.tar.xz", "from-archive")] {
        s.stage(&format!("image plain --base {base} -o {image} --entrypoint [\"app\"]")).ok();
        podman_run(&s, &format!("oci:{image}")).ok().stdout_has("the answer is 42");
    }
    s.sh("umoci unpack --image from-folder:latest bundle >&2; cd bundle/rootfs
          echo $(stat -c '%a %u:%g' tmp usr/su home/u) dev/* home/*")
        .stdout_has("1777 0:0 4755 0:0 755 1000:100 dev/* home/u\n");
    s.sh("cd bundle/rootfs; python3 -c 'import os; print(*(len(os.getxattr(p, \"user.k\")) for p in (\"tmp\", \"usr/su\")))'")
        .stdout_has("77 77\n");

    let digest =
        || s.stage("image plain --base glibc -o again --format json").ok().json()["digest"].clone();
    let first = digest();
    s.sh("touch glibc/usr/su");
    assert_eq!(digest(), first);
    s.stage("image plain --base ./glibc:12 -o again").exits(2).stderr_has("has no tags");
    s.stage("image plain --base glibc -o glibc/tmp/image").exits(2).stderr_has("outside the base");
    s.sh("head -c 50000 root.tar.xz > cut.tar.xz; rm glibc/usr/lib/*/libc.so.6");
    s.stage("image plain --base cut.tar.xz -o again").exits(2).stderr_has("the base cut.tar.xz");
    s.stage("image plain --base glibc -o again").exits(1).stdout_has("libc.so.6");
    assert_tidy(&s);
}

#[test]
fn the_entrypoint_and_command_are_written_as_in_a_containerfile() {
    let s = plain_tree();
    small_base(&s);
    s.sh("umoci config --image base:1 --config.entrypoint old --config.cmd argument");
    let started = |flags: &[&str]| {
        let ran = flags
            .iter()
            .fold(s.stage("image plain --base base -o out"), |c, word| c.arg(word))
            .ok();
        let config = config_of(&s, "oci:out");
        (json!([config["config"]["Entrypoint"], config["config"]["Cmd"]]), ran)
    };
    assert_eq!(started(&[]).0, json!([["old"], ["argument"]]));
    let (words, ran) = started(&["--entrypoint", r#"["app", "a b"]"#]);
    assert_eq!(words, json!([["app", "a b"], null]));
    ran.never_says("warning");
    let (words, ran) = started(&["--entrypoint", "[]", "--cmd", "app | wc"]);
    assert_eq!(words, json!([null, ["/bin/sh", "-c", "app | wc"]]));
    ran.stdout_has("warning: a container starts /bin/sh, which is not in the image");
    s.stage("image plain -o out --cmd ['app']").exits(2).stderr_has("must be JSON");
}

#[test]
fn a_base_that_lacks_what_the_compiler_needs_is_named() {
    let s = plain_tree();
    glibc_folder(&s);
    s.stage("image plain --base glibc -o out").ok().never_says("warning");
    s.write("plain/bin/hipcc", "#!/usr/bin/perl\n").write(
        "v.toml",
        "exceptions = [{ rule = 'device-libs', path = '**', reason = 'a stand-in' }]",
    );
    let image =
        |flags: &str| s.stage("image plain --base glibc -o out --config v.toml").words(flags).ok();
    image("")
        .stdout_has("bin/hipcc cannot build programs in this image")
        .stdout_has("install g++ perl there");
    image("--only-app bin/app").never_says("cannot build");
    s.sh("tar -c /usr/include/{features.h,c++/*/cmath} /usr/lib/*/crt1.o /usr/bin/{ld,perl} \
              /usr/lib/gcc/*/*/crtbeginS.o /usr/share/perl/*.*.*/File/Copy.pm | tar -C glibc -x");
    image("").never_says("cannot build");
}

#[test]
fn an_archive_is_verified_for_another_machine_and_an_image_for_a_gpu() {
    let s = plain_tree();
    s.library("host/usr/lib/x86_64-linux-gnu/libnewer.so.1", "", "").make_host();
    s.library("plain/lib/libuser.so", "", "host/usr/lib/x86_64-linux-gnu/libnewer.so.1");
    let pack = |flags: &str| s.stage("pack plain -o out.tar --allow-host libnewer").words(flags);
    pack("").exits(1).stdout_has("libnewer.so.1");
    pack("--sysroot host").ok();

    library_with(&s, "plain/lib/libuser.so", "", &[(".hip_fatbin", &bundle(&s, &["gfx90a"]))]);
    s.stage("image plain -o out --gpu gfx90a").ok();
    s.stage("image plain -o out --gpu gfx942").exits(1).stdout_has("has no code for gfx942");
}
