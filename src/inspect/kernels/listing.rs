//! Reading the kernels of many files, in parallel.

use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;

use super::files::{Files, Labelled, Origin, head};
use super::variant::Variant;
use crate::model::gpu_code::{self, Code, Depth, Error, Form, objects, sort_key};
use crate::model::kernel::{self, Body, Figures, Kernel, Purpose};
use crate::model::rocm::GpuTarget;
use crate::sys::paths::show;
use crate::sys::{Result, files};

#[derive(Debug, Default, Serialize)]
pub struct Listing {
    /// By file, target and name.
    pub kernels: Vec<Listed>,
    pub not_checked: Vec<Unread>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Listed {
    pub file: Arc<str>,
    pub target: Arc<str>,
    /// As in the code object.
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
    #[serde(skip)]
    pub(super) body: Option<Box<Body>>,
    #[serde(skip)]
    pub(super) variant: Option<Arc<Variant>>,
}

impl Listed {
    pub(super) fn is_same(&self, other: &Self) -> bool {
        Figures { line_tables: other.figures.line_tables, ..self.figures } == other.figures
            && self.body.as_ref().zip(other.body.as_ref()).is_some_and(|(a, b)| a.is_same(b))
    }
}

/// GPU code whose kernels are not listed.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unread {
    pub file: Arc<str>,
    /// `None` if all of the file is meant.
    pub target: Option<Arc<str>>,
    pub reason: String,
    #[serde(rename = "corrupt")]
    pub is_corrupt: bool,
}

impl std::fmt::Display for Unread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let target = self.target.as_ref().map(|own| format!(" for {own}")).unwrap_or_default();
        write!(f, "{}{target}: {}", show(&*self.file), self.reason)
    }
}

/// The kernels that one of `gpus` can run, or all if none is named.
pub fn list(files: &Files, gpus: &[GpuTarget]) -> Result<Listing> {
    Reader { purpose: Purpose::List, gpus, files }.read()
}

pub(super) struct Reader<'a> {
    pub purpose: Purpose,
    pub gpus: &'a [GpuTarget],
    pub files: &'a Files,
}

impl Reader<'_> {
    pub fn read(&self) -> Result<Listing> {
        let files = &self.files.all;
        let each = files.par_iter().with_max_len(1).map(|file| self.read_file(file));
        let (parts, codes): (Vec<Listing>, Vec<Code>) = each.collect::<Result<_>>()?;
        let mut listing = Listing::default();
        listing.kernels.reserve_exact(parts.iter().map(|part| part.kernels.len()).sum());
        parts.into_iter().for_each(|part| listing.append(part));

        let forms = || codes.iter().flat_map(|code| &code.units).map(|unit| &unit.form);
        for (file, code) in files.iter().zip(&codes) {
            // The archives may be in the other part of the tree.
            let is_told = self.files.origin != Origin::PartOfTree;
            let Some(reference) = code.kpack.as_ref().filter(|_| is_told) else { continue };
            if !forms().any(|form| matches!(form, Form::Kpack(key) if reference.owns(key))) {
                let cause = "kpack has moved its code to archives that are not among these files";
                listing.append(unread(file, None, Error::Unsupported(cause.into()))?);
            }
        }
        listing.not_checked.sort();
        listing.not_checked.dedup();
        Ok(listing)
    }

    fn read_file(&self, file: &Labelled) -> Result<(Listing, Code)> {
        let code = match gpu_code::read(&file.path, Depth::Headers) {
            Ok(code) => code,
            Err(error) => return Ok((unread(file, None, error)?, Code::default())),
        };
        let listing = if !code.units.is_empty() {
            self.read_code(file, &code)?
        } else {
            // The bitcode of a tree is the device libraries, which have no kernels.
            let cause = match kernel::is_in_closed_format(&file.path) {
                true => Some("it is in a library's own format"),
                false if self.files.origin != Origin::OneFile => None,
                false => kernel::what_else(&head(&file.path)?),
            };
            let note = |cause: &str| unread(file, None, Error::Unsupported(cause.into()));
            cause.map(note).transpose()?.unwrap_or_default()
        };
        Ok((listing, code))
    }

    fn read_code(&self, file: &Labelled, code: &Code) -> Result<Listing> {
        let is_wanted =
            |target: &str| self.gpus.is_empty() || self.gpus.iter().any(|gpu| gpu.runs(target));
        let parts = objects::map(&file.path, code, is_wanted, |name, bytes| {
            let target: Arc<str> = name.into();
            let listed = |Kernel { name, figures, body }| {
                let variant = file.variant.clone();
                let (file, target, body) = (file.label.clone(), target.clone(), body.map(Box::new));
                Listed { file, target, name, figures, body, variant }
            };
            match kernel::read(bytes, name, self.purpose) {
                Ok(kernels) => {
                    let kernels = kernels.into_iter().map(listed).collect();
                    Ok(Listing { kernels, not_checked: Vec::new() })
                }
                Err(error) => unread(file, Some(target), error),
            }
        });
        let mut listing = Listing::default();
        match parts {
            Ok(parts) => {
                parts.into_iter().try_for_each(|part| part.map(|own| listing.append(own)))?
            }
            Err(error) => return unread(file, None, error),
        }
        listing.kernels.sort_by(|a, b| match a.target == b.target {
            true => a.name.cmp(&b.name),
            false => sort_key(&a.target).cmp(&sort_key(&b.target)),
        });
        Ok(listing)
    }
}

impl Listing {
    fn append(&mut self, other: Self) {
        self.kernels.extend(other.kernels);
        self.not_checked.extend(other.not_checked);
    }
}

/// What is wrong with a file is a result. What is wrong with this machine is an error.
fn unread(file: &Labelled, target: Option<Arc<str>>, error: Error) -> Result<Listing> {
    let (reason, is_corrupt) = match error {
        Error::Corrupt(reason) => (reason, true),
        Error::Unsupported(reason) => (reason, false),
        Error::Io(error) => return Err(files::naming(&file.path)(error)),
    };
    let unread = Unread { file: file.label.clone(), target, reason, is_corrupt };
    Ok(Listing { kernels: Vec::new(), not_checked: vec![unread] })
}
