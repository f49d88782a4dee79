//! What the processes on a virtual GPU did, as `c/journal.c` records it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::BufRead;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::facts::FACTS;
use crate::sys::environment::Variables;
use crate::sys::{Result, paths};

/// The mark of a fat binary that is in the file itself, and not in a kpack archive.
const EMBEDDED: u64 = 0x4849_5046;

#[derive(Debug, Default)]
pub struct Journal {
    /// Whether any process opened the driver.
    pub has_started: bool,
    pub processes: BTreeMap<u64, RecordedProcess>,
    /// The outermost calls, in the order in which they ended.
    pub calls: Vec<Call>,
    /// The program's own that reached a queue.
    pub kernels: BTreeSet<String>,
    pub unknown_request: Option<UnknownRequest>,
}

#[derive(Debug, Default)]
pub struct RecordedProcess {
    pub program: PathBuf,
    /// The HIP runtime that it loaded.
    pub hip: Option<PathBuf>,
    /// Those that decide which GPUs HIP sees, and which code it takes.
    pub variables: Variables,
    /// The files whose fat binaries it registered, or may have.
    pub holders: BTreeSet<LoadedFile>,
    /// The libraries whose calls bypass the stand-in, for they were opened with `RTLD_DEEPBIND`.
    pub unobserved: BTreeSet<PathBuf>,
    /// The files whose fat binaries have moved to kpack archives.
    pub split_holders: BTreeSet<PathBuf>,
    /// The files with a kernel whose launch was refused, and HIP's error.
    pub refused_launches: BTreeMap<PathBuf, String>,
    /// The file of each kernel whose first launch never returned, by the kernel's address.
    pub unfinished_launches: BTreeMap<u64, PathBuf>,
    /// Whether it opened the driver.
    has_started: bool,
    /// The holders that a process forked from it has too.
    passed_on: BTreeSet<LoadedFile>,
    /// The stand-in ended it at a request that it does not know.
    pub was_ended: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LoadedFile {
    pub path: PathBuf,
    /// As `record_file` in `c/journal.c` writes it.
    stamp: String,
}

impl LoadedFile {
    /// Whether its path still leads to what was loaded.
    pub fn is_unchanged(&self) -> bool {
        self.path.metadata().is_ok_and(|now| {
            self.stamp
                == format!("{} {} {} {}", now.ino(), now.size(), now.mtime(), now.mtime_nsec())
        })
    }
}

impl RecordedProcess {
    /// Whether a variable is among those recorded: `steering` in `c/journal.c`.
    pub fn records(name: &OsStr) -> bool {
        let starts = |start: &str| name.as_encoded_bytes().starts_with(start.as_bytes());
        ["HSA_", "HIP_", "ROCR_", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"].into_iter().any(starts)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Load,
    Compile,
}

/// A call to HIP, hiprtc or comgr.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub purpose: Purpose,
    pub process: u64,
    pub function: String,
    /// The current device of a load, by its index in HIP.
    pub device: usize,
    /// `None` if it never returned.
    pub status: Option<u64>,
    /// The name of HIP's error, or the compiler's log.
    pub text: String,
    /// The file that it was to load, or the library that was to compile.
    pub file: Option<PathBuf>,
    /// The name of the file to load, as the program gave it, if there was no such file.
    pub absent_file: Option<PathBuf>,
    /// A copy of the bytes that it was to load. It may be gone if the call succeeded.
    pub saved_image: Option<PathBuf>,
    /// The `e_flags` of the first code object that HIP handed on to ROCr.
    pub object_flags: Option<u32>,
    /// The library of the first compile within it that failed or never returned.
    pub failed_compiler: Option<PathBuf>,
    /// Whether ROCr could not link a code object.
    pub has_undefined_symbol: bool,
}

impl Call {
    pub fn has_failed(&self) -> bool {
        self.status != Some(0)
    }

    /// Where the code that it was to load can be read.
    pub fn image(&self) -> Option<&Path> {
        self.saved_image.as_deref().or(self.file.as_deref())
    }
}

/// Something that the runtime asked of the driver, and the stand-in has no answer to.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the virtual GPU does not know {0}")]
pub struct UnknownRequest(String);

/// The calls that each thread is in, the innermost last.
type UnfinishedCalls = BTreeMap<(u64, u64), Vec<Call>>;

impl Journal {
    /// A record that a kill cut short is left out.
    pub fn read(input: impl BufRead) -> Result<Self> {
        let (mut journal, mut open) = (Self::default(), UnfinishedCalls::default());
        let mut fields = input.split(0);
        loop {
            let record: Vec<Vec<u8>> = fields.by_ref().take(6).collect::<Result<_, _>>()?;
            let [kind, process, thread, number, first, second] = &record[..] else { break };
            let [process, thread, number] =
                [process, thread, number].map(|digits| text(digits).parse().unwrap_or(0));
            let calls = open.entry((process, thread)).or_default();
            journal.add(kind, process, calls, number, first, second);
        }
        // What the stand-in cut short is not the fault of the code.
        open.retain(|(id, _), _| !journal.processes[id].was_ended);
        for process in journal.processes.values_mut().filter(|process| process.was_ended) {
            process.unfinished_launches.clear();
        }
        // Workers may choose their GPUs after the fork, so the parent's settings decide nothing.
        for process in journal.processes.values_mut().filter(|process| !process.has_started) {
            process.holders.retain(|file| !process.passed_on.contains(file));
        }
        for mut calls in open.into_values() {
            while !calls.is_empty() {
                journal.end_call(&mut calls);
            }
        }
        Ok(journal)
    }

    fn add(
        &mut self,
        kind: &[u8],
        id: u64,
        calls: &mut Vec<Call>,
        number: u64,
        first: &[u8],
        second: &[u8],
    ) {
        let process = self.processes.entry(id).or_default();
        let begin = |purpose| Call {
            purpose,
            process: id,
            function: text(first),
            device: number as usize,
            status: None,
            text: String::new(),
            file: path(second),
            absent_file: None,
            saved_image: None,
            object_flags: None,
            failed_compiler: None,
            has_undefined_symbol: false,
        };
        let loaded = || path(first).map(|path| LoadedFile { path, stamp: text(second) });
        match (kind, calls.last_mut()) {
            (b"started", _) => (self.has_started, process.has_started) = (true, true),
            (b"process", _) => {
                (process.program, process.hip) = (path(first).unwrap_or_default(), path(second));
                process.variables.clear();
                self.inherit(id, number);
            }
            (b"variable", _) => {
                let pair = paths::split_assignment(paths::from_bytes(first).as_os_str());
                process.variables.extend(pair.map(|(name, value)| (name.into(), value.into())));
            }
            (b"holds", _) if number == EMBEDDED => process.holders.extend(loaded()),
            (b"deep", _) => {
                process.holders.extend(loaded());
                process.unobserved.extend(path(first));
            }
            (b"holds", _) => process.split_holders.extend(path(first)),
            (b"launch", _) if FACTS.refusals.contains(&text(second)) => {
                process.refused_launches.extend(path(first).map(|file| (file, text(second))));
            }
            (b"launching", _) => {
                process.unfinished_launches.extend(path(first).map(|file| (number, file)));
            }
            (b"launched", _) => _ = process.unfinished_launches.remove(&number),
            (b"kernel", _) if !first.starts_with(FACTS.runtime_kernels.as_bytes()) => {
                self.kernels.insert(text(first));
            }
            (b"load", _) => calls.push(begin(Purpose::Load)),
            (b"compile", _) => calls.push(begin(Purpose::Compile)),
            (b"object", Some(call)) => _ = call.object_flags.get_or_insert(number as u32),
            (b"undefined", Some(call)) => call.has_undefined_symbol = true,
            (b"absent", Some(call)) => call.absent_file = path(first),
            (b"image", Some(call)) => call.saved_image = path(first),
            (b"return", Some(call)) => {
                (call.status, call.text) = (Some(number), text(second));
                self.end_call(calls);
            }
            (b"unknown", _) => {
                process.was_ended = true;
                self.unknown_request.get_or_insert(UnknownRequest(match first {
                    b"kfd" => format!("KFD ioctl {number:#04x}"),
                    b"drm" => format!("DRM ioctl {number:#04x}"),
                    b"queue" => format!("KFD queue type {number}"),
                    b"packet" => format!("AQL packet type {number}"),
                    b"format" => format!("AMD's AQL packet format {number}"),
                    b"wait" => "hipStreamWaitValue, which HIP carries out as a kernel".into(),
                    b"deep" => "how to serve a runtime that was opened with RTLD_DEEPBIND".into(),
                    function => format!("libdrm's {}", text(function)),
                }));
            }
            _ => {}
        }
    }

    fn inherit(&mut self, heir: u64, ancestor: u64) {
        let Some(ancestor) = self.processes.get_mut(&ancestor) else { return };
        let holders = ancestor.holders.clone();
        ancestor.passed_on.extend(holders.clone());
        self.processes.entry(heir).or_default().holders.extend(holders);
    }

    fn end_call(&mut self, calls: &mut Vec<Call>) {
        let Some(call) = calls.pop() else { return };
        match calls.last_mut() {
            Some(outer) => {
                if call.purpose == Purpose::Compile && call.has_failed() {
                    outer.failed_compiler.get_or_insert(call.file.unwrap_or_default());
                }
                outer.object_flags = outer.object_flags.or(call.object_flags);
            }
            None => self.calls.push(call),
        }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

fn path(bytes: &[u8]) -> Option<PathBuf> {
    (!bytes.is_empty()).then(|| paths::from_bytes(bytes).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records on lines, with `|` between fields.
    fn bytes(records: &str) -> Vec<u8> {
        records
            .lines()
            .flat_map(|line| format!("{}|", line.trim()).replace('|', "\0").into_bytes())
            .collect()
    }

    const TWO_THREADS: &str = "load|7|7|0|hipModuleLoad|/a.co
        compile|7|8|0|hiprtcCompileProgram|
        compile|7|7|0|amd_comgr_do_action|/one.so
        return|7|7|1|amd_comgr_do_action|
        return|7|7|209|hipModuleLoad|hipErrorNoBinaryForGpu
        compile|7|8|0|amd_comgr_do_action|/other.so";

    #[test]
    fn calls_nest_within_their_thread_and_a_crash_leaves_one_unfinished() {
        let journal = Journal::read(&bytes(TWO_THREADS)[..]).unwrap();
        let calls: Vec<_> = journal
            .calls
            .iter()
            .map(|c| (&*c.function, c.status, c.failed_compiler.clone()))
            .collect();
        assert_eq!(
            calls,
            [
                ("hipModuleLoad", Some(209), Some("/one.so".into())),
                ("hiprtcCompileProgram", None, Some("/other.so".into()))
            ]
        );
    }

    #[test]
    fn the_runtimes_kernels_and_a_launch_with_wrong_arguments_are_left_out() {
        let records = "kernel|1|2|0|__amd_rocclr_copyBuffer|
            kernel|1|2|0|saxpy|
            launch|1|1|9|/app|hipErrorInvalidConfiguration
            launch|1|1|98|/libx.so|hipErrorInvalidDeviceFunction";
        let journal = Journal::read(&bytes(records)[..]).unwrap();
        assert_eq!(Vec::from_iter(journal.kernels), ["saxpy"]);
        assert_eq!(
            Vec::from_iter(journal.processes[&1].refused_launches.keys()),
            [&PathBuf::from("/libx.so")]
        );
    }

    #[test]
    fn a_forked_worker_answers_for_the_code_of_a_parent_that_never_started() {
        let forked = format!(
            "process|1|1|0|/app|/hip
            holds|1|1|{EMBEDDED}|/libk.so|
            process|2|2|1|/app|/hip
            started|2|2|0||"
        );
        let held = |records: &str| {
            let journal = Journal::read(&bytes(records)[..]).unwrap();
            [1, 2].map(|id| journal.processes[&id].holders.len())
        };
        assert_eq!(held(&forked), [0, 1]);
        assert_eq!(held(&format!("{forked}\nstarted|1|1|0||")), [1, 1]);
    }

    #[test]
    fn a_journal_cut_or_garbled_anywhere_is_still_read() {
        let (whole, mut random) = (bytes(TWO_THREADS), fastrand::Rng::with_seed(13));
        for _ in 0..2000 {
            let mut cut = whole[..random.usize(1..=whole.len())].to_vec();
            let at = random.usize(..cut.len());
            cut[at] = random.choice([0, b'9', 0xff]).unwrap();
            assert!(Journal::read(&cut[..]).unwrap().calls.len() <= 4);
        }
    }
}
