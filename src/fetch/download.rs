//! Downloads: pinned by hash, retried, and kept.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::error::{FetchError, failed};
use super::fetcher::Fetcher;
use crate::format::digest::{Digest, Hashing};
use crate::store::{self, Area};
use crate::sys::http::{self, Client, Method, Request, address};
use crate::sys::progress::{Event, Phase};
use crate::sys::{Error, Result, files, paths, process};

const TIMEOUT: Duration = Duration::from_secs(30);
const SIZE_LIMIT: u64 = 16 << 30;

impl Fetcher<'_> {
    pub fn download(&self, url: &str, sha256: Digest) -> Result<PathBuf> {
        self.keep_download(url, sha256, |file| {
            http::retry(|| self.transfer(url, file))
                .map_err(|error| failed(&http::redact(url), error))
        })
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

    fn transfer(&self, url: &str, path: &Path) -> Result<Digest> {
        let (mut body, total) = open(url)?;
        let name = http::redact(url);
        let mut output = Hashing::new(fs_err::File::create(path)?);
        let (mut buffer, mut done) = (vec![0; 256 << 10], 0);
        loop {
            process::check_interrupt()?;
            let count = match body.read(&mut buffer)? {
                0 => return Ok(output.finish().digest),
                count => count,
            };
            done += count as u64;
            if done.max(total) > SIZE_LIMIT {
                return Err(Error::new("it exceeds the limit of 16 GiB"));
            }
            output.write_all(&buffer[..count])?;
            (self.progress)(Event::Count { subject: paths::name(name.as_ref()), done, total });
        }
    }
}

/// The body and its length, which is zero if it is not stated.
fn open(url: &str) -> Result<(Box<dyn Read>, u64)> {
    if let Some(path) = address::local_path(url) {
        let (file, metadata) = files::open(&path)?;
        return Ok((Box::new(file), metadata.len()));
    }
    let request = Request::new(Method::GET, address::parse(url)?);
    let reply = Client::new(TIMEOUT).send(&request)?.succeeded(|_| None)?;
    let total = reply.length().unwrap_or(0);
    Ok((Box::new(reply.into_body()), total))
}
