//! Every command opens a folder, an archive, a wheel and an image alike. umoci referees the layers.

use serde_json::{Value, json};

use crate::support::*;

const WHEEL: &str = "x-1-py3-none-any.whl";

/// The healthy tree `t`, in each form.
fn forms() -> (Sandbox, [&'static str; 5]) {
    let s = Sandbox::healthy();
    s.write("t/lib/x.py", "1").write("t/share/note", "1");
    s.sh(&format!(
        "stage pack t -o t.tar.zst; stage image t -o img --tag 1; stage image t -o img.tar
        cd t; cp -aL . ../flat; cd ../flat; python3 -m zipfile -c ../{WHEEL} *"
    ));
    (s, ["t.tar.zst", "img", "img:1", "img.tar", WHEEL])
}

#[test]
fn each_command_works_on_each_form() {
    let (s, forms) = forms();
    for form in forms {
        s.verify(form).finds(&[]);
        s.stage("targets").arg(form).ok().stdout_has(&format!("{form}: "));
        s.stage("resolve").arg(form).ok().stdout_has(&format!("libx.so.1 => {form}/lib/libx.so.1"));
        let folder = if form == WHEEL { "flat" } else { "t" };
        s.sh(&format!(
            "stage diff {folder} {form}; stage run {form} -- app
            stage pack {form} -o again.tar; stage diff {folder} again.tar"
        ));
    }
    s.sh("stage image t.tar.zst -o again; stage diff again t");
    s.write("a.c", "int main() {}");
    for words in ["doctor @", "smoke @", "test @ a.c --gpu gfx90a -o out"] {
        let [of_folder, of_image] =
            ["t", "img.tar"].map(|one| s.stage(&words.replace('@', one)).run());
        assert_eq!(of_image.code, of_folder.code, "{of_image}");
        of_image.never_says("os error 20");
    }
    assert_eq!(s.sh("ls -A tmp").stdout, "source.c\n");
}

#[test]
fn a_component_is_built_onto_an_image_or_a_wheel() {
    let (s, _) = forms();
    s.write("data/share/data", "1").write("stack/data.toml", "packages = [{ path = '../data' }]");
    for form in ["img:1", "img.tar", WHEEL] {
        s.sh(&format!(
            "stage build ./stack --onto {form} --prefix out; out/bin/app; cat out/share/data"
        ));
    }
    s.sh("mkdir dist; cp t.tar.zst dist");
    s.stage("build ./stack --onto dist --prefix out")
        .exits(2)
        .stderr_has("still packed: t.tar.zst");
}

#[test]
fn what_needs_a_lasting_folder_says_how_to_get_one() {
    let (s, _) = forms();
    for command in ["fix", "env"] {
        for (form, help) in
            [("t.tar.zst", "tar -xf t.tar.zst"), ("img", "stage pack img"), (WHEEL, "unzip")]
        {
            s.stage(command).arg(form).exits(2).stderr_has(help);
        }
    }
}

#[test]
fn a_folder_of_downloads_is_no_clean_tree() {
    let (s, _) = forms();
    for (index, packed) in ["t.tar.zst", WHEEL, "img.tar", "img"].into_iter().enumerate() {
        s.sh(&format!(
            "mkdir -p d{index}/job; cp -r {packed} d{index}/job; echo 1 > d{index}/SHA256SUMS"
        ));
        s.verify(&format!("d{index}")).finds(&["error nothing-checked "]);
    }
    for words in
        ["targets d0", "resolve d0", "fix d0", "env d0", "run d0 -- true", "pack d0 -o x.tar"]
    {
        s.stage(words).exits(2).stderr_has("d0: it holds no tree").stderr_has("job/t.tar.zst");
    }
    s.stage("diff d0 d0").ok().stdout_has("not checked: of the old input, what is packed in job/");
    s.sh("tar -cf twice.tar t.tar.zst; python3 -m zipfile -c y-1-py3-none-any.whl t.tar.zst");
    s.verify("twice.tar").finds(&["error nothing-checked "]);
    s.verify("y-1-py3-none-any.whl").finds(&["warning nothing-checked "]);
    s.sh("cp y-1-py3-none-any.whl y.zip");
    s.stage("verify y.zip").exits(2).stderr_has("y.zip is a zip archive");
    // Beside the files of a tree, an archive is data.
    s.sh("mkdir -p data/share; cp t.tar.zst data/share; echo 1 > data/share/table");
    s.verify("data").finds(&[]);
}

#[test]
fn a_wheels_python_files_are_compared() {
    let (s, _) = forms();
    s.sh("cd flat; echo 2 > lib/x.py; python3 -m zipfile -c ../x-2-py3-none-any.whl *");
    s.stage("diff x-2-py3-none-any.whl").arg(WHEEL).exits(1).stdout_has("changed   lib/x.py");
}

/// Makes the image `to` of the image `from`, with one more layer: what `script` does to its root.
fn add_layer(s: &Sandbox, from: &str, to: &str, script: &str) {
    s.sh(&format!(
        "umoci unpack --rootless --image img:{from} bundle; (cd bundle/rootfs; {script})
        umoci repack --image img:{to} bundle; rm -rf bundle"
    ));
}

#[test]
fn an_image_is_judged_as_the_system_that_its_layers_make() {
    let s = Sandbox::healthy();
    s.make_host().library("host/usr/lib/libbase.so.1", "", "");
    s.library("t/lib/libuser.so", "", "host/usr/lib/libbase.so.1");
    s.stage("image t --base host --at /opt/rocm-9 --allow-host libbase -o img --tag 1").ok();
    // This machine has no libbase.
    s.verify("t").finds(&["error unresolved lib/libuser.so"]);
    s.verify("img").finds(&[]).stderr_has("the tree at /opt/rocm-9");
    s.stage("resolve img")
        .ok()
        .stdout_has("/opt/rocm-9/lib/libuser.so\n")
        .stdout_has("=> /usr/lib/libbase");

    add_layer(&s, "1", "no-base", "rm usr/lib/libbase.so.1");
    s.verify("img:no-base").finds(&["error unresolved lib/libuser.so"]);
    let ran =
        s.stage("diff img:1 img:no-base").exits(1).stdout_has("outside the tree: /usr/lib/libbase");
    ran.stdout_has("breaking  ld.so does not find libbase.so.1");
    s.stage("diff t img:1")
        .ok()
        .stdout_has("not checked: of the new input, the image around /opt/rocm-9");

    add_layer(&s, "no-base", "moved", "mkdir more; cp ../../host/usr/lib/libbase.so.1 more");
    s.sh("umoci config --image img:moved --tag path --config.env LD_LIBRARY_PATH=/more");
    s.verify("img:moved").finds(&["error unresolved lib/libuser.so"]);
    s.verify("img:path").finds(&[]);
    s.stage("diff img:moved img:path").exits(1).stdout_has("the image's settings changed: Env");

    add_layer(
        &s,
        "1",
        "edited",
        "cd opt/rocm-9; rm -r bin lib/libx.so.1.2; mkdir empty; echo 1 > bin",
    );
    s.sh(
        "umoci insert --rootless --opaque --image img:edited --tag opaque host/etc /opt/rocm-9/lib",
    );
    for tag in ["edited", "opaque"] {
        s.sh(&format!(
            "umoci unpack --rootless --image img:{tag} {tag}; stage diff {tag}/rootfs/opt/rocm-9 img:{tag}"
        ));
    }

    // With no label, the tree is where the image's ROCm is.
    add_layer(&s, "1", "foreign", "ln -s /opt/rocm-9 opt/rocm");
    s.sh("umoci config --image img:foreign --clear config.labels --clear config.env");
    s.verify("img:foreign").finds(&[]).stderr_has("the tree at /opt/rocm-9");
    add_layer(&s, "1", "gone", "rm -r opt/rocm-9");
    s.stage("verify img:gone").exits(2).stderr_has("puts the tree at /opt/rocm-9");
}

#[test]
fn no_image_of_several_is_passed_over_in_silence() {
    let s = Sandbox::healthy();
    s.sh("stage image t -o img; rm t/bin/app; stage image t -o img --tag 2");
    s.stage("verify img")
        .exits(2)
        .stderr_has("it holds 2 images: latest, 2")
        .stderr_has("PATH:TAG");
    s.stage("verify img:3").exits(2).stderr_has("no image tagged `3`; its tags are: latest, 2");

    let mut index: Value = serde_json::from_str(&s.read("img/index.json")).unwrap();
    let digest = index["manifests"][0]["digest"].as_str().unwrap().to_owned();
    s.stage(&format!("diff img:{digest} img:latest")).ok();
    index["manifests"][1]["platform"] = json!({ "os": "linux", "architecture": "s390x" });
    s.write("img/index.json", index.to_string());
    s.verify("img").finds(&["warning nothing-checked "]).stdout_has("the image for linux/s390x");
    s.stage("targets img").ok().stderr_has("not read: the image for linux/s390x");
    s.stage("diff img img").ok().stdout_has("the image for linux/s390x");
    s.stage("verify img:2").exits(2).stderr_has("it has no image for linux/");
}

#[test]
fn an_image_that_lacks_a_part_is_an_error() {
    let s = Sandbox::healthy();
    s.stage("image t -o whole").ok();
    for blob in s.sh("ls whole/blobs/sha256").stdout.lines() {
        for (harm, cause) in [("rm", "is missing"), ("truncate -s 9", "is damaged")] {
            s.sh(&format!("rm -rf img; cp -r whole img; {harm} img/blobs/sha256/{blob}"));
            s.stage("verify img")
                .exits(2)
                .stderr_has(&format!("img: the blob sha256:{blob} {cause}"));
        }
    }
    s.sh("rm img/index.json");
    s.stage("verify img").exits(2).stderr_has("it has no index.json");
}

#[test]
fn a_download_that_failed_is_not_clean() {
    let s = Sandbox::healthy();
    // Two folders' headers, and nothing after them.
    s.sh("tar -C t --no-recursion -cf all.tar bin lib; head -c 1024 all.tar > cut.tar; gzip -k cut.tar");
    for cut in ["cut.tar", "cut.tar.gz"] {
        s.stage("verify").arg(cut).exits(2).stderr_has("cut short: no end marker follows entry 2");
    }
    for (name, text) in [
        ("rocm.tar.gz", ""),
        ("rocm-6.4.TGZ", "<html>"),
        ("rocm.whl.part", "P"),
        ("install.sh", "#!/bin/sh\nexit\n\0"),
    ] {
        s.write(format!("d/{name}"), text).verify("d").finds(&["error nothing-checked "]);
        s.sh("rm -r d");
    }
}

#[test]
fn what_stands_in_for_a_library_is_corrupt() {
    let pointer = "version https://git-lfs.github.com/spec/v1\nsize 9\n";
    for (path, text) in
        [("lib/liby.so", pointer), ("bin/tool", pointer), ("lib/liby.so.1", "<p> 404")]
    {
        let s = Sandbox::healthy();
        s.write(format!("t/{path}"), text).verify("t").finds(&[&format!("error malformed {path}")]);
    }
}

#[test]
fn a_wheels_scripts_are_installed_apart_from_its_packages() {
    for (folder, way, expected) in [
        ("x-1.data/scripts", "../../x", &["error runpath x-1.data/scripts/app"][..]),
        ("x-1.data/platlib/x/bin", "..", &[]),
    ] {
        let s = Sandbox::new();
        let flags = format!("w/x/libx.so -Wl,-rpath,$ORIGIN/{way}");
        s.library("w/x/libx.so", ANSWER, "").program(&format!("w/{folder}/app"), ASKS, &flags);
        s.sh(&format!("cd w; python3 -m zipfile -c ../{WHEEL} *"));
        s.verify(WHEEL).finds(expected);
    }
}

#[test]
fn a_wheels_search_lists_count_from_where_pip_installs_each_file() {
    for (user, folder, way, is_reached) in [
        ("x/app", "x-1.data/data/lib", "../../..", true),
        ("x/app", "x-1.data/data/lib", "../../../../lib", true),
        ("x/app", "x-1.data/data/lib", "../../lib", false),
        ("x/app", "x-1.data/data/lib", "../x-1.data/data/lib", false),
        ("x-1.data/scripts/app", "x-1.data/data/lib", "../lib", true),
        ("x-1.data/scripts/app", "x-1.data/data/lib", "../data/lib", false),
        ("x-1.data/data/bin/app", "x-1.data/data/lib", "../lib", true),
        ("x-1.data/scripts/app", "x", "../lib/python3.11/site-packages/x", true),
    ] {
        let (s, library) = (Sandbox::new(), format!("w/{folder}/libx.so"));
        let flags = format!("{library} -Wl,-rpath,$ORIGIN/{way}");
        s.library(&library, ANSWER, "").program(&format!("w/{user}"), ASKS, &flags);
        s.write("w/x-1.dist-info/WHEEL", "")
            .sh(&format!("cd w; python3 -m zipfile -c ../{WHEEL} *"));
        let error = format!("error runpath {user}");
        s.verify(WHEEL)
            .finds((!is_reached).then_some(&*error).as_slice())
            .never_says("add $ORIGIN");
    }
}
