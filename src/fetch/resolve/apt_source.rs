//! The Debian suites that a stack names.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::fetch::apt;
use crate::format::setting::Word;
use crate::sys::{Error, Result, environment, files};

/// One `[[apt]]` table of a stack: a line of `sources.list`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AptSource {
    suite: Word,
    #[serde(default)]
    components: Vec<Word>,
    pub(super) archive: Option<Word>,
    keyring: Option<Word>,
    /// Takes the archive's lists without a signature.
    #[serde(default)]
    trusted: bool,
    /// The stack's folder, to which paths are relative.
    #[serde(skip)]
    base: PathBuf,
}

impl AptSource {
    /// Checks the table, and takes `base` for its paths. An error is a key and what is wrong with it.
    pub fn check(&mut self, base: &Path) -> Result<(), (&'static str, &'static str)> {
        self.base = base.into();
        let is_plain = |Word(word): &Word| {
            word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"./-_+".contains(&byte))
        };
        let address = self.archive.as_ref().filter(|Word(text)| text.contains("://"));
        let has_login = |url: url::Url| !url.username().is_empty() || url.password().is_some();
        match address.map(|Word(text)| url::Url::parse(text).map(has_login)) {
            _ if !is_plain(&self.suite) => Err(("suite", "a suite is one word, such as \"sid\"")),
            _ if !self.components.iter().all(is_plain) => {
                Err(("components", "each component is one word, such as \"main\""))
            }
            _ if self.trusted && self.archive.is_none() => {
                Err(("trusted", "`trusted` needs `archive`, to say which one is trusted"))
            }
            _ if self.trusted && self.keyring.is_some() => {
                Err(("trusted", "`trusted` switches off the check that `keyring` is for"))
            }
            Some(Err(_)) => Err(("archive", "`archive` is an address or a folder")),
            Some(Ok(true)) => Err(("archive", "stage.lock would record this login; use a mirror")),
            _ => Ok(()),
        }
    }

    /// The suite, then its components. A suite that ends in `/` is a flat folder, and has none.
    pub(super) fn suite_and_components(&self) -> String {
        let mut words: Vec<&str> =
            [&self.suite].into_iter().chain(&self.components).map(|word| word.0.as_str()).collect();
        words.extend((words.len() == 1 && !words[0].ends_with('/')).then_some("main"));
        words.join(" ")
    }

    pub(super) fn stated_address(&self) -> Option<String> {
        let Word(archive) = self.archive.as_ref()?;
        Some(if archive.contains("://") {
            archive.clone()
        } else {
            folder_address(&self.base.join(archive))
        })
    }

    pub(super) fn address(&self) -> Result<String> {
        let mirror = environment::setting("STAGE_DEB_MIRROR").map(|mirror| {
            if mirror.starts_with('/') { folder_address(mirror.as_ref()) } else { mirror }
        });
        let address = match self.stated_address().or(mirror) {
            None => apt::archives()?.into_iter().next(),
            stated => stated,
        };
        address.map(|address| format!("{}/", address.trim_end_matches('/'))).ok_or_else(|| {
            Error::new("this machine's apt knows no archive")
                .help("set `archive` in the stack's [[apt]], or STAGE_DEB_MIRROR")
        })
    }

    /// As a paragraph of a `.sources` file.
    pub(super) fn paragraph(&self) -> Result<String> {
        let (address, words) = (self.address()?, self.suite_and_components());
        let (suite, components) = words.split_once(' ').unwrap_or((&words, ""));
        let mut text =
            format!("Types: deb\nURIs: {}\nSuites: {suite}\n", address.replace(' ', "%20"));
        text.extend((!components.is_empty()).then(|| format!("Components: {components}\n")));
        match &self.keyring {
            Some(Word(keyring)) => {
                let keyring = fs_err::canonicalize(self.base.join(keyring))?;
                text += &format!("Signed-By: {}\n", keyring.display());
            }
            // A folder of this machine is trusted, as a `path` package is.
            None if self.trusted || address.starts_with("file:") => text += "Trusted: yes\n",
            None => {}
        }
        Ok(text + "\n")
    }
}

fn folder_address(folder: &Path) -> String {
    format!("file://{}", files::real_path(folder).unwrap_or(folder.into()).display())
}
