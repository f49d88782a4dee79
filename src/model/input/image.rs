//! An OCI image as an input: a whole system, with the tree at its prefix.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::format::oci::documents::{ARCHITECTURE, PREFIX_LABEL, parse};
use crate::format::oci::layout::{self, Chosen};
use crate::format::oci::rootfs::{Keep, RootFs};
use crate::model::elf::Soname;
use crate::model::host::Host;
use crate::model::rocm;
use crate::sys::environment::Variables;
use crate::sys::paths::show;
use crate::sys::{Error, Result, parallel};

/// Twice what any runtime stacks.
const LAYER_LIMIT: usize = 256;
const USUAL_PREFIX: &str = "/opt/rocm";

/// What an image has around its tree.
pub struct System {
    /// The image's `/` on this machine.
    pub root: PathBuf,
    /// The tree's folder in the image, with no link in it.
    pub prefix: PathBuf,
    /// `Env`, `Cmd` and the rest of what a container is started with.
    pub settings: Map<String, Value>,
    variables: Variables,
}

impl System {
    /// The host that a program meets in a container of the image.
    pub fn host(&self) -> Result<Host> {
        let value = |name: &str| self.variables.get(OsStr::new(name)).cloned().unwrap_or_default();
        let mut host = Host::container(&self.root)?.with_library_path(value("LD_LIBRARY_PATH"));
        host.preloads.extend(rocm::entries("LD_PRELOAD", &value("LD_PRELOAD")).map(Soname::new));
        Ok(host)
    }
}

pub struct Unpacked {
    pub tree: PathBuf,
    /// `None` for an image that holds nothing but the tree, to be copied into others.
    pub system: Option<System>,
    pub unread: Vec<String>,
}

/// Applies the layers of the image `tag` of `layout`, in the new folder `folder`.
pub fn unpack(layout: &Path, tag: Option<&str>, folder: &Path) -> Result<Unpacked> {
    let Chosen { manifest, other_platforms } = layout::only_image(layout, tag)?;
    let config: Value = parse("its configuration", &layout::document(layout, &manifest.config)?)?;
    let [os, processor] =
        ["os", "architecture"].map(|key| show(config[key].as_str().unwrap_or("?")));
    if os != "linux" || processor != ARCHITECTURE {
        return Err(Error::new(format!("it is for {os}/{processor}, not linux/{ARCHITECTURE}")));
    }
    if manifest.layers.len() > LAYER_LIMIT {
        return Err(Error::new(format!("it exceeds the limit of {LAYER_LIMIT} layers")));
    }
    let check = |_, layer: &_| layout::blob(layout, layer);
    let layers = parallel::try_map(&manifest.layers, parallel::processors(), check)?;
    let files = RootFs::read(&layers, Keep::Everything, &folder.join("files"))?;
    files.write(&folder.join("root"))?;

    let root = fs_err::canonicalize(folder.join("root"))?;
    let settings = config["config"].as_object().cloned().unwrap_or_default();
    let list = config["config"]["Env"].as_array().into_iter().flatten();
    let pairs = list.filter_map(|setting| setting.as_str()?.split_once('='));
    let variables: Variables = pairs.map(|(name, value)| (name.into(), value.into())).collect();
    let prefix = prefix(&root, config["config"]["Labels"][PREFIX_LABEL].as_str(), &variables)?;
    let is_around = |path: &Path| !path.starts_with(&prefix) && files.folder(path).is_none();
    let is_system = prefix.parent().is_none() || files.paths().any(is_around);
    Ok(Unpacked {
        tree: root.iter().chain(prefix.iter().skip(1)).collect(),
        system: is_system.then_some(System { root, prefix, settings, variables }),
        unread: other_platforms
            .iter()
            .map(|name| format!("the image for {}", show(name)))
            .collect(),
    })
}

/// The folder that `stage image` has named; or else that of the image's ROCm; or else `/`.
fn prefix(root: &Path, label: Option<&str>, variables: &Variables) -> Result<PathBuf> {
    let host = Host::container(root)?;
    let real = |path: &Path| {
        host.real(path).filter(|real| host.disk(real).is_some_and(|disk| disk.is_dir()))
    };
    if let Some(label) = label {
        let cause = format!("its label puts the tree at {}, where it has no folder", show(label));
        return real(Path::new(label)).ok_or_else(|| Error::new(cause));
    }
    let mut roots = rocm::named_roots(&host, variables).into_iter().chain([USUAL_PREFIX.into()]);
    let found = roots.find_map(|path| real(&path).filter(|real| !rocm::is_system_root(real)));
    Ok(found.unwrap_or_else(|| "/".into()))
}
