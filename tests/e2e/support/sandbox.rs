use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Cmd, Ran};

/// The binary under test: the file that `STAGE_TEST_BIN` names, or else the one that cargo built.
pub const STAGE: &Binary = &Binary;

pub struct Binary;

impl AsRef<OsStr> for Binary {
    fn as_ref(&self) -> &OsStr {
        static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
            let chosen = std::env::var_os("STAGE_TEST_BIN").filter(|path| !path.is_empty());
            fs_err::canonicalize(chosen.unwrap_or(env!("CARGO_BIN_EXE_stage").into())).unwrap()
        });
        PATH.as_os_str()
    }
}

impl AsRef<Path> for Binary {
    fn as_ref(&self) -> &Path {
        Path::new(self)
    }
}

impl std::fmt::Display for Binary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Path::new(self).display().fmt(f)
    }
}

/// What a download needs. Nothing else of the caller's environment reaches a test.
const NETWORK: [&str; 10] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "STAGE_CONDA_MIRROR",
    "STAGE_DEB_MIRROR",
];

/// A temporary working folder with its own home, temporary folder and store.
pub struct Sandbox {
    pub root: PathBuf,
    _folder: tempfile::TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("stage-test-").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::fs::set_permissions(&root, PermissionsExt::from_mode(0o755)).unwrap();
        for name in ["home", "tmp"] {
            std::fs::create_dir(root.join(name)).unwrap();
        }
        Self { root, _folder: folder }
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    /// The path of a file about to be made; its folder exists.
    fn place(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.place(path), bytes).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs_err::read(self.path(path)).unwrap()).into_owned()
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) -> &Self {
        std::os::unix::fs::symlink(target, self.place(path)).unwrap();
        self
    }

    /// A program to run here. `stage` is on its `PATH`, and the store is `./store`.
    pub fn cmd(&self, program: impl AsRef<OsStr>) -> Cmd {
        let own = Path::new(STAGE).parent().unwrap().display();
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.root);
        command.envs(std::env::vars().filter(|(name, _)| NETWORK.contains(&name.as_str())));
        Cmd(command)
            .env("PATH", format!("{own}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"))
            .env("HOME", self.path("home"))
            .env("TMPDIR", self.path("tmp"))
            .env("STAGE_CACHE_DIR", self.path("store"))
    }

    pub fn stage(&self, words: &str) -> Cmd {
        self.cmd(STAGE).words(words)
    }

    pub fn script(&self, script: &str) -> Cmd {
        self.cmd("bash").words("-euo pipefail -c").arg(script)
    }

    /// Runs a bash script that must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Ran {
        self.script(script).ok()
    }

    /// Compiles C to the program `path`. `flags` are words separated by spaces; no shell sees them.
    #[track_caller]
    pub fn program(&self, path: &str, source: &str, flags: &str) -> &Self {
        self.write("tmp/source.c", source);
        let command = self.cmd("cc").words("-w tmp/source.c -Wl,--no-as-needed -o");
        command.arg(self.place(path)).words(flags).ok();
        self
    }

    /// Compiles C to the library `path`, whose SONAME is its file name unless `flags` give another.
    #[track_caller]
    pub fn library(&self, path: &str, source: &str, flags: &str) -> &Self {
        let name = path.rsplit('/').next().unwrap();
        self.program(path, source, &format!("-shared -fPIC -Wl,-soname,{name} {flags}"))
    }
}
