//! The version of a glibc, a symbol or a tool.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A dotted version that compares as numbers: 2.9 comes before 2.28.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version(pub Vec<u64>);

impl Version {
    /// The first version in what a program prints, such as "g++-12 (Debian 12.2.0-14) 12.2.0".
    pub fn find_in(text: &str) -> Option<Self> {
        let words = text.split(|c: char| !c.is_ascii_digit() && c != '.');
        let all = words.filter_map(|word| word.trim_matches('.').parse::<Self>().ok());
        all.min_by_key(|version| version.0.len() == 1)
    }

    /// Unlike `>=`, this takes 3.8 for 3.8.0.
    pub fn is_at_least(&self, least: &Self) -> bool {
        self.0.iter().chain(std::iter::repeat(&0)).take(least.0.len()).ge(&least.0)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Result<Vec<u64>, _> = text.trim().split('.').map(str::parse).collect();
        parts.map(Self).map_err(|_| format!("`{text}` is not a version such as 2.28"))
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(u64::to_string).collect::<Vec<_>>().join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_found_in_real_output_and_compared_as_numbers() {
        for (output, least, is_enough) in [
            ("cmake version 3.31.0-rc1", "3.31", true),
            ("cmake version 3.9.6", "3.31", false),
            ("cmake version 4.0", "3.31.2", true),
            ("x86_64-linux-gnu-g++-12 (Debian 12.2.0-14) 12.2.0", "12.3", false),
            ("This is perl 5, version 36, subversion 0 (v5.36.0)", "5.10", true),
            ("3.8", "3.8.0", true),
            ("less 590", "600", false),
        ] {
            let least = Version::try_from(least.to_owned()).unwrap();
            assert_eq!(
                Version::find_in(output).unwrap().is_at_least(&least),
                is_enough,
                "{output}"
            );
        }
    }
}
