//! Getting a component's folder ready: empty, or as the last build left it.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use serde::{Deserialize, Serialize};

use super::build::Build;
use super::mirror::{self, Mirror, Moment};
use crate::format::digest::Digest;
use crate::format::json::{self, Format};
use crate::store::{self, Reads};
use crate::sys::{Result, files};

const HISTORY: &str = "folder.json";

/// What a configured folder has been through. While a build runs in it, it has none.
#[derive(Serialize, Deserialize)]
pub(super) struct History {
    pub version: Format<1>,
    /// Of how it was configured, and of the cache that came of it, which a shell may have edited.
    pub setup: Digest,
    /// The key of the one build that has run in it, to its end.
    pub only_build: Option<Digest>,
    /// Tests or a shell have had it since this was written.
    pub is_lent: bool,
    pub unread_defines: Vec<String>,
    pub reads: Reads,
    pub gap: Option<String>,
}

impl Build<'_> {
    /// Keeps the last folder if it was configured alike and `may_reuse` agrees, and returns its history.
    pub(super) fn open_folder(
        &self,
        may_reuse: &dyn Fn(&History) -> bool,
    ) -> Result<Option<History>> {
        let workspace = &self.commands.workspace;
        let file = workspace.state(HISTORY);
        let last = json::load_record::<History>(&file).ok().filter(|last| {
            last.setup == self.setup()
                && (self.project.script.is_some() || workspace.build().join("build.ninja").exists())
                && may_reuse(last)
        });
        let lent_at = last.as_ref().filter(|last| last.is_lent).and(mirror::changed_at(&file));
        match last {
            Some(_) => files::remove(&file)?,
            // In a store that users share, only its owner can empty a folder that has been moved away.
            None => (self.store.discard(&workspace.root))
                .or_else(|error| if workspace.root.exists() { Err(error) } else { Ok(()) })?,
        }
        for folder in [workspace.temporary(), workspace.home()] {
            files::remove(&folder)?;
            files::make_folder(&folder)?;
        }
        files::make_folder(&workspace.build())?;
        store::touch(&workspace.root);
        self.copy_inputs(lent_at)?;
        self.toolchain.search_path.make_stand_ins(&workspace.stand_ins())?;
        fs_err::create_dir_all(workspace.first_on_path())?;
        let settings = self.commands.sub_build_settings();
        files::write(&workspace.sub_build_settings(), settings.as_encoded_bytes(), 0o644)?;
        files::write(&workspace.launcher(), self.commands.launcher_script().as_bytes(), 0o755)?;
        self.write_git_stand_in()?;
        if self.project.script.is_some() {
            self.prepare_for_script()?;
        }
        Ok(last)
    }

    pub(super) fn save_history(&self, history: &History) -> Result<()> {
        json::save(&self.commands.workspace.state(HISTORY), history)
    }

    pub(super) fn setup(&self) -> Digest {
        let (mut configure, cmake) = (self.commands.configure(), &self.project.cmake);
        configure.variables.get_or_insert_default().remove(OsStr::new("PATH"));
        let sources: Vec<&str> = self.sources.iter().map(|(name, _)| name.as_str()).collect();
        let needs = BTreeSet::from_iter(self.needs.iter().map(|(_, entry)| &entry.component));
        let confinement = (self.isolation.is_some(), self.why_untraced.is_some());
        let cache = Digest::of_file(&self.commands.workspace.build().join("CMakeCache.txt")).ok();
        let tools = (self.toolchain_digest, confinement, cache, needs);
        Digest::of_value(&(
            self.commands.by_hand(&[configure], false),
            &self.project.script,
            &cmake.expect,
            &cmake.reject,
            sources,
            tools,
        ))
    }

    fn copy_inputs(&self, lent_at: Option<Moment>) -> Result<()> {
        let workspace = &self.commands.workspace;
        let needs = Mirror {
            folder: workspace.needs(),
            record: workspace.state("needs"),
            entries: self.needs.iter().map(|(root, entry)| (*root, entry)).collect(),
            is_of_checkout: false,
            ages: None,
        };
        // CMake would take a checkout that was once configured in place for the build folder.
        let old_cache = self.project.subdir.join("CMakeCache.txt");
        let sources = self.sources.iter().map(|(name, source)| Mirror {
            folder: workspace.source(name),
            record: workspace.source_record(name),
            entries: source.entries().filter(|(_, entry)| entry.path != old_cache).collect(),
            is_of_checkout: true,
            ages: source.ages.as_ref(),
        });
        sources.chain([needs]).try_for_each(|mirror| mirror.update(lent_at))
    }
}
