use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::Sandbox;

/// Runs `stage image` on `staging` and `base`, and returns its report.
#[track_caller]
fn image(sandbox: &Sandbox, words: &str) -> Value {
    sandbox.stage("image staging --base base --format json").words(words).ok().json()
}

fn field<'a>(layers: &'a Value, name: &str) -> Vec<&'a str> {
    layers["layers"].as_array().unwrap().iter().map(|own| own[name].as_str().unwrap()).collect()
}

#[test]
fn skopeo_and_umoci_accept_it_and_the_tree_in_it_verifies() {
    let sandbox = staged_tree();
    small_base(&sandbox);
    for compression in ["gzip", "zstd", "none"] {
        let made =
            image(&sandbox, &format!("-o out --tag {compression} --compression {compression}"));
        let seen = sandbox.sh(&format!("skopeo inspect oci:out:{compression}")).json();
        assert_eq!(seen["Digest"], made["digest"]);
        // A copy checks each blob against its digest.
        sandbox.sh(&format!("skopeo copy oci:out:{compression} dir:copy"));
    }
    sandbox.sh("umoci stat --image out:gzip; umoci unpack --rootless --image out:gzip bundle");
    sandbox.stage("verify bundle/rootfs/opt/stage --format json").ok().finds(&[]);
    sandbox.sh("diff -r --no-dereference staging bundle/rootfs/opt/stage -x stage
                grep -q CycloneDX bundle/rootfs/opt/stage/share/stage/sbom.cdx.json");
    assert_tidy(&sandbox);
}

#[test]
fn the_same_input_gives_the_same_digest_and_a_change_renews_only_its_layer() {
    let sandbox = staged_tree();
    small_base(&sandbox);
    let first = image(&sandbox, "-o out");
    assert_eq!(field(&first, "name"), ["core", "app", "manifest and SBOM"]);
    sandbox.sh("umask 077; mv staging old; cp -dr old staging; mv base b; cp -r b base");
    assert_eq!(image(&sandbox, "-o other.tar")["digest"], first["digest"]);

    sandbox.write("app/share/core/extra.txt", "in a folder of core's").stage("build ./stack").ok();
    let later = sandbox.stage("image staging --base base --format json -o out");
    let later = later.env("SOURCE_DATE_EPOCH", "1700000000").ok().json();
    let (before, after) = (field(&first, "digest"), field(&later, "digest"));
    let is_same: Vec<bool> = before.iter().zip(&after).map(|(old, new)| old == new).collect();
    assert_eq!(is_same, [true, false, false]);
    assert_eq!(config_of(&sandbox, "oci:out")["created"], "2023-11-14T22:13:20Z");
}

#[test]
fn a_layout_keeps_other_tags_and_loses_the_blobs_of_a_replaced_image() {
    let sandbox = staged_tree();
    small_base(&sandbox);
    image(&sandbox, "-o base --tag latest");
    for (text, tag) in [("one", "kept"), ("two", "moving"), ("three", "moving")] {
        sandbox.write("app/note", text).stage("build ./stack").ok();
        sandbox.stage("image staging --base base:1 -o out --tag").arg(tag).ok();
    }
    sandbox.sh("ls out/blobs/sha256 > before; umoci gc --layout out; ls out/blobs/sha256 | cmp - before
                for image in base:1 base:latest out:kept out:moving; do skopeo copy oci:$image dir:copy; done");
}

#[test]
fn runs_side_by_side_each_add_their_tag() {
    let sandbox = plain_tree();
    let tags = sandbox.sh("for tag in a b c d; do stage image plain -o out --tag $tag >&2 & done
                           wait; umoci ls --layout out | sort | xargs");
    assert_eq!(tags.stdout, "a b c d\n", "{tags}");
    assert_tidy(&sandbox);
}

#[test]
fn variables_and_labels_put_the_tree_first_and_keep_the_rest_of_the_base() {
    let sandbox = staged_tree();
    small_base(&sandbox);
    sandbox.sh("umoci config --image base:1 --config.user 7 --config.label maker=someone \
                --config.env PATH=/opt/rocm/bin:/usr/bin --config.env LANG=C \
                --config.env LD_LIBRARY_PATH=/opt/rocm-6.4.1/lib --config.env HSA_PATH=/opt/rocm");
    let text = "a=\"b\" $c;\n<d>";
    let make = sandbox.stage("image staging --base base -o out --at /srv//tree/ --label");
    make.arg(format!("note={text}")).arg("--env").arg(format!("NOTE={text}")).ok();

    let config = &config_of(&sandbox, "oci:out")["config"];
    let variables = config["Env"].as_array().unwrap();
    for wanted in [
        "PATH=/srv/tree/bin:/usr/bin",
        "LD_LIBRARY_PATH=/srv/tree/lib",
        "ROCM_PATH=/srv/tree",
        "LANG=C",
        &format!("NOTE={text}"),
    ] {
        assert!(variables.contains(&json!(wanted)), "{wanted} is not in {variables:?}");
    }
    assert!(!config.to_string().contains("/opt/rocm"), "{config}");
    let labels = &config["Labels"];
    assert_eq!([&config["User"], &labels["maker"], &labels["note"]], ["7", "someone", text]);
    assert_eq!(labels["rocm-stage.component.core"], "1.2");
    assert_eq!(labels["rocm-stage.sbom"], "/srv/tree/share/stage/sbom.cdx.json");
    sandbox
        .sh("skopeo inspect oci:base")
        .stdout_has(labels["org.opencontainers.image.base.digest"].as_str().unwrap());
}

#[test]
fn an_archive_is_loaded_and_run_under_its_name() {
    let sandbox = staged_tree();
    small_base(&sandbox);
    image(&sandbox, "-o a.tar --name example.com/team/app:7 --strip all --debug-output debug.tar");
    sandbox.sh("skopeo copy docker-archive:a.tar dir:one; skopeo copy oci-archive:a.tar dir:two");
    sandbox.sh("tar -tf debug.tar").stdout_has(".build-id/");
    podman(&sandbox, "load -i a.tar").ok();
    podman_run(&sandbox, "--pull never example.com/team/app:7 app")
        .ok()
        .stdout_has("the answer is 42");
}

#[test]
fn the_run_line_passes_the_devices_and_their_groups_by_number() {
    let sandbox = staged_tree();
    small_base(&sandbox);
    let name = "it's $HOME; a.tar";
    let made =
        sandbox.stage("image --base base --name rocm:1 --format json -o").arg(name).ok().json();
    sandbox.sh("mkdir -p dev/dri; touch dev/kfd dev/dri/renderD128 dev/dri/renderD129
                chgrp 44 dev/kfd; chgrp 109 dev/dri/*");
    let script = format!("docker() {{ printf '[%s]' \"$@\"; }}; {}", made["run"].as_str().unwrap());
    let words =
        sandbox.cmd("bwrap").words("--ro-bind / / --ro-bind dev /dev bash -c").arg(script).ok();
    let expected = format!(
        "[load][-i][{name}][run][--rm][-it][--device][/dev/kfd][--device][/dev/dri]\
         [--group-add][109][--group-add][44][localhost/rocm:1]"
    );
    assert_eq!(words.stdout, expected);

    sandbox
        .stage("image staging --base base -o out")
        .ok()
        .stdout_has("podman run")
        .stdout_has(" oci:out:latest");
    podman_run(&sandbox, "oci:out:latest app").ok().stdout_has("the answer is 42");
}

#[test]
fn with_no_base_it_holds_the_tree_alone() {
    let sandbox = plain_tree();
    sandbox.stage("image plain -o out").ok().stdout_has("it has no base");
    sandbox.sh("umoci unpack --rootless --image out bundle; diff -r plain bundle/rootfs/opt/stage");
    assert_eq!(sandbox.sh("ls bundle/rootfs").stdout, "opt\n");
}
