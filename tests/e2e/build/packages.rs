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
        .says("1:2.3-4")
        .says(&hash);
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
        from_file(&s, "p.tar").exits(2).says("p.tar").says("outside its folder");
        assert!(!s.path("home/escaped").exists() && !s.path("staging").exists());
    }
}

#[test]
fn a_damaged_package_is_named() {
    let s = Sandbox::healthy();
    s.sh("tar -czf whole.tar.gz t; head -c 900 whole.tar.gz > cut.tar.gz; echo '<html>' > page.tar; : > empty.tar; echo 'PK junk' > x.conda; echo '!<arch>' > x.deb; mkfifo fifo");
    for file in ["cut.tar.gz", "page.tar", "empty.tar", "x.conda", "x.deb", "fifo", "absent.tar"] {
        from_file(&s, file).exits(2).statuses("p=failed").says(file);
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
    from_file(&s, "p").exits(2).says("huge: it exceeds the limit of 16 GiB");
}
