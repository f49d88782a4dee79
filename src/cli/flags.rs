//! Flags that several commands share.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::format::json;
use crate::model::host::{Host, Saved};
use crate::model::rocm::GpuTarget;
use crate::sys::{Result, files};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// For a result that also suits a job's summary page.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum SummaryFormat {
    Text,
    Json,
    Markdown,
}

#[derive(Args)]
pub struct FormatFlag {
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

impl FormatFlag {
    pub fn is_json(&self) -> bool {
        self.format == Format::Json
    }
}

// Which machine does the loading.
#[derive(Args)]
pub struct HostFlags {
    /// Read the host's /etc, /opt, /usr, /lib*, /sys and /dev under DIR
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// Judge for the runner that `stage doctor --save FILE` recorded
    #[arg(long, value_name = "FILE", conflicts_with = "sysroot")]
    pub host: Option<PathBuf>,
    /// Use this instead of LD_LIBRARY_PATH
    #[arg(long, value_name = "VALUE")]
    ld_library_path: Option<OsString>,
}

impl HostFlags {
    /// As [`Self::open`], without the caller's `LD_LIBRARY_PATH`, which often names the old tree.
    pub fn open_for_new_tree(&self) -> Result<(Host, Vec<GpuTarget>)> {
        let (host, gpus) = self.open()?;
        let is_callers = self.host.is_none() && self.ld_library_path.is_none();
        Ok((if is_callers { host.with_library_path("") } else { host }, gpus))
    }

    /// The host, and the GPUs that were saved with it.
    pub fn open(&self) -> Result<(Host, Vec<GpuTarget>)> {
        let (host, gpus) = match &self.host {
            Some(file) => {
                let saved: Saved = json::load(file)?;
                let gpus = saved.parse_gpus().map_err(files::naming(file))?;
                (saved.into_host().map_err(files::naming(file))?, gpus)
            }
            None => (Host::new(self.sysroot.as_deref())?, Vec::new()),
        };
        Ok(match &self.ld_library_path {
            Some(value) => (host.with_library_path(value), gpus),
            None => (host, gpus),
        })
    }
}

// Where the commands of a runner keep their helper programs and comgr's caches.
#[derive(Args)]
pub struct HomeFlag {
    /// The store [default: $STAGE_CACHE_DIR, or stage in the XDG cache folder]
    #[arg(long, value_name = "DIR")]
    pub cache_dir: Option<PathBuf>,
}

pub fn seconds(text: &str) -> Result<std::time::Duration, String> {
    let number = text.trim().parse().ok().filter(|number| *number > 0.0);
    let limit = number.and_then(|number| std::time::Duration::try_from_secs_f64(number).ok());
    limit.ok_or_else(|| format!("`{text}` is not a number of seconds above zero"))
}

pub fn size(text: &str) -> Result<u64, String> {
    let upper = text.trim().to_uppercase();
    let bare = upper.trim_end_matches('B').trim_end_matches('I');
    let power = bare.chars().last().and_then(|unit| "KMGT".find(unit)).map_or(0, |index| index + 1);
    let number = bare[..bare.len() - power.min(1)]
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite() && *number >= 0.0);
    number
        .map(|number| (number * 1024_f64.powi(power as i32)) as u64)
        .ok_or_else(|| "a size is like 500M or 20G".into())
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn a_size_has_a_binary_unit_or_none() {
        for (text, bytes) in [("0", 0), ("12B", 12), (" 1.5 kib", 1536), ("20G", 20 << 30)] {
            assert_eq!(size(text), Ok(bytes));
        }
        for text in ["", "G", "-1", "inf", "2é", "1 000"] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
