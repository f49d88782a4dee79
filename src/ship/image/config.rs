//! An image's configuration: the base's, with the tree's layers, variables and labels added.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::command::Command;
use super::oci::{ARCHITECTURE, OciDigest};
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
    diff_ids: Vec<OciDigest>,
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
    /// That of an image with one layer, whose tar stream has this digest.
    pub fn of_layer(uncompressed: OciDigest) -> Self {
        let mut config = Self::default();
        config.rootfs.diff_ids.push(uncompressed);
        config
    }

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

    pub fn set_time(&mut self, seconds: u64) -> Result<()> {
        let since_1970 = jiff::SignedDuration::from_secs(seconds as i64);
        let time = jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0).checked_add(since_1970);
        self.created = format!("{}Z", time.map_err(Error::of)?);
        Ok(())
    }

    /// `uncompressed` is the digest of the layer's tar stream.
    pub fn add_layer(&mut self, uncompressed: OciDigest, name: &str) {
        // Runtimes pair the entries of the history with the layers, so none may be left out.
        let told = self.history.iter().filter(|entry| entry["empty_layer"] != true).count();
        self.history
            .extend((told..self.rootfs.diff_ids.len()).map(|_| json!({ "created": self.created })));
        self.history
            .push(json!({ "created": self.created, "created_by": format!("stage image: {name}") }));
        self.rootfs.diff_ids.push(uncompressed);
    }
}

impl Settings {
    /// As in a Containerfile, a new entrypoint also clears the base's arguments for the old one.
    pub fn set_command(&mut self, entrypoint: Option<&Command>, cmd: Option<&Command>) {
        if let Some(Command(words)) = entrypoint {
            self.rest.insert("Entrypoint".into(), json!(words));
            self.rest.remove("Cmd");
        }
        if let Some(Command(words)) = cmd {
            self.rest.insert("Cmd".into(), json!(words));
        }
    }

    /// The program that a container starts.
    pub fn program(&self) -> Option<&str> {
        ["Entrypoint", "Cmd"].into_iter().find_map(|key| self.rest.get(key)?[0].as_str())
    }
}
