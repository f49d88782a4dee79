//! Odd names, odd files, mistakes in the command, a full disk and an ordinary user.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;

use super::fixtures::*;
use crate::support::{Cmd, STAGE, Sandbox};

/// `stage` as a user who owns the sandbox and is not root.
fn as_ordinary_user(sandbox: &Sandbox, words: &str) -> Cmd {
    const NOBODY: u32 = 65534;
    if !rustix::process::geteuid().is_root() {
        return sandbox.stage(words);
    }
    let script = format!("[ -e stage ] || cp \"$STAGE\" .; chown -hR {NOBODY}:{NOBODY} .");
    sandbox.script(&script).env("STAGE", STAGE).ok();
    let mut command = sandbox.cmd(sandbox.path("stage")).words(words);
    command.0.uid(NOBODY).gid(NOBODY);
    command
}

#[test]
fn odd_names_arrive_unchanged() {
    let sandbox = staged_tree();
    let names: [&[u8]; 6] =
        [b"caf\xe9", "é ü".as_bytes(), b"a\nb", b"'$(x);\"<y>::", b"back\\x41slash", b"-rf"];
    for name in names {
        sandbox.write(sandbox.path("app/share").join(OsStr::from_bytes(name)), name);
    }
    sandbox.sh("stage build ./stack --prefix 'pré fix'; ln -s 'pré fix' link
        stage pack link/ -o 'new földer/a b.tar.zst'; stage image link/ -o 'new földer/image/'
        mkdir out; tar -C out -xf new*/*.zst; umoci unpack --rootless --image new*/image bundle
        for tree in out bundle/rootfs/opt/stage; do
            stage verify $tree --deny-warnings; diff -r link/ $tree -x stage
        done");
}

#[test]
fn mistakes_in_the_command_are_named_before_anything_is_written() {
    let sandbox = plain_tree();
    sandbox.write("mine/notes", "").link("way-in", "plain/lib").sh("mkdir empty; mkfifo pipe.tar");
    let before = sandbox.sh("find .").stdout;
    for (words, cause) in [
        ("pack absent -o a.tar", "absent: No such file"),
        ("pack mine/notes -o a.tar", "mine/notes: the archive is empty"),
        ("pack empty -o a.tar", "empty: the folder is empty"),
        ("pack plain -o a.zip", "must end in .tar.zst"),
        ("pack plain -o plain/a.tar", "outside the prefix"),
        ("pack plain -o way-in/new/a.tar", "outside the prefix"),
        ("pack plain -o pipe.tar", "pipe.tar: exists"),
        ("pack plain -o mine/notes/a.tar", "mine/notes"),
        ("pack plain -o a.tar.gz --level 10", "levels 1 to 9"),
        ("pack plain -o a.tar --strip all --debug-output ./a.tar", "both archives"),
        ("pack plain -o a.tar --strip none --debug-output b.tar", "--strip"),
        ("image plain", "--output"),
        ("image plain -o mine", "not an OCI layout"),
        ("image plain -o plain/image", "outside the prefix"),
        ("image plain -o a.tar --strip all --debug-output a.tar", "both archives"),
        ("image plain -o out --base mine", "not an OCI layout"),
        ("image plain -o out --base pipe.tar", "not a regular file"),
        ("image plain -o out --base plain/bin/app", "not a tar archive"),
        ("image plain -o out --base oci:absent", "no such folder"),
        ("image plain -o out --at opt", "absolute path"),
        ("image plain -o out --env NAME", "NAME=VALUE"),
        ("image plain -o out --tag a/b", "not a tag"),
        ("image plain --push localhost:1/Team", "not a repository"),
    ] {
        sandbox.stage(words).exits(2).stderr_has(cause);
    }
    assert_eq!(sandbox.sh("find .").stdout, before);
}

#[test]
fn what_cannot_be_shipped_is_named() {
    let sandbox = plain_tree();
    sandbox.sh("mkfifo plain/pipe");
    for words in ["pack plain -o a.tar", "image plain -o out"] {
        sandbox.stage(words).exits(2).stderr_has("plain/pipe").stderr_has("FIFO");
    }
    sandbox.sh("rm plain/pipe; ln -s loop plain/loop");
    sandbox.stage("pack plain -o a.tar").exits(1).stdout_has("error[symlink]");
    sandbox.sh("rm plain/loop; touch plain/.wh.lib");
    sandbox.stage("image plain -o out").exits(2).stderr_has(".wh.lib");
    assert_eq!(sandbox.sh("ls").stdout, "home\nplain\ntmp\n");
    assert_tidy(&sandbox);
}

#[test]
fn an_ordinary_user_gets_the_same_bytes_and_hears_of_an_unreadable_file() {
    let sandbox = staged_tree();
    glibc_folder(&sandbox);
    sandbox.sh("chmod 555 glibc/usr/lib");
    base_of(&sandbox, "glibc");
    sandbox.sh("chmod 755 glibc/usr/lib");
    for (command, file) in [("pack --strip all", "tar.zst"), ("image --base base", "tar")] {
        sandbox.stage(&format!("{command} -o first.{file}")).ok();
        as_ordinary_user(&sandbox, &format!("{command} -o second.{file}")).ok();
        sandbox.sh(&format!("cmp first.{file} second.{file}"));
    }
    sandbox.sh("rm -r staging/share/stage; chmod 0 staging/include/core.h; mkdir -m 555 locked");
    as_ordinary_user(&sandbox, "pack -o a.tar").exits(2).stderr_has("core.h: Permission denied");
    as_ordinary_user(&sandbox, "image -o locked/out").exits(2).stderr_has("locked");
    assert_tidy(&sandbox);
}

#[test]
fn a_full_disk_leaves_nothing_behind() {
    let sandbox = plain_tree();
    sandbox.sh("head -c 3M /dev/urandom > plain/noise; mkdir small");
    for words in
        ["pack plain -o small/a.tar.zst", "pack plain -o small/a.tgz", "image plain -o small/out"]
    {
        let script = format!("stage {words} || echo code $?; ls -A small");
        let mount = sandbox.cmd("bwrap").words("--dev-bind / / --size 1048576 --tmpfs");
        let ran = mount.arg(sandbox.path("small")).words("sh -c").arg(script).ok();
        assert_eq!(ran.stderr_has("No space left").stderr_has("small").stdout, "code 2\n");
    }
}

/// Starts packing a file that takes minutes, and runs `then` once bytes are being written.
fn while_packing(sandbox: &Sandbox, then: &str) -> Cmd {
    sandbox.script(&format!(
        "truncate -s 15G plain/long; stage pack plain -o a.tar.gz --level 9 & pack=$!
         until [ -n \"$(find . -path './.stage-tmp-*' -size +1k -type f)\" ]; do kill -0 $pack; done
         {then}; wait $pack"
    ))
}

#[test]
fn a_run_that_is_stopped_or_whose_file_shrinks_leaves_no_archive() {
    let sandbox = plain_tree();
    while_packing(&sandbox, "truncate -s 0 plain/long")
        .exits(2)
        .stderr_has("plain/long: it changed");
    while_packing(&sandbox, "kill $pack").exits(143);
    assert_tidy(&sandbox);
    while_packing(&sandbox, "kill -9 $pack").exits(137);
    assert!(!sandbox.path("a.tar.gz").exists());
    sandbox.sh("rm plain/long; stage pack plain -o a.tar.gz");
    assert_tidy(&sandbox);
}

#[test]
fn a_file_too_large_to_be_unpacked_is_not_packed() {
    let sandbox = plain_tree();
    sandbox.sh("truncate -s 17G plain/huge");
    sandbox.stage("pack plain -o a.tar.zst").exits(2).stderr_has("plain/huge").stderr_has("16 GiB");
}
