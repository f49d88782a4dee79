//! GPU code that a program chooses by the name of its file, where the runtime has no say.

use std::path::Path;

use super::code::{Depth, Entry};
use super::facts::{processor, target_in_path};
use super::file::read;
use super::survey::{Holder, Kind, Survey};
use crate::model::rocm::GpuTarget;
use crate::model::tree::{Object, Tree};
use crate::sys::paths::show;

const FEATURES: [&str; 4] = ["xnack+", "xnack-", "sramecc+", "sramecc-"];

impl Entry {
    /// For a whole file below `folder`: whether a program on `gpu` may open it.
    ///
    /// Better code in another file does not rule it out, since that may be another kernel. A file
    /// that is named after one GPU may also be named after, or hold code for, a second.
    pub fn may_be_opened(&self, tree: &Tree, folder: &Path, gpu: &GpuTarget) -> bool {
        let Some(file) = self.file.as_deref().filter(|_| !gpu.runs(&self.target)) else {
            return true;
        };
        let name = file.strip_prefix(folder).unwrap_or(file).to_string_lossy();
        let mut named = name.match_indices("gfx").filter_map(|(at, _)| target_in_path(&name[at..]));
        named.any(|(_, own)| processor(&own) != processor(&self.target) && gpu.runs(&own))
            || read(&tree.disk(file), Depth::Tables)
                .is_ok_and(|code| code.entries().any(|entry| gpu.runs(&entry.target)))
    }
}

impl Holder {
    pub fn runs_on(&self, gpu: &GpuTarget) -> bool {
        self.units.iter().all(|unit| !unit.chosen(gpu).is_empty())
    }

    /// For a program or library, the GPU of its code that it is named after.
    fn namesake(&self) -> Option<&str> {
        let path = self.path.to_str().filter(|_| matches!(self.kind, Kind::FatBinary))?;
        self.entries().map(|own| processor(&own.target)).find(|own| path.contains(own))
    }

    /// Its path without that name.
    fn common_name(&self) -> Option<String> {
        let path = self.path.to_str()?.replace(self.namesake()?, "");
        let bare = FEATURES.iter().fold(path, |name, own| name.replace(own, ""));
        Some(bare.replace(['-', '_', ':'], ""))
    }
}

impl Survey {
    /// Whether `holder` is something like `libx_gfx90a.so`, and `gpu` has `libx_gfx942.so` instead.
    /// Whatever links the first must link the second too, or be for gfx90a itself.
    pub fn has_counterpart(&self, tree: &Tree, holder: &Holder, gpu: &GpuTarget) -> bool {
        let Some(name) = holder.common_name().filter(|_| !holder.runs_on(gpu)) else {
            return false;
        };
        let users = |holder: &Holder| -> Vec<&Path> {
            let library = tree.objects().find(|own| own.path == holder.path).map(|own| own.name());
            let links = |user: &Object<'_>| library.as_ref().is_some_and(|own| user.elf.links(own));
            tree.objects().filter(links).map(|user| user.path).collect()
        };
        let mut bound = users(holder);
        bound.retain(|user| !holder.namesake().is_some_and(|own| show(user).contains(own)));
        self.holders.iter().any(|other| {
            other.common_name().as_ref() == Some(&name)
                && other.runs_on(gpu)
                && bound.iter().all(|user| users(other).contains(user))
        })
    }
}
