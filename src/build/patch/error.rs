//! Why a patch cannot be read or applied.

use std::path::PathBuf;

use crate::sys::paths;

#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    #[error("{patch}:{line}: {cause}")]
    Syntax { patch: String, line: usize, cause: Syntax },
    #[error("{patch} does not apply to {}: {cause}", paths::show(path))]
    Rejected { patch: String, path: PathBuf, cause: Rejection },
    #[error("{0} is applied already")]
    Applied(String),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Syntax {
    #[error("it holds no unified diff; make it with `git diff` or `diff -u`")]
    NoChanges,
    #[error("this hunk has no `---` and `+++` lines above it, or the hunk before it is too long")]
    StrayHunk,
    #[error("a hunk starts with `@@ -LINE,COUNT +LINE,COUNT @@`")]
    HunkHeader,
    #[error("this hunk does not have as many lines as its `@@` line says")]
    HunkLength,
    #[error("`{0}` has no leading folder to strip; patches are applied with -p1, as in a/{0}")]
    NoLeadingFolder(String),
    #[error("`{0}` is outside the folder that is patched")]
    Outside(String),
    #[error("a patch cannot change {0}")]
    Unsupported(&'static str),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("there is no such file")]
    Missing,
    #[error("the patch creates this file, which exists")]
    Exists,
    #[error("the patch deletes this file, which holds other lines")]
    NotEmptied,
    #[error(
        "hunk {number} (line {header_line} of the patch) is not found near line {near}\n  \
         expected: {expected}\n  found:    {found}"
    )]
    Hunk { number: usize, header_line: usize, near: usize, expected: String, found: String },
}
