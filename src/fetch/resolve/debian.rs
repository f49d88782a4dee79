//! Debian packages by name: pinned in the lock file, and downloaded.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::apt_get::Apt;
use super::apt_source::AptSource;
use super::request::{Wanted, request};
use crate::fetch::lock::{Pin, Resolver, Solution};
use crate::fetch::{Fetcher, apt};
use crate::format::digest::Digest;
use crate::format::setting::Word;
use crate::sys::progress::Phase;
use crate::sys::{Result, environment};

/// Where a pinned file is downloaded from.
#[derive(Clone, Debug)]
pub enum DebArchive {
    /// The address that the stack states.
    Stated(String),
    /// The machine's mirror, and after that the address that the lock file records, if any.
    Mirror(Option<String>),
}

/// `NAME` or `NAME=VERSION`.
pub fn wanted(spec: &str, with_dependencies: bool) -> Result<Wanted, &'static str> {
    let name = spec.split('=').next().unwrap_or_default();
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.:~=".contains(&byte);
    if name.is_empty() || name.ends_with('-') || !spec.bytes().all(is_allowed) {
        return Err("name a Debian package as NAME or NAME=VERSION, or give its path in the pool");
    }
    let name = name.split(':').next().unwrap_or_default().into();
    Ok(Wanted { name, spec: spec.into(), channel: None, with_dependencies })
}

/// The packages of one component, resolved together.
pub fn solve(
    fetcher: &Fetcher<'_>,
    component: &str,
    sources: &[AptSource],
    wanted: &[&Wanted],
) -> Result<Solution> {
    let lines = sources.iter().map(|source| {
        let archive = source.archive.as_ref().map(|Word(archive)| format!(" at {archive}"));
        format!("from {}{}", source.suite_and_components(), archive.unwrap_or_default())
    });
    let request = request(lines, wanted);
    // Releases before 0.2 pinned such names one by one, and those pins still hold.
    let are_bare_names = sources.is_empty() && wanted.iter().all(|one| !one.with_dependencies);
    let mut old = BTreeMap::new();
    if are_bare_names {
        let by_spec = fetcher.lock.old_debs(component, &request)?;
        let pin = |one: &&Wanted| Some((one.name.clone(), by_spec.get(&one.spec)?.clone()));
        old.extend(wanted.iter().filter_map(pin));
    }
    if wanted.iter().all(|one| old.contains_key(&one.name)) {
        return Ok(Solution { named: old, ..Solution::default() });
    }
    let mut solution = fetcher.lock.solution(Resolver::Apt, component, request, || {
        let mut solution = ask_apt(fetcher, component, sources, wanted)?;
        if are_bare_names {
            // They come from each machine's own mirror, whose address has no place in the lock.
            solution.named.values_mut().for_each(|pin| pin.archive = None);
        }
        solution.named.extend(old.clone());
        Ok(solution)
    })?;
    // The solution may be a parent's, which a child's own pins win over.
    solution.named.extend(old);
    Ok(solution)
}

fn ask_apt(
    fetcher: &Fetcher<'_>,
    component: &str,
    sources: &[AptSource],
    wanted: &[&Wanted],
) -> Result<Solution> {
    let first = wanted.first().map_or(component, |first| &first.spec);
    if sources.is_empty() {
        fetcher.permit(first)?;
    }
    for source in sources {
        let local = source.stated_address().filter(|address| address.starts_with("file:"));
        // The error names the package, not the folder.
        fetcher.permit(local.as_deref().unwrap_or(first)).or_else(|_| fetcher.permit(first))?;
    }
    fetcher.announce(component, Phase::Resolving, || Apt::open(fetcher, sources)?.solve(wanted))
}

pub fn archive_of(pin: &Pin, sources: &[AptSource]) -> DebArchive {
    let is_it = |source: &&AptSource| {
        pin.archive.is_some() && source.archive.as_ref().map(|word| &word.0) == pin.archive.as_ref()
    };
    let stated = sources.iter().find(is_it).and_then(AptSource::stated_address);
    stated.map_or(DebArchive::Mirror(pin.archive.clone()), DebArchive::Stated)
}

/// Needs no apt.
pub fn download(
    fetcher: &Fetcher<'_>,
    archive: &DebArchive,
    file: &str,
    sha256: Digest,
) -> Result<PathBuf> {
    let from = |address: &str| {
        fetcher.download(&format!("{}/{file}", address.trim_end_matches('/')), sha256)
    };
    match archive {
        DebArchive::Stated(address) => from(address),
        DebArchive::Mirror(Some(recorded))
            if environment::setting("STAGE_DEB_MIRROR").is_none() =>
        {
            apt::download(fetcher, file, sha256).or_else(|_| from(recorded))
        }
        DebArchive::Mirror(_) => apt::download(fetcher, file, sha256),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_is_never_a_pattern_or_a_removal() {
        assert_eq!(wanted("g++-12=4:12.2~b1", true).unwrap().name, "g++-12");
        for spec in ["libc6-", "lib*", "?name(x)", "a b", "=1"] {
            assert!(wanted(spec, false).is_err(), "{spec}");
        }
    }
}
