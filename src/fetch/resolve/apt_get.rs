//! Asking `apt-get` which files it would download. It works in the store, needs no root, and
//! changes nothing of the machine.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use super::apt_source::AptSource;
use super::request::{TIME_LIMIT, Wanted, index_folder, require};
use crate::fetch::Fetcher;
use crate::fetch::lock::{Pin, Solution};
use crate::fetch::tool::stdout_of;
use crate::format::digest::Digest;
use crate::format::setting::Word;
use crate::sys::process::Invocation;
use crate::sys::scratch::{Lock, Scratch};
use crate::sys::{Error, Result, environment, files, http, paths};

/// Read after the machine's settings, whose proxies, keys and credentials still apply.
const SETTINGS: &str = r#"
APT::Install-Recommends "false";
APT::Install-Suggests "false";
APT::Cmd::Pattern-Only "true";
Acquire::ForceHash "SHA256";
Debug::NoLocking "true";
Dir::State::status "/dev/null";
Dir::State::extended_states "/dev/null";
Dir::Log "/dev/null";
"#;
/// For a stack's own sources. The machine's hooks would clean and refresh the machine's caches.
const OWN_SOURCES: &str = r#"
#clear APT::Update;
#clear APT::Default-Release;
#clear APT::Architectures;
Acquire::Languages "none";
Acquire::Retries "3";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::IndexTargets::deb::DEP-11-icons-small::DefaultEnabled "false";
Acquire::IndexTargets::deb::DEP-11-icons::DefaultEnabled "false";
Acquire::IndexTargets::deb::Contents-deb::DefaultEnabled "false";
Acquire::IndexTargets::deb::CNF::DefaultEnabled "false";
Dir::Etc::SourceParts "/dev/null";
Dir::Etc::Preferences "/dev/null";
Dir::Etc::PreferencesParts "/dev/null";
"#;

pub struct Apt<'a> {
    command: Invocation,
    sources: &'a [AptSource],
    /// The address and the suite of each list that apt has.
    lists: Vec<(String, String)>,
    _lock: Lock,
    _scratch: Scratch,
}

impl<'a> Apt<'a> {
    pub fn open(fetcher: &Fetcher<'_>, sources: &'a [AptSource]) -> Result<Self> {
        let program = require("apt-get")?;
        let paragraphs = sources.iter().map(AptSource::paragraph).collect::<Result<String>>()?;
        let (folder, _lock) = index_folder(fetcher, "apt", &paragraphs)?;
        let settings = SETTINGS.to_owned() + if sources.is_empty() { "" } else { OWN_SOURCES };
        files::replace(&folder.join("apt.conf"), settings.as_bytes(), 0o644)?;
        let option =
            |name: &str, file: &str| ["-o".into(), paths::assignment(name, folder.join(file))];
        let mut command = Invocation::new(program).args(["-qq", "-c"]).arg(folder.join("apt.conf"));
        command = command.args(option("Dir::Cache", "cache"));
        // Container images switch these caches off, and each call would then read all lists again.
        command = command.args(option("Dir::Cache::pkgcache", "cache/packages.bin"));
        command = command.args(["-o", "Dir::Cache::srcpkgcache="]);
        fs_err::create_dir_all(folder.join("cache/archives/partial"))?;
        // A mirror's address may hold a login, so the file is not kept in the store.
        let scratch = fetcher.store.scratch()?;
        if !sources.is_empty() {
            files::replace(&scratch.join("stack.sources"), paragraphs.as_bytes(), 0o600)?;
            fs_err::create_dir_all(folder.join("lists/partial"))?;
            let list = paths::assignment("Dir::Etc::SourceList", scratch.join("stack.sources"));
            command = command.arg("-o").arg(list).args(option("Dir::State::Lists", "lists"));
            let update = stdout_of(&command.clone().args(["update", "--error-on=any"]), TIME_LIMIT);
            let help = "check `suite`, `archive` and `keyring` in the stack's [[apt]]; \
                        an archive with no signature needs `trusted = true`";
            update.map_err(|error| error.help(help))?;
        }
        let words = ["indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Created-By: Packages"];
        let listed = stdout_of(&command.clone().args(words), TIME_LIMIT)?;
        let lists = listed.lines().filter_map(|line| line.rsplit_once(' '));
        let lists = lists.map(|(address, suite)| (plain(address), suite.into())).collect();
        Ok(Self { command, sources, lists, _lock, _scratch: scratch })
    }

    pub fn solve(&self, wanted: &[&Wanted]) -> Result<Solution> {
        let mut solution = Solution::default();
        let specs = wanted.iter().map(|one| one.spec.as_str());
        let printed = self.print_uris(&["download"], specs).map_err(|error| {
            let is_absent =
                |one: &&&Wanted| self.print_uris(&["download"], [one.spec.as_str()]).is_err();
            wanted.iter().find(is_absent).map_or(error, |absent| self.lacks(absent))
        })?;
        solution.named = self.pins(&printed)?;
        if let Some(absent) = wanted.iter().find(|one| !solution.named.contains_key(&one.name)) {
            return Err(self.lacks(absent));
        }
        let roots = wanted.iter().filter(|one| one.with_dependencies).map(|one| one.spec.as_str());
        if roots.clone().next().is_some() {
            // Without -qq, apt says which dependency cannot be met.
            let printed = self.print_uris(&["install", "-y", "-o", "quiet=1"], roots)?;
            solution.dependencies = self.pins(&printed)?;
            solution.dependencies.retain(|name, _| !solution.named.contains_key(name));
        }
        Ok(solution)
    }

    /// What a command of apt would download.
    fn print_uris<'s>(
        &self,
        words: &[&str],
        specs: impl IntoIterator<Item = &'s str>,
    ) -> Result<String> {
        let command = self.command.clone().args(words).arg("--print-uris").args(specs);
        // `download` leaves out a file that the working folder already has.
        // Both streams, since apt explains unmet dependencies on stdout.
        command.folder("/proc").output(TIME_LIMIT)
    }

    /// By the name of their package.
    fn pins(&self, printed: &str) -> Result<BTreeMap<String, Pin>> {
        printed.lines().filter(|line| line.starts_with('\'')).map(|line| self.pin(line)).collect()
    }

    fn pin(&self, line: &str) -> Result<(String, Pin)> {
        let Some(Download { address, package, sha256 }) = parse_line(line) else {
            let file = line.split(' ').nth(1).unwrap_or_default();
            return Err(Error::new(format!(
                "apt's list gives no SHA-256 for {}",
                paths::show(file)
            )));
        };
        let archives = self.lists.iter().map(|(archive, _)| archive);
        let archive = archives.filter(|own| address.starts_with(*own)).max_by_key(|own| own.len());
        let archive =
            archive.ok_or_else(|| Error::new(format!("{address} is in no source of apt")))?;
        let is_stated = |source: &&AptSource| {
            source.archive.is_some() && source.address().is_ok_and(|own| plain(&own) == *archive)
        };
        let is_public =
            archive.starts_with("http") && environment::setting("STAGE_DEB_MIRROR").is_none();
        let recorded = match self.sources.iter().find(is_stated) {
            Some(source) => source.archive.clone().map(|Word(written)| written),
            None => is_public.then(|| archive.clone()),
        };
        let file = address[archive.len()..].trim_start_matches("./").into();
        Ok((package, Pin { file, sha256, archive: recorded }))
    }

    fn lacks(&self, wanted: &Wanted) -> Error {
        let mut suites: Vec<&str> = self.lists.iter().map(|(_, suite)| suite.as_str()).collect();
        suites.dedup();
        let (spec, suites) = (&wanted.spec, suites.join(", "));
        match (suites.is_empty(), self.sources.is_empty()) {
            (true, _) => Error::new(format!("cannot resolve {spec}: apt has no package lists"))
                .help("run `apt-get update`, or name a suite in stack.toml: apt = [{ suite = \"...\" }]"),
            (false, true) => Error::new(format!("there is no package {spec} in this machine's suites ({suites})"))
                .help("check the name, or name another suite in stack.toml: apt = [{ suite = \"sid\" }]"),
            (false, false) => Error::new(format!("there is no package {spec} in {suites}"))
                .help("check the name and the version; a virtual package must be named by one that provides it"),
        }
    }
}

/// An address with no escapes and no login, and one spelling of `file:`.
fn plain(address: &str) -> String {
    let address = if address.starts_with("http") { http::redact(address) } else { address.into() };
    percent_decode_str(&address).decode_utf8_lossy().replacen("file:///", "file:/", 1)
}

#[derive(Debug, PartialEq)]
pub struct Download {
    address: String,
    package: String,
    sha256: Digest,
}

/// `'ADDRESS' NAME_VERSION_ARCH.deb SIZE SHA256:HASH`
pub fn parse_line(line: &str) -> Option<Download> {
    let (address, rest) = line.strip_prefix('\'')?.rsplit_once("' ")?;
    let sha256 = rest.rsplit_once(" SHA256:")?.1.parse().ok()?;
    Some(Download { address: plain(address), package: rest.split('_').next()?.into(), sha256 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_apt_loses_its_escapes_and_its_login() {
        let hash = "ab".repeat(32);
        let line = format!(
            "'http://me:secret@example.com/debian/pool/main/l/libstdc%2b%2b6_1%7erc_amd64.deb' \
             libstdc++6_1%3a1~rc_amd64.deb 5 SHA256:{hash}"
        );
        let address = "http://example.com/debian/pool/main/l/libstdc++6_1~rc_amd64.deb";
        assert_eq!(
            parse_line(&line),
            Some(Download {
                address: address.into(),
                package: "libstdc++6".into(),
                sha256: hash.parse().unwrap()
            })
        );
        assert_eq!(parse_line("'file:/a/x.deb' x_1_all.deb 5 MD5Sum:00"), None);
    }
}
