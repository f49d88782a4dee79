//! Applying a selection to a tree, and verifying what is left.

use std::path::{Path, PathBuf};

use super::only_app::{self, Brought};
use super::only_gpu;
use super::only_runtime;
use crate::format::pattern::Pattern;
use crate::inspect::verify::{self, Options};
use crate::model::host::Host;
use crate::model::manifest::{Manifest, Policy};
use crate::model::rocm::{self, GpuTarget};
use crate::model::tree::Tree;
use crate::report::{self, Finding, RuleId, Severity};
use crate::ship::strip::Strip;
use crate::sys::Error;
use crate::sys::scratch::Scratch;

/// What to leave out.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub strip: Strip,
    pub is_runtime_only: bool,
    /// Keep the code of these GPUs only. Empty keeps all.
    pub gpus: Vec<GpuTarget>,
    /// Keep these programs and libraries, and what they need. Empty keeps all.
    pub apps: Vec<PathBuf>,
    /// Added to what `apps` need.
    pub keep: Vec<Pattern>,
}

pub enum Refusal {
    /// What is wrong with the part of the tree that would ship.
    OnceTrimmed(Vec<Finding>),
    Io(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Io(error)
    }
}

/// The part of a tree that ships.
pub struct Part {
    pub tree: Tree,
    /// The warnings and notes that the check of the whole tree does not give.
    pub findings: Vec<Finding>,
    /// Has the rewritten files.
    pub scratch: Option<Scratch>,
}

impl Selection {
    /// Whether files are chosen by GPU or by application.
    pub fn is_targeted(&self) -> bool {
        !self.gpus.is_empty() || !self.apps.is_empty()
    }

    /// How to verify the whole tree. A fault in a file that is left out must not stop the rest.
    pub fn options_for_whole(&self, options: &Options) -> Options {
        let mut options = self.options_for_part(options);
        if !self.apps.is_empty() {
            options.select = vec![RuleId::Manifest];
        } else if !self.gpus.is_empty() {
            options.ignore.push(RuleId::GpuTarget);
        }
        options
    }

    fn options_for_part(&self, options: &Options) -> Options {
        let mut options = options.clone();
        let more = self.gpus.iter().filter(|gpu| !options.policy.gpu.contains(gpu));
        let more: Vec<GpuTarget> = more.cloned().collect();
        options.policy.gpu.extend(more);
        options
    }

    /// The flags that leave files out, for a message.
    fn flags(&self) -> String {
        let used = [self.is_runtime_only, !self.apps.is_empty(), !self.gpus.is_empty()];
        let flags = ["`--only runtime`", "`--only-app`", "`--only-gpu`"].into_iter().zip(used);
        let flags: Vec<&str> =
            flags.filter(|(_, is_used)| *is_used).map(|(flag, _)| flag).collect();
        format!("{} leave{}", flags.join(" and "), if flags.len() == 1 { "s" } else { "" })
    }

    /// `None` if all of the tree ships. Makes `manifest` list what does, with the hashes of the
    /// originals. Rewritten files go to a new folder in `spare`.
    pub fn apply(
        &self,
        whole: &Tree,
        brought: &Brought,
        mut manifest: Option<&mut Manifest>,
        host: &Host,
        options: &Options,
        spare: &Path,
    ) -> Result<Option<Part>, Refusal> {
        let mut options =
            Options { ignore: vec![RuleId::Manifest], ..self.options_for_part(options) };
        if let Some(manifest) = &mut manifest {
            manifest.policy = options.policy_over(std::mem::take(&mut manifest.policy));
        }
        if !self.is_runtime_only && !self.is_targeted() {
            return Ok(None);
        }
        let mut part = Part { tree: whole.clone(), findings: Vec::new(), scratch: None };
        if self.is_runtime_only {
            let note = only_runtime::apply(&mut part.tree, &brought.paths)?;
            // `--only-app` decides again, for the files that it keeps.
            part.findings.extend(note.filter(|_| self.apps.is_empty()));
        }
        if !self.apps.is_empty() {
            let (apps, keep) = (&self.apps, &self.keep);
            let notes =
                only_app::apply(&mut part.tree, host, apps, keep, brought, manifest.as_deref());
            part.findings.extend(notes?);
            // The rule also asks for the bitcode that the whole tree's manifest lists.
            if rocm::compiler(&part.tree).is_none() {
                options.ignore.push(RuleId::DeviceLibs);
            }
        }
        if !self.gpus.is_empty() {
            // Before any code is dropped, so that the message lists what the file really has.
            let policy = Policy { gpu: self.gpus.clone(), ..options.policy.clone() };
            let select = vec![RuleId::Malformed, RuleId::GpuTarget];
            let findings = verify::verify_tree(
                &part.tree,
                host,
                &Options { select, policy, ..options.clone() },
            );
            if report::fails(&findings, false) {
                return Err(Refusal::OnceTrimmed(errors(findings).collect()));
            }
            let scratch = part.scratch.insert(Scratch::new(spare)?);
            part.findings.extend(only_gpu::apply(&mut part.tree, &self.gpus, scratch)?);
        }

        let verdict = verify::verdict::judge(&part.tree, host, &options);
        if report::fails(&verdict.findings, false) {
            let way_out = if self.apps.is_empty() { "" } else { "; `--keep GLOB` adds files" };
            let context = format!("this is without what {} out{way_out}", self.flags());
            let explained = errors(verdict.findings).map(|error| error.detail(&context));
            return Err(Refusal::OnceTrimmed(explained.collect()));
        }
        if let Some(manifest) = manifest {
            manifest.files.retain(|entry| part.tree.node(&entry.path).is_some());
            // An exception for a file that is left out would be a warning wherever the tree goes.
            manifest.policy.exceptions.retain(|exception| {
                !verdict.unused.contains(exception)
                    && (exception.rule != RuleId::DeviceLibs || options.runs(exception.rule))
            });
            if !self.apps.is_empty() {
                only_app::forget_absent(manifest);
            }
        }
        let checked_before = self.options_for_whole(&options);
        let is_new =
            |finding: &Finding| finding.rule.rule().is_some_and(|rule| !checked_before.runs(rule));
        part.findings.extend(verdict.findings.into_iter().filter(is_new));
        Ok(Some(part))
    }
}

fn errors(findings: Vec<Finding>) -> impl Iterator<Item = Finding> {
    findings.into_iter().filter(|finding| finding.severity == Severity::Error)
}
