//! The environment of an image: the tree first on each search path, and the base's ROCm off them.

use std::collections::BTreeMap;
use std::path::Path;

use crate::rocm;
use crate::tree::Tree;

/// What a runtime assumes of an image that sets no `PATH`.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The variables of an image that has `tree` at `at`, given the `NAME=VALUE` list of its base.
pub fn of_image(base: &[String], tree: &Tree, at: &str) -> BTreeMap<String, String> {
    let pairs = base.iter().filter_map(|setting| setting.split_once('='));
    let mut variables: BTreeMap<String, String> =
        pairs.map(|(name, value)| (name.into(), value.into())).collect();
    variables.entry("PATH".into()).or_insert(USUAL_PATH.into());
    for (name, folder) in [("PATH", "/bin"), ("LD_LIBRARY_PATH", "/lib"), ("CMAKE_PREFIX_PATH", "")]
    {
        let own = format!("{at}{folder}");
        let old = variables.remove(name).unwrap_or_default();
        let kept = old.split(':').filter(|entry| {
            !entry.is_empty() && *entry != own && !rocm::is_under_opt(Path::new(entry))
        });
        variables.insert(
            name.into(),
            [own.as_str()].into_iter().chain(kept).collect::<Vec<_>>().join(":"),
        );
    }
    variables.extend(["ROCM_PATH", "HIP_PATH"].map(|name| (name.into(), at.into())));
    if let Some(folder) = rocm::bitcode_folder(tree) {
        variables.insert("HIP_DEVICE_LIB_PATH".into(), format!("{at}/{}", folder.display()));
    }
    variables
}
