//! Compiler launchers. They change where a compile runs and not its result, so no key holds them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::format::digest::Digest;
use crate::store::{self, Area, Store};
use crate::sys::environment::{self, Variables};
use crate::sys::paths::{self, show};
use crate::sys::process::Invocation;
use crate::sys::{Error, Result};

#[derive(Debug)]
pub struct Launcher {
    pub(super) program: PathBuf,
    /// The caller's settings for it. They may be secrets, so they are never shown or written down.
    pub(super) variables: Variables,
    /// For the default ccache: its folder, and the most bytes that it may hold.
    in_store: Option<(PathBuf, u64)>,
}

/// One launcher may hand on to another, as ccache does to distcc.
const SHARED_PREFIXES: [&str; 5] = ["CCACHE_", "DISTCC_", "ICECC_", "SCCACHE_", "SSH_AUTH_SOCK"];
/// What sccache reaches its storage with.
const STORAGE_PREFIXES: [&str; 4] = ["AWS_", "ACTIONS_", "GOOGLE_", "SSL_CERT_"];

impl Launcher {
    pub fn find(name: &Path) -> Result<Self> {
        let absent =
            || Error::new(format!("--launcher: {} is not on PATH; install it first", show(name)));
        let program = environment::find_program(&name.to_string_lossy()).ok_or_else(absent)?;
        let is_sccache = paths::name(&program) == "sccache";
        let mut variables = environment::all();
        variables.retain(|name, _| {
            let name = name.to_string_lossy();
            let is_storage = STORAGE_PREFIXES.iter().any(|start| name.starts_with(start))
                || name.to_lowercase().ends_with("_proxy");
            SHARED_PREFIXES.iter().any(|start| name.starts_with(start))
                || (is_sccache && is_storage)
        });
        // The build has a home of its own, where these would start afresh each time.
        let (home, cache) = (environment::home(), environment::cache_home());
        let in_home =
            |path: &str| home.as_ref().map(|home| home.join(path)).filter(|path| path.exists());
        for (name, default) in [
            ("CCACHE_DIR", in_home(".ccache").or_else(|| Some(cache.as_ref()?.join("ccache")))),
            ("CCACHE_CONFIGPATH", in_home(".config/ccache/ccache.conf")),
            ("SCCACHE_DIR", cache.as_ref().map(|cache| cache.join("sccache"))),
            ("SCCACHE_CONF", in_home(".config/sccache/config")),
            ("DISTCC_DIR", in_home(".distcc")),
        ] {
            if let Some(default) = default {
                variables.entry(name.into()).or_insert(default.into());
            }
        }
        Ok(Self { program, variables, in_store: None })
    }

    /// The default. It takes no setting from the machine or the user.
    pub fn ccache_in(store: &Store, program: PathBuf, size: u64) -> Self {
        // `prune` knows the store's own files by the hash in their names.
        let name = format!("objects-{}", Digest::of("ccache").short());
        let folder = store.area(Area::Ccache).join(name);
        store::touch(&folder);
        Self { program, variables: Variables::new(), in_store: Some((folder, size)) }
    }

    /// For each compile that `compile.rs` hands to it.
    pub(super) fn settings(&self, temporary: &Path, is_clean: bool) -> Vec<(OsString, OsString)> {
        // The preprocessor has just run, so ccache need not run it again or distrust a time.
        let mut all: Vec<(&str, OsString)> = vec![
            ("CCACHE_DIRECT", "1".into()),
            ("CCACHE_DEPEND", "1".into()),
            ("CCACHE_NOINODECACHE", "1".into()),
            ("CCACHE_SLOPPINESS", "include_file_mtime,include_file_ctime,time_macros".into()),
        ];
        if let Some((folder, size)) = &self.in_store {
            all.extend([
                ("CCACHE_DIR", folder.into()),
                ("CCACHE_MAXSIZE", format!("{}Ki", size.div_ceil(1024)).into()),
                ("CCACHE_CONFIGPATH", "/dev/null".into()),
                ("CCACHE_TEMPDIR", temporary.join("ccache").into()),
            ]);
        }
        if is_clean {
            all.extend(["CCACHE_RECACHE", "SCCACHE_RECACHE"].map(|name| (name, "1".into())));
        }
        all.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }

    /// All but ccache talk to a server.
    pub fn needs_network(&self) -> bool {
        paths::name(&self.program) != "ccache"
    }

    /// Left to the first compile, sccache's server would outlive that build's temporary folder.
    pub fn prepare(&self) {
        if paths::name(&self.program) == "sccache" {
            // It fails if a server runs already.
            _ = Invocation::new(&self.program).arg("--start-server").run(Duration::from_secs(60));
        }
    }
}
