//! An image's configuration: the base's, with the tree's layers, variables and labels added.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::oci::{ARCHITECTURE, Address};
use crate::sys::paths::show;
use crate::sys::{Error, Result};

#[derive(Serialize, Deserialize)]
pub struct Config {
    architecture: String,
    os: String,
    #[serde(default, deserialize_with = "or_default")]
    created: String,
    #[serde(default, deserialize_with = "or_default", rename = "config")]
    pub settings: Settings,
    rootfs: Layers,
    #[serde(default, deserialize_with = "or_default")]
    history: Vec<Value>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Settings {
    #[serde(default, deserialize_with = "or_default")]
    pub env: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct Layers {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default, deserialize_with = "or_default")]
    diff_ids: Vec<Address>,
}

/// Tools written in Go put `null` for an empty list or map.
fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

impl Default for Config {
    fn default() -> Self {
        Self {
            architecture: ARCHITECTURE.into(),
            os: "linux".into(),
            created: String::new(),
            settings: Settings::default(),
            rootfs: Layers { kind: "layers".into(), diff_ids: Vec::new() },
            history: Vec::new(),
            rest: Map::new(),
        }
    }
}

impl Config {
    /// Whether this can be the base of a tree for this machine, with so many layers.
    pub fn check(&self, layers: usize) -> Result<()> {
        let listed = self.rootfs.diff_ids.len();
        if (self.os.as_str(), self.architecture.as_str()) != ("linux", ARCHITECTURE) {
            let (os, architecture) = (show(&self.os), show(&self.architecture));
            Err(Error::new(format!("it is for {os}/{architecture}, not linux/{ARCHITECTURE}")))
        } else if listed != layers {
            Err(Error::new(format!(
                "its configuration lists {listed} layers, and its manifest {layers}"
            )))
        } else {
            Ok(())
        }
    }

    pub fn set_time(&mut self, seconds: u64) {
        self.created = rfc3339(seconds);
    }

    /// `uncompressed` is the digest of the layer's tar stream.
    pub fn add_layer(&mut self, uncompressed: Address, name: &str) {
        // Runtimes pair the entries of the history with the layers, so none may be left out.
        let told = self.history.iter().filter(|entry| entry["empty_layer"] != true).count();
        self.history
            .extend((told..self.rootfs.diff_ids.len()).map(|_| json!({ "created": self.created })));
        self.history
            .push(json!({ "created": self.created, "created_by": format!("stage image: {name}") }));
        self.rootfs.diff_ids.push(uncompressed);
    }
}

fn rfc3339(seconds: u64) -> String {
    let leap_day = |year: u64| {
        u64::from(year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400)))
    };
    let (mut days, mut year, mut month) = (seconds / 86_400, 1970, 1);
    while days >= 365 + leap_day(year) {
        (days, year) = (days - 365 - leap_day(year), year + 1);
    }
    for length in [31, 28 + leap_day(year), 31, 30, 31, 30, 31, 31, 30, 31, 30] {
        if days < length {
            break;
        }
        (days, month) = (days - length, month + 1);
    }
    let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    format!("{year}-{month:02}-{:02}T{hour:02}:{minute:02}:{second:02}Z", days + 1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn dates_agree_with_the_date_command() {
        for seconds in
            [0, 951_782_400, 1_709_251_199, 1_735_689_599, 4_107_542_400, 253_402_300_799]
        {
            let date = std::process::Command::new("date")
                .args(["-u", "+%FT%TZ", &format!("-d@{seconds}")])
                .output();
            assert_eq!(
                super::rfc3339(seconds),
                String::from_utf8(date.unwrap().stdout).unwrap().trim()
            );
        }
    }
}
