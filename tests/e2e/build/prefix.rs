//! Merging, the manifest, and replacing a prefix.

use crate::support::*;

fn with_app() -> Sandbox {
    let s = Sandbox::healthy();
    s.sh("mkdir src; mv t src/app");
    s.folder_component("app", "version = '1.0'").build("").ok().statuses("app=built");
    s
}

#[test]
fn the_manifest_lists_each_file_and_holds_no_path_of_this_machine() {
    let s = with_app();
    let text = s.read("staging/share/stage/manifest.json");
    let manifest: serde_json::Value = serde_json::from_str(&text).unwrap();
    let app = manifest["files"]
        .as_array()
        .unwrap()
        .iter()
        .find(|file| file["path"] == "bin/app")
        .unwrap();
    assert_eq!(
        [&app["component"], &app["mode"], &app["sha256"]],
        ["app", "755", &s.sha256("staging/bin/app")]
    );
    assert_eq!(
        [&manifest["components"][0]["version"], &manifest["components"][0]["origins"][0]["kind"]],
        ["1.0", "folder"]
    );
    assert!(!text.contains("\"/") && !text.contains("stage-test-"));
}

#[test]
fn the_manifest_rule_sees_every_change_and_a_build_undoes_it() {
    let s = with_app();
    let (whole, store) = (s.snapshot("staging"), s.snapshot("store/v1/installed"));
    for (change, path, what) in [
        ("echo >> bin/app", "bin/app", "has changed"),
        ("rm bin/app", "bin/app", "has gone missing"),
        ("touch bin/stray", "bin/stray", "has been added"),
        ("chmod -x bin/app", "bin/app", "lost its execute bit"),
    ] {
        s.sh(&format!("cd staging; {change}"));
        s.verify("").finds(&[&format!("error manifest {path}")]).stdout_has(what);
        assert_eq!(s.snapshot("store/v1/installed"), store);
        s.build("").ok().statuses("app=cached");
        assert_eq!(s.snapshot("staging"), whole);
    }
}

#[test]
fn a_new_tree_takes_over_unchanged_files_and_a_rejected_one_shares_none() {
    let s = with_app();
    let inode = |tree: &str| s.script(&format!("stat -c '%i %h' {tree}/bin/app")).ok().stdout;
    let first = inode("staging");
    for note in ["1", "2"] {
        s.write("src/app/share/note", note).build("").ok();
        assert_eq!((inode("staging"), s.read("staging/share/note")), (first.clone(), note.into()));
    }
    s.link("src/app/lib/dangling", "absent").build("").exits(1);
    assert_eq!(inode("staging"), first);
    assert_ne!(inode("staging.rejected"), first);
}

#[test]
fn fix_undoes_an_artifact_upload_and_keeps_the_manifest_true() {
    let s = with_app();
    s.sh("cp -rL --no-preserve=mode staging uploaded");
    s.stage("fix uploaded").ok();
    assert_eq!(s.snapshot("uploaded"), s.snapshot("staging"));
    s.stage("fix uploaded --rpath").ok().stdout_has("RPATH");
    s.verify("uploaded").finds(&[]);
}

#[test]
fn with_nothing_to_do_the_prefix_is_not_touched() {
    let s = with_app();
    let stamps = || s.sh("find staging -printf '%i %C@\n'").stdout;
    let before = stamps();
    s.build("").ok().statuses("app=cached");
    assert_eq!(stamps(), before);
    assert_eq!(s.sh("ls -A | xargs").stdout.trim(), "home src stack staging store tmp");
}

#[test]
fn different_bytes_at_one_path_name_both_components() {
    let s = with_app();
    s.write("src/one/share/x", "same")
        .write("src/two/share/x", "same")
        .folder_component("one", "")
        .folder_component("two", "");
    s.build("").ok();
    let before = s.snapshot("staging");
    s.write("src/two/share/x", "other")
        .build("")
        .exits(1)
        .stdout_has("one and two install different things at share/x");
    s.sh("rm -r src/two/share; ln -s lib src/two/bin");
    s.build("").exits(1).stdout_has("app and two install different things at bin");
    assert_eq!(s.snapshot("staging"), before);
}

#[test]
fn a_tree_that_fails_verify_is_kept_aside_and_not_published() {
    let s = with_app();
    let before = s.snapshot("staging");
    s.sh("mv src/app/lib away");
    let ran = s.build("").env("LD_LIBRARY_PATH", s.path("away")).exits(1);
    ran.finds(&["error unresolved bin/app"]).stderr_has("the rejected tree is in staging.rejected");
    assert_eq!(s.snapshot("staging"), before);
    s.verify("staging.rejected").finds(&["error unresolved bin/app"]);
    s.sh("mv away src/app/lib");
    s.build("").ok();
    assert!(!s.path("staging.rejected").exists());
}

#[test]
fn a_later_verify_agrees_with_the_stacks_settings() {
    let s = Sandbox::new();
    s.library("src/a/lib/liba.so", "", "-l:libz.so.1 -z execstack").folder_component("a", "");
    s.write("stack/stack.toml", "rpath = true\n[verify]\nallow-host = ['libz']\nexceptions = [{ rule = 'exec-stack', path = 'lib/liba.so', reason = 'trampolines' }]");
    s.build("").ok().finds(&[]);
    s.verify("").finds(&[]);
    s.sh("readelf -ldW staging/lib/liba.so").stdout_has("RWE").stdout_has("(RPATH)");
}

#[test]
fn a_library_in_another_components_private_folder_is_reached() {
    let s = Sandbox::new();
    s.library("src/a/lib/private/libx.so.1", ANSWER, "").program(
        "src/b/bin/app",
        ASKS,
        "src/a/lib/private/libx.so.1",
    );
    s.folder_component("a", "").folder_component("b", "needs = ['a']").build("").ok();
    s.sh("staging/bin/app; stage verify");
}

#[test]
fn a_folder_that_stage_did_not_make_is_never_replaced() {
    let s = with_app();
    s.write("mine/notes", "precious")
        .write("file", "precious")
        .sh("mkdir empty; cp -a staging local; mkdir local/x; cd local/x; touch {1..1200}");
    for (prefix, why) in [
        ("mine", "stage did not make it"),
        ("file", "not a folder"),
        (".", "working folder"),
        ("local", "mostly files"),
    ] {
        s.build("--prefix").arg(prefix).exits(2).stderr_has(why);
    }
    s.build("--cache-dir staging/store").exits(2).stderr_has("the store is in it");
    assert_eq!(s.read("mine/notes") + &s.read("file"), "preciousprecious");
    s.stage_with_mounts(&[("empty", "/opt")], "build stack --prefix /opt")
        .exits(2)
        .stderr_has("mount point")
        .never_says("cached");
    s.build("--prefix empty").ok();
}

#[test]
fn a_prefix_may_be_spelled_in_any_way_and_the_umask_does_not_matter() {
    let s = with_app();
    s.sh("mkdir real; ln -s real linked");
    for prefix in ["with space/é/", "linked/inner", "linked/../other/.", "-dash"] {
        s.script("umask 077; stage build stack --prefix=\"$0\"").arg(prefix).ok();
        assert_eq!(s.snapshot(&format!("./{prefix}")), s.snapshot("staging"), "{prefix}");
    }
    s.sh("rm -r real/inner; stage build stack --prefix linked; test -L linked; real/bin/app");
}

#[test]
fn files_that_were_added_to_a_published_tree_are_moved_aside() {
    let s = with_app();
    let whole = s.snapshot("staging");
    s.write("staging/bin/mine", "1").write("staging/notes/deep/a", "2");
    s.build("").ok().stderr_has("staging.kept: bin/mine, notes");
    // `fix` swaps the folder, and another store has no record of it.
    s.stage("fix staging --rpath").ok();
    s.write("staging/log", "3").build("--cache-dir other").ok().stderr_has("staging.kept-1: log");
    assert_eq!(s.sh("cat staging.kept/{bin/mine,notes/deep/a} staging.kept-1/log").stdout, "123");
    assert_eq!(s.snapshot("staging"), whole);
    s.write("staging/share/stage/manifest.json", "damaged").write("staging/bin/mine", "4");
    s.build("").ok();
    assert_eq!(s.read("staging.kept-2/bin/mine"), "4");
}

#[test]
fn an_edited_file_is_set_aside_and_a_changed_mode_is_not() {
    let s = with_app();
    let whole = s.snapshot("staging");
    s.sh("chmod -x staging/bin/app; stage build stack; test ! -e staging.kept");
    s.sh("echo tuned > staging/bin/app; ln -sfn mine staging/lib/libx.so.1");
    s.build("")
        .ok()
        .stderr_has("moved what was edited in")
        .stderr_has("staging.kept: bin/app, lib/libx.so.1");
    assert_eq!(s.sh("cd staging.kept; cat bin/app; readlink lib/*").stdout, "tuned\nmine\n");
    assert_eq!(s.snapshot("staging"), whole);
}

#[test]
fn a_tree_and_a_store_entry_are_on_the_disk_before_they_get_their_names() {
    let s = with_app();
    s.write("src/app/share/new", "");
    s.sh("strace -f -y -o calls -e trace=fsync,rename,renameat,renameat2 stage build stack");
    let calls = s.read("calls");
    let first = |words: [&str; 2]| {
        let found = calls.lines().position(|line| words.iter().all(|word| line.contains(word)));
        found.unwrap_or_else(|| panic!("{words:?}\n{calls}"))
    };
    assert!(first(["fsync", "entry/tree/share/new"]) < first(["rename", "installed/raw-app"]));
    assert!(first(["fsync", "stage-new/share/new"]) < first(["rename", "RENAME_EXCHANGE"]));
}

#[test]
fn an_unpacked_archive_is_replaced_only_if_it_is_alone() {
    let s = with_app();
    s.sh("stage pack staging -o a.tar; mkdir alone local; tar -C alone -xf a.tar; tar -C local -xf a.tar; cp -a staging copy");
    s.build("--prefix alone").ok().never_says("warning");
    s.sh("tar -C alone -xf a.tar");
    for prefix in ["local", "copy", "alone"] {
        let before = s.write(format!("{prefix}/bin/mine"), "precious").snapshot(prefix);
        s.build("--prefix")
            .arg(prefix)
            .exits(2)
            .stderr_has("did not put there")
            .stderr_has("bin/mine");
        assert_eq!(s.snapshot(prefix), before);
    }
}

#[test]
fn a_prefix_that_contains_a_mount_or_an_input_is_refused() {
    let s = with_app();
    s.write("volume/model", "precious").sh("mkdir 'staging/my data'");
    s.script("bwrap --dev-bind / / --bind volume \"$PWD/staging/my data\" stage build stack")
        .exits(2)
        .stderr_has("staging/my data is a mount point");
    s.build("--remote-cache staging/shared").exits(2).stderr_has("the remote cache is in it");
    s.write("staging/extra/share/x", "precious");
    s.write("stack/extra.toml", "[[packages]]\npath = '../staging/extra'");
    s.build("").exits(2).stderr_has("a package is in it");
    assert_eq!(s.read("volume/model") + &s.read("staging/extra/share/x"), "preciousprecious");
}

#[test]
fn only_its_own_files_go_with_a_rejected_tree() {
    let s = with_app();
    s.sh("cp -a staging staging.rejected; echo 1 > staging.rejected/mine; mv src/app/lib away");
    s.build("").exits(1).stdout_has("staging.rejected-1");
    s.sh("echo 2 > staging.rejected-1/log; mv away src/app/lib");
    s.build("").ok().stderr_has("staging.rejected-1.kept: log");
    assert_eq!(s.sh("cat staging.rejected/mine staging.rejected-1.kept/log").stdout, "1\n2\n");
    assert!(!s.path("staging.rejected-1").exists());
}

#[test]
fn prune_removes_only_what_stage_made() {
    let s = with_app();
    s.sh("cd store/v1; for area in installed downloads scratch locks; do mkdir -p $area; echo mine > $area/notes; done");
    s.write("volume/model", "mine\n").sh("mkdir -p store/v1/builds/a-0123456789abcdef/data");
    s.sh("bwrap --dev-bind / / --bind volume $PWD/store/v1/builds/*/data stage cache prune --all");
    assert_eq!(
        s.sh("cat store/v1/*/notes volume/model; ls store/v1/installed").stdout,
        "mine\n".repeat(5) + "notes\n"
    );
}

#[test]
fn a_build_folder_in_a_layer_of_an_image_is_configured_again() {
    let s = Sandbox::new();
    let cmake = "file(WRITE ${CMAKE_BINARY_DIR}/out ${WORD})
        install(FILES ${CMAKE_BINARY_DIR}/out DESTINATION share)";
    s.project("a", "cmake.defines.WORD = 'old'", cmake).sh("mkdir lower image");
    let in_namespace = |mount: &str, flags: &str| {
        let script = format!("mount {mount} image; stage build stack --cache-dir image/s {flags}");
        s.cmd("unshare").words("-rm sh -ec").arg(script).ok();
        s.read("staging/share/out")
    };
    assert_eq!(in_namespace("--bind lower", ""), "old");
    for (word, flags) in [("new", ""), ("clean", "--clean")] {
        s.sh(&format!("mkdir {word} {word}-work"));
        let layers = format!("lowerdir=lower,upperdir={word},workdir={word}-work");
        let mount = format!("-t overlay overlay -o userxattr,{layers}");
        assert_eq!(in_namespace(&mount, &format!("-D a:WORD={word} {flags}")), word);
    }
}

#[test]
fn a_store_in_a_layer_of_an_image_is_built_on_and_pruned() {
    let s = Sandbox::new();
    s.write("src/a/share/data", "right").folder_component("a", "");
    s.build("--cache-dir lower/store").ok();
    s.sh("for file in lower/store/v1/installed/*/tree/share/data; do echo damage > $file; done; mkdir upper work image");
    let inside =
        "mount -t overlay overlay -o userxattr,lowerdir=lower,upperdir=upper,workdir=work image
        export STAGE_CACHE_DIR=$PWD/image/store
        stage build stack --prefix second; umount image; rm -r upper work; mkdir upper work
        mount -t overlay overlay -o userxattr,lowerdir=lower,upperdir=upper,workdir=work image
        stage cache prune --all; test -z \"$(ls -A image/store/v1/installed)\"";
    s.cmd("unshare").words("-rm sh -ec").arg(inside).ok();
    assert_eq!(s.read("second/share/data"), "right");
}

#[test]
fn an_edited_manifest_is_set_aside() {
    let s = with_app();
    let built = s.sha256("staging/bin/app");
    s.write("staging/bin/app", "mine");
    let vouch = format!(
        "sed -i s/{built}/{}/ staging/share/stage/manifest.json",
        s.sha256("staging/bin/app")
    );
    s.sh(&vouch);
    let edited = s.read("staging/share/stage/manifest.json");
    s.build("").ok().stderr_has("staging.kept: bin/app, share/stage/manifest.json\n");
    assert_eq!(s.read("staging.kept/share/stage/manifest.json"), edited);
    assert_eq!(s.read("staging.kept/bin/app"), "mine");
}
