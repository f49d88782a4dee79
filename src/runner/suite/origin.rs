//! Whose results a default output folder holds. `a/build` and `b/build` have one name.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::format::json;
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

const FILE: &str = ".stage-origin";

#[derive(Serialize, Deserialize)]
pub struct Origin {
    /// From the working folder, so that it holds when a checkout moves.
    place: String,
    is_built: bool,
}

impl Origin {
    /// `None` unless `words` name a folder or a suite file.
    pub fn of(words: &[PathBuf], is_built: bool) -> Option<Self> {
        let [word] = words else { return None };
        let mut real = word.canonicalize().ok()?;
        if real.ends_with("suite.toml") || (is_built && real.ends_with("built")) {
            real.pop();
        }
        let is_suite = real.is_dir() || real.extension().is_some_and(|end| end == "toml");
        let place = show(paths::relative(&std::env::current_dir().ok()?, &real));
        is_suite.then_some(Self { place, is_built })
    }

    /// A built folder may be that of any source, so only two of one kind are told apart.
    pub(super) fn check(&self, output: &Path) -> Result<()> {
        match json::load::<Self>(&output.join(FILE)) {
            Ok(other) if other.is_built == self.is_built && other.place != self.place => {
                let (output, other, own) = (show(output), other.place, &self.place);
                Err(Error::new(format!("{output} has the results of {other}, not of {own}"))
                    .help("give this run an --output of its own, or remove that folder"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn record(origin: Option<&Self>, output: &Path) -> Result<()> {
        match origin {
            Some(origin) => json::save(&output.join(FILE), origin),
            None => files::remove(&output.join(FILE)),
        }
    }
}
