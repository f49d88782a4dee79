//! Fetching Debian packages through the user's apt configuration. It needs no root.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use super::error::failed;
use super::fetcher::Fetcher;
use super::tool;
use crate::format::digest::Digest;
use crate::sys::http::address;
use crate::sys::process::{self, Invocation};
use crate::sys::{Error, Result, environment, files};

const HELPER: &str = "/usr/lib/apt/apt-helper";
const TIME_LIMIT: Duration = Duration::from_secs(3600);
const USE_A_MIRROR: &str = "set STAGE_DEB_MIRROR to a Debian archive, the folder above `pool`";

/// The archives that apt is set up for, those likely to be Debian's main one first.
pub(super) fn archives() -> Result<Vec<String>> {
    static ARCHIVES: OnceLock<Result<Vec<String>>> = OnceLock::new();
    let list = || {
        let Some(apt) = environment::find_program("apt-get") else { return Ok(Vec::new()) };
        let words = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)"];
        let listed = tool::stdout_of(&Invocation::new(apt).args(words), TIME_LIMIT)?;
        let mut all: Vec<String> =
            listed.lines().filter(|line| line.ends_with('/')).map(Into::into).collect();
        all.sort_by_key(|uri| (!uri.ends_with("/debian/"), !uri.contains("debian"), uri.clone()));
        all.dedup();
        Ok(all)
    };
    ARCHIVES.get_or_init(list).clone()
}

pub fn download(fetcher: &Fetcher<'_>, name: &str, sha256: Digest) -> Result<PathBuf> {
    if let Some(mirror) = environment::setting("STAGE_DEB_MIRROR") {
        return fetcher.download(&address::below(&mirror, name), sha256);
    }
    fetcher.keep_download(name, sha256, |file| {
        let mut first_error = None;
        for archive in archives().map_err(|cause| failed(name, cause).help(USE_A_MIRROR))? {
            match fetch(&format!("{archive}{name}"), file) {
                Ok(()) => return Digest::of_file(file),
                Err(error) => _ = first_error.get_or_insert(error),
            }
            process::check_interrupt()?;
        }
        let cause = first_error.unwrap_or_else(|| Error::new("this machine has no apt sources"));
        Err(failed(name, cause).help(USE_A_MIRROR))
    })
}

/// apt's own downloader knows the user's proxies, credentials and mirror lists.
fn fetch(url: &str, file: &Path) -> Result<()> {
    files::remove(file)?;
    let helper = Invocation::new(HELPER).args(["-o", "Acquire::Retries=3", "-qq", "download-file"]);
    let url = url.replace('+', "%2b").replacen("mirror%2b", "mirror+", 1);
    tool::stdout_of(&helper.arg(url).arg(file), TIME_LIMIT)?;
    // For a `file:` archive apt makes a link.
    if let Ok(target) = file.read_link() {
        files::remove(file)?;
        files::copy(&target, file, 0o644)?;
    }
    Ok(())
}
