//! A component's folder in the store. It is kept for `--check`, `shell` and `--incremental`.

use std::path::{Path, PathBuf};

use crate::build::recipe::Stack;
use crate::format::digest::Digest;
use crate::format::setting::Name;
use crate::model::manifest::INSTALL_PREFIX;
use crate::store::{Area, Store};
use crate::sys::paths::{self, show};
use crate::sys::{Error, Result, files};

#[derive(Clone, Debug)]
pub struct Workspace {
    pub root: PathBuf,
}

impl Workspace {
    pub fn of(store: &Store, stack: &Stack, component: &Name) -> Self {
        let stack = Digest::of(paths::bytes(stack.home_of(component))).short();
        // The area may be a link to another disk, and the trace sees real paths.
        let builds =
            files::real_path(&store.area(Area::Builds)).unwrap_or(store.area(Area::Builds));
        Self { root: builds.join(format!("{component}-{stack}")) }
    }

    pub fn name(&self) -> &str {
        paths::name(&self.root)
    }

    /// CMake splits lists at `;`, the loader at `:`, compilers read `=` in a prefix map, Ninja
    /// cannot escape `|`, and `file(GLOB)` takes `[`, `*` and `?` for a pattern.
    pub(super) fn check_path(&self) -> Result<()> {
        match paths::bytes(&self.root).iter().find(|byte| b";:$\"\\=`#[]*?|\n".contains(byte)) {
            Some(byte) => Err(Error::new(format!(
                "CMake cannot build in {}, because of the `{}`; choose another --cache-dir",
                show(&self.root),
                byte.escape_ascii()
            ))),
            None => Ok(()),
        }
    }

    /// The build's own copy of a source, which it may write into.
    pub fn source(&self, name: &Name) -> PathBuf {
        self.root.join("source").join(name.as_str())
    }

    pub fn build(&self) -> PathBuf {
        self.root.join("build")
    }

    /// The components that this one needs, as one prefix. Inside the build folder, CMake reaches
    /// it by `$ORIGIN`, so the store's path leaves no trace in a binary, not even as padding.
    pub fn needs(&self) -> PathBuf {
        self.build().join(".needs")
    }

    pub fn destination(&self) -> PathBuf {
        self.root.join("destination")
    }

    /// Where the component's files arrive.
    pub fn installed(&self) -> PathBuf {
        self.destination().join(&INSTALL_PREFIX[1..])
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn temporary(&self) -> PathBuf {
        self.root.join("tmp")
    }

    pub fn stand_ins(&self) -> PathBuf {
        self.root.join("path")
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    /// What stage notes about this folder between runs.
    pub(super) fn state(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join("state").join(name)
    }

    /// The record of the copy of a source.
    pub fn source_record(&self, name: &Name) -> PathBuf {
        self.state(format!("source-{name}"))
    }

    /// Read by the CMake of each sub-build.
    pub(super) fn sub_build_settings(&self) -> PathBuf {
        self.state("sub-build.cmake")
    }

    /// Runs each C and C++ compile.
    pub(super) fn launcher(&self) -> PathBuf {
        self.state("compile")
    }

    /// It holds a script's `cc` and `c++`, which lead to the launcher.
    pub(super) fn compilers(&self) -> PathBuf {
        self.state("compilers")
    }

    /// It holds only a stand-in for git, and shows the trace what is sought on `PATH`.
    pub(super) fn first_on_path(&self) -> PathBuf {
        self.stand_ins().join("first/bin")
    }
}
