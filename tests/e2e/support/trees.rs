//! Small trees and hosts, made with the real compiler, linkers and ldconfig.

use super::{Cmd, Ran, STAGE, Sandbox};

/// GNU ld and lld lay files out differently.
pub const LINKERS: [&str; 2] = ["-fuse-ld=bfd", "-B/usr/lib/llvm-15/bin -fuse-ld=lld"];
pub const BESIDE: &str = "-Wl,--enable-new-dtags,-rpath,$ORIGIN";
pub const FROM_BIN: &str = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../lib";
/// The least that counts as whole: an empty string table.
pub const BITCODE: &[u8] = b"BC\xc0\xde\x5d\x0c\0\0\0\0\0\0";
pub const ANSWER: &str = "int answer(void) { return 42; }";
pub const ASKS: &str = "int answer(void); int main(void) { return answer() != 42; }";

/// C for a library that opens `name` at run time.
pub fn opens(name: &str) -> String {
    format!(
        "void *dlopen(const char *, int); void *held; void load(void) {{ held = dlopen(\"{name}\", 2); }}"
    )
}

impl Sandbox {
    /// `t/bin/app`, which needs `t/lib/libx.so.1 -> libx.so.1.2`.
    pub fn healthy() -> Self {
        let this = Self::new();
        this.library("t/lib/libx.so.1.2", ANSWER, "-Wl,-soname,libx.so.1")
            .link("t/lib/libx.so.1", "libx.so.1.2");
        this.program("t/bin/app", ASKS, &format!("t/lib/libx.so.1 {FROM_BIN}"));
        this
    }

    /// The JSON report of `stage verify`, whose exit code must agree with it.
    #[track_caller]
    pub fn verify(&self, words: &str) -> Ran {
        let ran = self.stage("verify --format json").words(words).run();
        let has_error = ran.json()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .any(|finding| finding["severity"] == "error");
        assert!(ran.code == Some(has_error.into()), "{ran}");
        ran
    }

    /// Makes `host` a sysroot with this machine's C and C++ runtimes, and a real ld.so.cache
    /// that lists its /opt/rocm*/lib.
    pub fn make_host(&self) -> &Self {
        self.sh("mkdir -p host/etc
            cp -L --parents /lib64/ld-linux-x86-64.so.2 host
            cp -L --parents /lib/x86_64-linux-gnu/{ld-linux-x86-64.so.2,libgcc_s.so.1,libstdc++.so.6} host
            cp -L --parents /lib/x86_64-linux-gnu/lib{c.so.6,m.so.6,dl.so.2,pthread.so.0,rt.so.1} host
            (cd host && find . -path './opt/rocm*/lib' | cut -c2-) > host/etc/ld.so.conf
            ldconfig -r host");
        self
    }

    /// `stage` in a private mount namespace, where each (folder of the sandbox, path) is mounted.
    pub fn stage_with_mounts(&self, mounts: &[(&str, &str)], words: &str) -> Cmd {
        let bind = |command: Cmd, (from, to): &(&str, &str)| {
            command.arg("--bind").arg(self.path(from)).arg(to)
        };
        mounts.iter().fold(self.cmd("bwrap").words("--dev-bind / /"), bind).arg(STAGE).words(words)
    }

    /// Every name, type, mode, link target and byte of a tree, as text to compare.
    pub fn snapshot(&self, tree: &str) -> String {
        let script = r#"cd "$0"; find . -printf '%p %y %m %l\n' | sort; find . -type f -print0 | sort -z | xargs -0r sha256sum"#;
        self.script(script).arg(tree).ok().stdout
    }

    /// Changes the bytes of a file.
    pub fn patch(&self, path: &str, change: impl FnOnce(&mut Vec<u8>)) -> &Self {
        let mut bytes = std::fs::read(self.path(path)).unwrap();
        change(&mut bytes);
        self.write(path, bytes)
    }

    /// A command that runs as an ordinary user who owns the sandbox. It has its own copy of `stage`.
    pub fn script_as_user(&self, script: &str) -> Cmd {
        if !rustix::process::getuid().is_root() {
            return self.script(script);
        }
        self.script("[ -e own ] || install -D \"$0\" own/stage; chown -R 65534:65534 .")
            .arg(STAGE)
            .ok();
        let command = self
            .cmd("setpriv")
            .words("--reuid 65534 --regid 65534 --clear-groups bash -euo pipefail -c");
        command.arg(script).env("PATH", format!("{}:/usr/bin:/bin", self.path("own").display()))
    }
}

/// The offset of the first program header of this type in a 64-bit ELF file.
pub fn program_header(elf: &[u8], kind: u32) -> usize {
    let (start, count) =
        (u64::from_le_bytes(elf[32..40].try_into().unwrap()) as usize, elf[56] as usize);
    (0..count)
        .map(|index| start + 56 * index)
        .find(|at| elf[*at..*at + 4] == kind.to_le_bytes())
        .unwrap()
}
