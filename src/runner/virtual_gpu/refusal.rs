//! Code that the runtime refused, and why. The runtime decides; the code's headers only explain.

use std::fmt;
use std::path::Path;

use super::facts::FACTS;
use super::journal::Call;
use super::topics::GPU_CODE;
use crate::format::report::{Finding, Severity, some_of};
use crate::model::gpu_code::{Entry, Fit};
use crate::model::rocm::GpuTarget;
use crate::runner::probe::Failure;
use crate::sys::paths::show;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    OtherGpus(Vec<String>),
    /// The processor fits, and `xnack` or `sramecc` does not.
    Features {
        code: String,
        gpu: GpuTarget,
    },
    TooNew(u8),
    Compressed,
    UndefinedSymbol,
    UnknownGeneric(String),
    SpirvNotCompiled,
    SpirvNotTaken,
    Unexplained,
}

/// What is known of the runtime, and of how far it came with the code.
#[derive(Clone, Copy, Default)]
struct Evidence {
    /// It loads code objects up to this version, and perhaps later ones.
    sure_version: u8,
    has_unpacked: bool,
    has_failed_compile: bool,
    has_undefined_symbol: bool,
}

impl Cause {
    fn of(entries: &[Entry], gpu: &GpuTarget, evidence: Evidence) -> Self {
        let (spirv, native): (Vec<&Entry>, Vec<&Entry>) =
            entries.iter().partition(|entry| entry.fit() == Fit::Spirv);
        let fitting = native.iter().filter(|entry| gpu.runs(&entry.target));
        let fits_but_for_features =
            |entry: &&&Entry| entry.target.split(':').take(1).any(|name| gpu.runs(name));
        match fitting.min_by_key(|entry| entry.fit()) {
            _ if evidence.has_undefined_symbol => Self::UndefinedSymbol,
            Some(entry) if entry.fit() == Fit::Generic => {
                Self::UnknownGeneric(entry.target.clone())
            }
            Some(Entry { version: Some(version), .. }) if *version > evidence.sure_version => {
                Self::TooNew(*version)
            }
            Some(entry) if entry.compression.is_some() && !evidence.has_unpacked => {
                Self::Compressed
            }
            Some(_) => Self::Unexplained,
            None if !spirv.is_empty() && evidence.has_failed_compile => Self::SpirvNotCompiled,
            None if !spirv.is_empty() => Self::SpirvNotTaken,
            None if native.is_empty() => Self::Unexplained,
            None => match native.iter().find(fits_but_for_features) {
                Some(entry) => Self::Features { code: entry.target.clone(), gpu: gpu.clone() },
                None => Self::OtherGpus(native.iter().map(|entry| entry.target.clone()).collect()),
            },
        }
    }

    fn help(&self, processor: &str) -> String {
        match self {
            Self::Features { .. } => {
                format!("build it with --offload-arch={processor}, which fits either setting")
            }
            Self::TooNew(version) => format!(
                "build it with -mcode-object-version={}, or stage a newer runtime",
                version - 1
            ),
            Self::SpirvNotCompiled => format!(
                "build comgr with the SPIR-V translator, or the code with --offload-arch={processor}"
            ),
            Self::Compressed => {
                "build it without --offload-compress, or stage a newer runtime".into()
            }
            Self::UndefinedSymbol => "`llvm-nm -u` on the code object shows which; device code of several files needs -fgpu-rdc".into(),
            Self::Unexplained => "AMD_LOG_LEVEL=3 makes HIP say why".into(),
            _ => format!("build it with --offload-arch={processor}"),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OtherGpus(targets) => write!(f, "it has code only for {}", some_of(targets, 12)),
            Self::Features { code, gpu } => {
                write!(f, "its code is for {code}, and the GPU is {gpu}")
            }
            Self::TooNew(version) => write!(
                f,
                "its code object has version {version}, which is too new for this runtime"
            ),
            Self::UnknownGeneric(target) => {
                write!(f, "its code is for {target}, which this runtime does not take")
            }
            Self::SpirvNotCompiled => {
                f.write_str("it has only SPIR-V for this GPU, and comgr cannot compile that")
            }
            Self::SpirvNotTaken => {
                f.write_str("it has only SPIR-V for this GPU, which this runtime does not take")
            }
            Self::Compressed => {
                f.write_str("its bundle is compressed, and this runtime got no code out of it")
            }
            Self::UndefinedSymbol => f.write_str("its code needs a symbol that nothing defines"),
            Self::Unexplained => f.write_str("its headers show no cause"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub gpu: GpuTarget,
    pub cause: Cause,
    /// How the runtime answered, in lines.
    answer: Vec<String>,
}

impl Refusal {
    /// `hip` is the library. `crash` is how the process ended, if that happened in the call and is known.
    pub fn new(
        hip: &Path,
        entries: &[Entry],
        gpu: &GpuTarget,
        call: &Call,
        crash: Option<&Failure>,
    ) -> Self {
        let evidence = Evidence {
            sure_version: FACTS.sure_version(hip),
            has_unpacked: call.object_flags.is_some(),
            has_failed_compile: call.has_failed_compile,
            has_undefined_symbol: call.has_undefined_symbol,
        };
        let answer = match (call.status, crash) {
            (Some(status), None) => vec![format!("HIP returned {} ({status})", show(&call.text))],
            (None, None) => vec![format!("the process ended in {}", call.function)],
            (_, Some(crash)) => {
                let said = crash.output.lines().map(show);
                [format!("HIP {}", crash.cause)].into_iter().chain(said).collect()
            }
        };
        Self { cause: Cause::of(entries, gpu, evidence), gpu: gpu.clone(), answer }
    }

    /// `name` says what holds the code, and `file` is the nearest file.
    pub fn finding(&self, file: &Path, name: &str) -> Finding {
        let processor = self.gpu.processor();
        let headline = format!("on {processor}, the runtime refuses the GPU code of {name}");
        let finding = Finding::new(GPU_CODE.name, Severity::Error, file, headline);
        let finding =
            self.answer.iter().fold(finding.detail(self.cause.to_string()), Finding::detail);
        finding.help(self.cause.help(processor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause(targets: &str, version: u8, has_failed_compile: bool) -> Cause {
        let entry = |target: &str| Entry {
            target: target.into(),
            version: Some(version),
            ..Entry::default()
        };
        let entries: Vec<Entry> = targets.split_whitespace().map(entry).collect();
        Cause::of(
            &entries,
            &"gfx942:sramecc+:xnack-".parse().unwrap(),
            Evidence { sure_version: 5, has_failed_compile, ..Evidence::default() },
        )
    }

    #[test]
    fn the_entry_that_comes_closest_gives_the_cause() {
        assert_eq!(
            cause("gfx90a gfx1100", 4, false),
            Cause::OtherGpus(vec!["gfx90a".into(), "gfx1100".into()])
        );
        assert!(
            matches!(cause("gfx90a gfx942:xnack+", 4, false), Cause::Features { code, .. } if code == "gfx942:xnack+")
        );
        assert!(matches!(cause("gfx9-4-generic:sramecc-", 6, false), Cause::Features { .. }));
        assert_eq!(cause("gfx9-4-generic gfx942:xnack-", 6, false), Cause::TooNew(6));
        assert_eq!(
            cause("gfx9-4-generic amdgcnspirv", 6, false),
            Cause::UnknownGeneric("gfx9-4-generic".into())
        );
        assert_eq!(cause("gfx90a amdgcnspirv", 4, true), Cause::SpirvNotCompiled);
        assert_eq!(cause("amdgcnspirv", 4, false), Cause::SpirvNotTaken);
        assert_eq!(cause("gfx942", 5, false), Cause::Unexplained);
    }
}
