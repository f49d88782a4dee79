//! The commands of a runner: doctor, env, run, smoke and test.

mod checks;
mod doctor_gpus;
mod doctor_host;
mod doctor_needs;
mod doctor_referee;
mod doctor_suitability;
mod env;
mod evidence;
mod fault_five;
mod gpu_programs;
mod kernel;
mod run;
mod saved_host;
mod smoke;
mod stacks;
mod suite_ctest;
mod suite_files;
mod suite_hip;
mod suite_kinds;
mod suite_moved;
mod suite_names;
mod suite_rehearsal;
mod suite_shards;
mod suite_verdicts;
mod virtual_gpu_run;
mod virtual_gpu_smoke;
mod virtual_gpu_sound;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Cmd, Ran, STAGE, Sandbox, built};

static ROCM: LazyLock<PathBuf> = LazyLock::new(|| built("rocm-6.3"));
static DEBIAN: LazyLock<PathBuf> = LazyLock::new(|| built("debian-5.2"));

/// Text that does harm wherever it is taken for anything but text.
const HOSTILE: &str = "a 'b' \"c\" `touch hacked` <d>&|é\\";

impl Sandbox {
    fn copy_tree(&self, from: &Path, to: &str) {
        self.cmd("cp").words("-a --reflink=auto").arg(from).arg(to).ok();
    }

    /// A command in a private mount namespace, with bubblewrap's `mounts`.
    fn mounted(&self, mounts: &str) -> Cmd {
        self.cmd("bwrap").words("--dev-bind / /").words(mounts)
    }

    /// Runs `stage` as a user with no rights, who owns the sandbox.
    fn stage_as_nobody(&self, groups: &str) -> Cmd {
        assert!(rustix::process::geteuid().is_root(), "this test changes user, and so needs root");
        self.cmd("cp").arg(STAGE).arg("stage").ok();
        self.sh("chown 1234:1234 . home tmp");
        let user = self.cmd("setpriv").words("--reuid 1234 --regid 1234 --groups").arg(groups);
        user.arg("./stage")
    }
}

impl Ran {
    /// The findings of one rule in a JSON report.
    fn findings_of(&self, rule: &str) -> Vec<Value> {
        let mut findings = self.json()["findings"].as_array().unwrap().clone();
        findings.retain(|finding| finding["rule"] == rule);
        findings
    }

    /// Asserts the severities of one rule's findings, and that their text holds each of `words`.
    #[track_caller]
    fn reports(self, rule: &str, severities: &[&str], words: &[&str]) -> Self {
        let findings = self.findings_of(rule);
        let found: Vec<_> =
            findings.iter().map(|finding| finding["severity"].as_str().unwrap()).collect();
        assert!(found == severities, "expected {severities:?} of {rule}, found {found:?}\n{self}");
        let parts = findings.iter().flat_map(|finding| [&finding["message"], &finding["help"]]);
        let text = parts.map(|part| part.as_str().unwrap()).collect::<Vec<_>>().join("\n");
        for word in words {
            assert!(text.contains(word), "expected `{word}` of {rule}\n{self}");
        }
        self
    }

    /// Each entry of a list in a JSON report, as its `keys` joined by spaces.
    fn listed(&self, list: &str, keys: &[&str]) -> Vec<String> {
        let brief = |entry: &Value| {
            let words: Vec<_> = keys.iter().filter_map(|key| entry[key].as_str()).collect();
            words.join(" ").trim().to_owned()
        };
        self.json()[list].as_array().unwrap().iter().map(brief).collect()
    }
}
