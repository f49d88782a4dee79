//! Prebuilt packages of each kind.

use crate::support::*;

fn from_file(s: &Sandbox, file: &str) -> Cmd {
    s.write("stack/p.toml", format!("[[packages]]\npath = '../{file}'")).build("")
}

#[test]
fn every_kind_of_tar_gives_the_same_files_as_the_folder() {
    let s = Sandbox::healthy();
    let files = || s.snapshot("staging/lib") + &s.snapshot("staging/bin");
    from_file(&s, "t").ok();
    let expected = files();
    for ending in ["tar", "tar.gz", "tar.zst", "tar.xz", "tar.bz2"] {
        s.sh(&format!("tar -caf p.{ending} t; rm -r staging"));
        from_file(&s, &format!("p.{ending}")).ok();
        assert_eq!(files(), expected, "{ending}");
    }
    s.sh("staging/bin/app");
}

#[test]
fn a_deb_moves_from_usr_and_its_multiarch_folder() {
    let s = Sandbox::new();
    s.library("d/usr/lib/x86_64-linux-gnu/libx.so.1", ANSWER, "")
        .link("d/usr/lib/x86_64-linux-gnu/libx.so", "/lib/x86_64-linux-gnu/libx.so.1");
    s.program("d/usr/bin/app", ASKS, "d/usr/lib/x86_64-linux-gnu/libx.so.1");
    s.write(
        "d/DEBIAN/control",
        "Package: x\nVersion: 1:2.3-4\nArchitecture: amd64\nMaintainer: none\nDescription: x\n",
    );
    s.sh("mkdir -p archive/pool; chmod 755 d/DEBIAN; dpkg-deb -b d archive/pool/x.deb");
    let hash = s.sha256("archive/pool/x.deb");
    s.write("stack/x.toml", format!("[[packages]]\ndeb = 'pool/x.deb'\nsha256 = '{hash}'"));
    s.build("").env("STAGE_DEB_MIRROR", s.path("archive")).ok();
    s.sh("staging/bin/app; test -f staging/lib/libx.so; cat staging/share/stage/manifest.json")
        .stdout_has("1:2.3-4")
        .stdout_has(&hash);
}

#[test]
fn a_deb_under_opt_rocm_moves_to_the_top_unless_the_recipe_keeps_opt() {
    let s = Sandbox::new();
    s.library("d/opt/rocm-6.4.1/lib/libx.so.1", ANSWER, "-Wl,-rpath,/opt/rocm-6.4.1/lib");
    s.program("d/opt/rocm-6.4.1/bin/app", ASKS, "d/opt/rocm-6.4.1/lib/libx.so.1");
    s.link("d/opt/rocm", "rocm-6.4.1").link("d/usr/bin/app", "/opt/rocm/bin/app");
    s.link("d/opt/rocm-6.4.1/lib/libx.so", "/opt/rocm-6.4.1/lib/libx.so.1");
    s.write("d/opt/rocm-6.4.1/share/x", "").write("d/usr/share/doc/x/copyright", "");
    s.write(
        "d/DEBIAN/control",
        "Package: x\nVersion: 1\nArchitecture: all\nMaintainer: <a@example.com>\nDescription: x\n",
    );
    s.sh("chmod 755 d/DEBIAN; dpkg-deb -b d x_1_all.deb");
    let build = |top: &str, more: &str| {
        s.write("stack/x.toml", format!("{top}\n[[packages]]\npath = '../x_1_all.deb'\n{more}"))
            .build("")
    };
    let listed = |top: &str, more: &str| {
        build(top, more).ok();
        s.sh("cd staging; find . ! -type d ! -path './share/stage/*' | sort | xargs").stdout
    };
    assert_eq!(
        listed("", ""),
        "./bin/app ./lib/libx.so ./lib/libx.so.1 ./share/doc/x/copyright ./share/x\n"
    );
    s.sh("staging/bin/app; test -f staging/lib/libx.so; stage pack staging -o a.tar");
    s.sh("tar -xOf a.tar --wildcards '*sbom.cdx.json'")
        .stdout_has("x_1_all.deb")
        .never_says("pkg:deb");
    assert_eq!(listed("", "include = ['share']"), "./share/doc/x/copyright ./share/x\n");
    let unsaid = build("", "include = ['opt/*/share']").exits(2);
    unsaid
        .stderr_has("x.toml:4: the recipe names `opt/*/share`")
        .stderr_has("add `keep-opt = true`");
    assert_eq!(
        listed("keep-opt = true", "include = ['opt/*/share']"),
        "./opt/rocm-6.4.1/share/x ./share/doc/x/copyright\n"
    );
}

#[test]
fn a_package_that_is_edited_during_the_build_is_not_stored_under_its_old_key() {
    for package in ["p", "p.tar"] {
        let s = Sandbox::new();
        let save = "echo $0 > p/share/data; tar -C p -cf p.tar share";
        s.sh("mkdir -p p/share");
        s.script(save).arg("first").ok();
        // The remote cache is asked after the key is made and before the package is read.
        let edit = std::sync::Mutex::new(Some(s.script(save).arg("other")));
        let cache = Relay::start(0, move |_, _| {
            edit.lock().unwrap().take().map(Cmd::ok);
            Verdict::status("404 Not Found")
        });
        let build = from_file(&s, package).words("--remote-cache s3://a --remote-read-only");
        let build = build.env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", cache.port));
        build.env("no_proxy", "127.0.0.1").exits(2).stdout_has("changed during the build");
        s.script(save).arg("first").ok();
        from_file(&s, package).ok();
        assert_eq!(s.read("staging/share/data"), "first\n");
    }
}

/// Makes `own/noarch/x-1-0.conda` of the folder `p`, whose `files` have `PREFIX` for a placeholder.
fn conda_package(s: &Sandbox, files: &[(&str, &str)]) -> String {
    const PLACEHOLDER: &str = "/build/_h_env_placehold_placehold";
    let listed = files.iter().map(|(path, text)| {
        s.write(format!("p/{path}"), text.replace("PREFIX", PLACEHOLDER));
        serde_json::json!({ "_path": path, "file_mode": "text", "prefix_placeholder": PLACEHOLDER })
    });
    let paths = serde_json::json!({ "paths": listed.collect::<Vec<_>>() });
    s.write("p/info/paths.json", paths.to_string());
    s.write("p/info/index.json", r#"{"name":"x","version":"1","license":"BSD"}"#);
    s.sh("mkdir -p own/noarch; cd p; chmod +x bin/*; tar --zstd -cf ../info-x.tar.zst info; rm -r info; tar --zstd -cf ../pkg-x.tar.zst *
          cd ..; python3 -m zipfile -c own/noarch/x-1-0.conda *.zst");
    s.sha256("own/noarch/x-1-0.conda")
}

#[test]
fn a_conda_placeholder_in_a_script_or_in_clangs_settings_becomes_relative() {
    let s = Sandbox::new();
    s.write("p/share/data", "found").write("p/include/own.h", "from_the_tree");
    let hash = conda_package(
        &s,
        &[
            ("bin/tool", "#!PREFIX/bin/python3\nprint('ran')\n"),
            ("bin/wrapper", "#!/bin/sh\nexec cat \"PREFIX/share/data\"\n"),
            ("bin/clang.cfg", "-isystem PREFIX/include\n"),
            ("etc/activate.sh", "DATA=PREFIX/share/data\n"),
            ("lib/Makefile", "all:\n\t@cat PREFIX/share/data\n"),
            ("etc/other.conf", "data PREFIX/share/data\n"),
        ],
    );
    let address = format!("file://{}/own/noarch/x-1-0.conda", s.root.display());
    s.write("stack/x.toml", format!("[[packages]]\nconda = '{address}'\nsha256 = '{hash}'"));
    s.build("--offline")
        .ok()
        .finds(&[])
        .stderr_has("placeholder for the prefix stays in etc/other.conf\n");
    let sourced = s.sh("make -sf staging/lib/Makefile; . staging/etc/activate.sh; cat $DATA");
    assert_eq!(sourced.stdout, "foundfound");
    s.sh("mv staging 'moved tree'; cd moved*; bin/tool; bin/wrapper
          echo '#include <own.h>' | clang-15 --config \"$PWD/bin/clang.cfg\" -E -")
        .stdout_has("ran\nfound")
        .stdout_has("from_the_tree");
}

#[test]
fn a_conda_channels_password_and_token_are_sent_and_never_kept() {
    let s = Sandbox::new();
    let hash = conda_package(&s, &[("bin/tool", "true")]);
    let port = free_port();
    s.sh("mkdir -p t/hunter2; mv own t/hunter2");
    let _server =
        Daemon::start(s.cmd("python3").words(&format!("-m http.server -b 127.0.0.1 {port}")), port);
    let relay = Relay::start(port, |_, head| match head.contains("Basic dXNlcjpodW50ZXIy") {
        true => Verdict::Forward,
        false => Verdict::status("401 Unauthorized"),
    });
    let address =
        format!("http://user:hunter2@127.0.0.1:{}/t/hunter2/own/noarch/x-1-0.conda", relay.port);
    s.write("stack/x.toml", format!("[[packages]]\nconda = '{address}'\nsha256 = '{hash}'"));
    s.build("--offline").exits(2).never_says("hunter2");
    s.build("-v").env("no_proxy", "127.0.0.1").ok().never_says("hunter2");
    s.sh("stage pack staging -o a.tar; tar -xOf a.tar --wildcards '*sbom.cdx.json'")
        .stdout_has("pkg:conda/x@1?build=0&channel=own")
        .never_says("expression");
    s.cmd("grep").words("-r hunter2 staging store a.tar").exits(1);
}

#[test]
fn a_debian_package_named_alone_is_pinned_in_the_lock_file() {
    let s = Sandbox::new();
    s.write("stack/numa.toml", "[[packages]]\ndeb = 'libnuma1'").build("").ok();
    assert!(
        s.path("staging/lib/libnuma.so.1").exists()
            && s.read("stack/stage.lock").contains("pool/main/n/numactl")
    );
    s.build("--offline").env("PATH", "/nonexistent").ok().statuses("numa=cached");
}

#[test]
fn no_entry_lands_outside_its_folder() {
    let s = Sandbox::new();
    let outside = s.path("home").display().to_string();
    for entries in [
        "file('../../../../../../home/escaped')".to_owned(),
        format!("file('{outside}/escaped')"),
        format!("link('a', '{outside}', tarfile.SYMTYPE); file('a/escaped')"),
        "link('a', '../../../../../home', tarfile.SYMTYPE); file('a/escaped')".into(),
        "link('a', '../../../../../stack/p.toml', tarfile.LNKTYPE)".into(),
    ] {
        s.write(
            "make.py",
            format!(
                "import tarfile
out = tarfile.open('p.tar', 'w')
def file(name): out.addfile(tarfile.TarInfo(name))
def link(name, to, kind):
    info = tarfile.TarInfo(name); info.type = kind; info.linkname = to; out.addfile(info)
{entries}
out.close()"
            ),
        );
        s.sh("python3 make.py");
        from_file(&s, "p.tar").exits(2).stdout_has("p.tar").stdout_has("outside its folder");
        assert!(!s.path("home/escaped").exists() && !s.path("staging").exists());
    }
}

#[test]
fn a_damaged_package_is_named() {
    let s = Sandbox::healthy();
    s.sh("tar -czf whole.tar.gz t; head -c 900 whole.tar.gz > cut.tar.gz; echo '<html>' > page.tar; : > empty.tar; echo 'PK junk' > x.conda; echo '!<arch>' > x.deb; mkfifo fifo");
    for file in ["cut.tar.gz", "page.tar", "empty.tar", "x.conda", "x.deb", "fifo", "absent.tar"] {
        from_file(&s, file).exits(2).statuses("p=failed").stdout_has(file);
    }
}

#[test]
fn exclude_links_and_build_only_shape_the_prefix() {
    let s = Sandbox::new();
    s.write("src/a/lib64/libbig.a", "")
        .write("src/a/share/doc/a/README", "")
        .write("src/a/include/a.h", "header")
        .write("src/a/bin/tool-19", "");
    s.sh("mkdir -p src/a/var/empty");
    s.folder_component("a", "exclude = ['share/doc', 'lib/*.a']\nbuild-only = ['include']\nlinks = { 'bin/tool' = 'tool-19' }");
    s.project(
        "b",
        "needs = ['a']",
        "find_file(HEADER a.h REQUIRED)\ninstall(FILES ${HEADER} DESTINATION share RENAME seen)",
    );
    s.build("").ok();
    let listed =
        s.sh("cd staging; find . -mindepth 1 ! -path './share/stage*' | sort | xargs").stdout;
    assert_eq!(
        listed.trim(),
        "./bin ./bin/tool ./bin/tool-19 ./share ./share/seen ./var ./var/empty"
    );
}

#[test]
fn a_file_past_the_limit_in_a_folder_is_refused_unread() {
    let s = Sandbox::new();
    s.sh("mkdir p; truncate -s 17G p/huge");
    from_file(&s, "p").exits(2).stdout_has("huge: it exceeds the limit of 16 GiB");
}

#[test]
fn an_include_that_matches_nothing_is_an_error() {
    let s = Sandbox::new();
    s.write("src/a/share/a", "").sh("tar -C src/a -cf a.tar share");
    for package in ["../src/a", "../a.tar"] {
        let recipe = |glob| format!("packages = [{{ path = '{package}', include = ['{glob}'] }}]");
        s.write("stack/a.toml", recipe("usr/share"));
        s.build("").exits(1).stderr_has("`include` matches none of its files");
        s.write("stack/a.toml", recipe("share")).build("").ok();
    }
}
