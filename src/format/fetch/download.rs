//! Downloads: pinned by hash, retried, and kept.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{FetchError, Fetcher};
use crate::format::digest::{Digest, Hashing};
use crate::sys::progress::{Event, Phase};
use crate::sys::store::{self, Area};
use crate::sys::{Error, Result, files, http, paths, process};

const PATIENCE: Duration = Duration::from_secs(30);
const PAUSES_MS: [u64; 3] = [250, 1000, 3000];
const SIZE_LIMIT: u64 = 16 << 30;

enum Trouble {
    /// Another try may go better.
    Passing(String),
    Lasting(String),
    Local(Error),
}

impl Fetcher<'_> {
    pub fn download(&self, url: &str, sha256: Digest) -> Result<PathBuf> {
        self.keep_download(url, sha256, |file| self.transfer_patiently(url, file))
    }

    /// Has `fetch` write the file and return its hash, unless the store has it whole.
    pub(super) fn keep_download(
        &self,
        url: &str,
        expected: Digest,
        fetch: impl FnOnce(&Path) -> Result<Digest>,
    ) -> Result<PathBuf> {
        let place = self.store.area(Area::Downloads).join(expected.to_string());
        let _lock = self.store.lock(&format!("download-{expected}"), || ())?;
        if Digest::of_file(&place).is_ok_and(|found| found == expected) {
            store::touch(&place);
            return Ok(place);
        }
        self.permit(url)?;
        let (scratch, name) = (self.store.scratch()?, http::redact(url));
        let found = self.announce(paths::name(name.as_ref()), Phase::Downloading, || {
            fetch(&scratch.join("file"))
        })?;
        if found != expected {
            return Err(Error::of(FetchError::Checksum { name, expected, found }));
        }
        fs_err::create_dir_all(paths::parent(&place))?;
        fs_err::rename(scratch.join("file"), &place)?;
        Ok(place)
    }

    fn transfer_patiently(&self, url: &str, file: &Path) -> Result<Digest> {
        let mut pauses = PAUSES_MS.into_iter();
        loop {
            let cause = match (self.transfer(url, file), pauses.next()) {
                (Ok(digest), _) => return Ok(digest),
                (Err(Trouble::Local(error)), _) => return Err(error),
                (Err(Trouble::Passing(_)), Some(pause)) => {
                    std::thread::sleep(Duration::from_millis(pause));
                    continue;
                }
                (Err(Trouble::Passing(cause)), None) => {
                    format!("{cause} (tried {} times)", PAUSES_MS.len() + 1)
                }
                (Err(Trouble::Lasting(cause)), _) => cause,
            };
            return Err(Error::of(FetchError::Failed { name: http::redact(url), cause }));
        }
    }

    fn transfer(&self, url: &str, path: &Path) -> Result<Digest, Trouble> {
        process::check_interrupt().map_err(Trouble::Local)?;
        let (mut body, total) = open(url)?;
        let name = http::redact(url);
        let mut output =
            Hashing::new(fs_err::File::create(path).map_err(|error| Trouble::Local(error.into()))?);
        let (mut buffer, mut done) = (vec![0; 256 << 10], 0);
        loop {
            process::check_interrupt().map_err(Trouble::Local)?;
            let cut_off = |error| {
                Trouble::Passing(format!("the download was cut off after {done} bytes: {error}"))
            };
            let count = match body.read(&mut buffer).map_err(cut_off)? {
                0 => return Ok(output.finish().1),
                count => count,
            };
            done += count as u64;
            if done.max(total) > SIZE_LIMIT {
                return Err(Trouble::Lasting("it exceeds the limit of 16 GiB".into()));
            }
            output.write_all(&buffer[..count]).map_err(|error| Trouble::Local(error.into()))?;
            (self.progress)(Event::Count { subject: paths::name(name.as_ref()), done, total });
        }
    }
}

/// The body and its length, which is zero if it is not stated.
fn open(url: &str) -> Result<(Box<dyn Read>, u64), Trouble> {
    if let Some(path) = url.strip_prefix("file://") {
        let opened =
            files::open(path.as_ref()).or_else(|_| files::open(path.replace("%20", " ").as_ref()));
        let (file, metadata) = opened.map_err(|error| Trouble::Lasting(error.to_string()))?;
        return Ok((Box::new(file), metadata.len()));
    }
    let response =
        http::agent(url, PATIENCE).get(url).call().map_err(|error| match error.to_string() {
            cause if cause.contains("certificate") => {
                Trouble::Lasting(format!("{cause}; SSL_CERT_FILE names the certificates to trust"))
            }
            _ if matches!(error, ureq::Error::BadUri(_) | ureq::Error::Http(_)) => {
                Trouble::Lasting("it is not a valid address".into())
            }
            cause => Trouble::Passing(cause),
        })?;
    let (status, total) = (response.status(), response.body().content_length().unwrap_or(0));
    let refusal = format!("the server answered {status}");
    match status.as_u16() {
        200 => Ok((Box::new(response.into_body().into_reader()), total)),
        408 | 429 | 500.. => Err(Trouble::Passing(refusal)),
        _ => Err(Trouble::Lasting(refusal)),
    }
}
