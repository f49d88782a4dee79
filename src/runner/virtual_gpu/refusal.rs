//! Code that the runtime refused, and why. The runtime decides; the code's headers only explain.

use std::path::Path;

use super::facts::FACTS;
use super::hip::LoadAttempt;
use super::topics::GPU_CODE;
use crate::format::prose::some_of;
use crate::model::gpu_code::{Entry, Fit};
use crate::model::rocm::GpuTarget;
use crate::model::spirv::{self, Diagnosis};
use crate::report::{Finding, Severity};
use crate::sys::paths::show;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RefusalCause {
    #[error("it has code only for {}", some_of(.0, 12))]
    OtherGpus(Vec<String>),
    /// The processor fits, and `xnack` or `sramecc` does not.
    #[error("its code is for {code}, and the GPU is {gpu}")]
    Features { code: String, gpu: GpuTarget },
    #[error("its code object has version {0}, which is too new for this runtime")]
    TooNew(u8),
    #[error("its bundle is compressed, and this runtime got no code out of it")]
    Compressed,
    #[error(
        "its compressed bundle has several generic targets, and this runtime did not get the \
         right one out of it"
    )]
    SeveralGenerics,
    #[error("its code needs a symbol that nothing defines")]
    UndefinedSymbol,
    #[error("its code is for {0}, which this runtime does not take")]
    UnknownGeneric(String),
    #[error("it has only SPIR-V for this GPU, and comgr cannot compile that")]
    SpirvNotCompiled(Diagnosis),
    #[error("it has only SPIR-V for this GPU, which this runtime does not take")]
    SpirvNotTaken,
    #[error("its headers show no cause")]
    Unexplained,
}

/// What is known of the runtime, and of how far it came with the code.
#[derive(Default)]
struct RuntimeState {
    /// It loads code objects up to this version, and perhaps later ones.
    sure_version: u8,
    has_unpacked: bool,
    failed_compile: Option<Diagnosis>,
    has_undefined_symbol: bool,
}

impl RefusalCause {
    fn of(entries: &[Entry], gpu: &GpuTarget, evidence: RuntimeState) -> Self {
        let (spirv, native): (Vec<&Entry>, Vec<&Entry>) =
            entries.iter().partition(|entry| entry.fit() == Fit::Spirv);
        let fitting = native.iter().filter(|entry| gpu.runs(&entry.target));
        let fits_but_for_features =
            |entry: &&&Entry| entry.target.split(':').take(1).any(|name| gpu.runs(name));
        match fitting.min_by_key(|entry| entry.fit()) {
            _ if evidence.has_undefined_symbol => Self::UndefinedSymbol,
            Some(entry) if entry.is_one_of_generics => Self::SeveralGenerics,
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
            None if !spirv.is_empty() => match evidence.failed_compile {
                Some(diagnosis) => Self::SpirvNotCompiled(diagnosis),
                None if spirv[0].compression.is_some() => Self::Compressed,
                None => Self::SpirvNotTaken,
            },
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
            Self::SpirvNotCompiled(diagnosis) => {
                format!("{}; or build it with --offload-arch={processor}", diagnosis.help)
            }
            Self::Compressed | Self::SeveralGenerics => {
                "build it without --offload-compress, or stage a newer runtime".into()
            }
            Self::UndefinedSymbol => "`llvm-nm -u` on the code object shows which; device code of several files needs -fgpu-rdc".into(),
            Self::Unexplained => "AMD_LOG_LEVEL=3 makes HIP say why".into(),
            _ => format!("build it with --offload-arch={processor}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub gpu: GpuTarget,
    pub cause: RefusalCause,
    /// How the runtime answered, in lines.
    answer: Vec<String>,
}

impl Refusal {
    /// `hip` is the library.
    pub fn new(hip: &Path, entries: &[Entry], gpu: &GpuTarget, attempt: &LoadAttempt) -> Self {
        let LoadAttempt { call, crash, output } = attempt;
        let evidence = RuntimeState {
            sure_version: FACTS.sure_version(hip),
            has_unpacked: call.object_flags.is_some(),
            failed_compile: call.failed_compiler.as_ref().map(|own| spirv::diagnose(own, output)),
            has_undefined_symbol: call.has_undefined_symbol,
        };
        let (cause, mut answer) = (RefusalCause::of(entries, gpu, evidence), Vec::new());
        if let RefusalCause::SpirvNotCompiled(Diagnosis { comgr, fault, .. }) = &cause {
            answer.push(format!("{} {fault}", show(comgr)));
        }
        answer.push(match (call.status, crash) {
            (Some(status), None) => format!("HIP returned {} ({status})", show(&call.text)),
            (None, None) => format!("the process ended in {}", call.function),
            (_, Some(crash)) => format!("HIP {}", crash.cause),
        });
        if crash.is_some() || call.failed_compiler.is_some() {
            answer.extend(output.lines().map(show));
        }
        Self { cause, gpu: gpu.clone(), answer }
    }

    /// `name` says what holds the code, and `file` is the nearest file.
    pub fn finding(&self, file: &Path, name: &str) -> Finding {
        let processor = self.gpu.processor();
        let headline = format!("on {processor}, the runtime refuses the GPU code of {name}");
        let finding = Finding::new(GPU_CODE.id, Severity::Error, file, headline);
        let finding =
            self.answer.iter().fold(finding.detail(self.cause.to_string()), Finding::detail);
        finding.help(self.cause.help(processor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause(targets: &str, version: u8, has_failed_compile: bool) -> RefusalCause {
        let entry = |target: &str| Entry {
            target: target.into(),
            version: Some(version),
            ..Entry::default()
        };
        let entries: Vec<Entry> = targets.split_whitespace().map(entry).collect();
        let failed_compile = has_failed_compile.then(|| spirv::diagnose("comgr".as_ref(), ""));
        RefusalCause::of(
            &entries,
            &"gfx942:sramecc+:xnack-".parse().unwrap(),
            RuntimeState { sure_version: 5, failed_compile, ..RuntimeState::default() },
        )
    }

    #[test]
    fn the_entry_that_comes_closest_gives_the_cause() {
        assert_eq!(
            cause("gfx90a gfx1100", 4, false),
            RefusalCause::OtherGpus(vec!["gfx90a".into(), "gfx1100".into()])
        );
        assert!(
            matches!(cause("gfx90a gfx942:xnack+", 4, false), RefusalCause::Features { code, .. } if code == "gfx942:xnack+")
        );
        assert!(matches!(
            cause("gfx9-4-generic:sramecc-", 6, false),
            RefusalCause::Features { .. }
        ));
        assert_eq!(cause("gfx9-4-generic gfx942:xnack-", 6, false), RefusalCause::TooNew(6));
        assert_eq!(
            cause("gfx9-4-generic amdgcnspirv", 6, false),
            RefusalCause::UnknownGeneric("gfx9-4-generic".into())
        );
        assert!(matches!(cause("gfx90a amdgcnspirv", 4, true), RefusalCause::SpirvNotCompiled(_)));
        assert_eq!(cause("amdgcnspirv", 4, false), RefusalCause::SpirvNotTaken);
        assert_eq!(cause("gfx942", 5, false), RefusalCause::Unexplained);
    }

    #[test]
    fn compression_is_the_cause_for_spirv_and_for_several_generic_targets() {
        let cause = |target: &str, is_one_of_generics| {
            let compressed = Entry { compression: Some(2), is_one_of_generics, ..Entry::default() };
            let entry = Entry { target: target.into(), ..compressed };
            RefusalCause::of(&[entry], &"gfx942".parse().unwrap(), RuntimeState::default())
        };
        assert_eq!(cause("amdgcnspirv", false), RefusalCause::Compressed);
        assert_eq!(cause("gfx9-4-generic", true), RefusalCause::SeveralGenerics);
    }
}
