//! Sorting the system calls of a step into Ninja's jobs.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::names::{Id, Names};
use super::{depfile, job};
use crate::build::cmake::commands::Commands;
use crate::format::digest::Digest;
use crate::sys::files;
use crate::sys::paths::{self, show};
use crate::sys::watch::{self, Access, Exec, Observer};

/// Their caches, settings and keys are no input of a build.
const LAUNCHERS: [&str; 5] = ["ccache", "sccache", "distcc", "icecc", "ssh"];

/// All that one job did to one path.
#[derive(Clone, Copy, Default)]
pub struct Uses(u8);

impl Uses {
    fn bit(access: Access) -> u8 {
        1 << access as u8
    }

    pub fn has(self, access: Access) -> bool {
        self.0 & Self::bit(access) != 0
    }

    pub fn has_any(self, all: &[Access]) -> bool {
        all.iter().any(|access| self.has(*access))
    }

    /// Reading or updating counts only while the job has not put its own file there.
    fn add(&mut self, access: Access) {
        let is_own = self.has_any(&[Access::Write, Access::MoveTo, Access::Remove]);
        self.0 |= Self::bit(match access {
            Access::Read if self.has(Access::Write) => Access::Look,
            Access::Update if is_own => Access::Write,
            other => other,
        });
    }
}

#[derive(Default)]
pub(super) struct Traced {
    pub folder: PathBuf,
    pub command: Vec<u8>,
    pub parent: Option<usize>,
    pub uses: HashMap<Id, Uses>,
    pub is_partial: bool,
    pub has_failed: bool,
    pub began: u64,
    pub ended: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// `stage` itself, and what it starts on the way to CMake.
    Outside,
    Ninja,
    /// Forked by Ninja, and about to become a job.
    Forked,
    Launcher,
    Worker,
}

#[derive(Clone, Copy)]
pub struct Role {
    kind: Kind,
    job: usize,
    program: Id,
}

/// What the processes of a step did, with paths as they spelled them.
pub struct Trace {
    root: PathBuf,
    cmake: PathBuf,
    ninja: PathBuf,
    launcher: Option<PathBuf>,
    /// Off for configure and install, where all that runs is one job.
    has_jobs: bool,
    pub(super) names: Names,
    /// The first is the step itself.
    pub(super) jobs: Vec<Traced>,
    by_key: HashMap<Digest, usize>,
    /// The program that first read each path.
    pub(super) readers: HashMap<Id, Id>,
    /// The dependency files that launchers have been asked for, with the job and its folder.
    depfiles: HashMap<PathBuf, (Role, PathBuf)>,
    clock: u64,
    pub(super) started: std::time::SystemTime,
    /// Why this is not the whole story.
    pub(super) gap: Option<String>,
    pub(super) ran_git_describe: bool,
}

impl Trace {
    pub fn of_step(commands: &Commands) -> Self {
        Self {
            root: commands.workspace.root.clone(),
            cmake: commands.cmake.clone(),
            ninja: commands.ninja.clone(),
            launcher: commands.launcher.clone(),
            has_jobs: false,
            names: Names::default(),
            jobs: vec![Traced::default()],
            by_key: HashMap::default(),
            readers: HashMap::default(),
            depfiles: HashMap::default(),
            clock: 0,
            started: std::time::SystemTime::now(),
            gap: None,
            ran_git_describe: false,
        }
    }

    pub fn of_jobs(commands: &Commands) -> Self {
        Self { has_jobs: true, ..Self::of_step(commands) }
    }

    pub fn detail(&self) -> watch::Detail {
        if self.has_jobs { watch::Detail::Usual } else { watch::Detail::WithReadlink }
    }

    /// Ninja prints the command of a failed job on the line after `FAILED:`.
    pub fn note_failures(&mut self, log: &[u8]) {
        let lines = || log.split(|byte| *byte == b'\n');
        for (_, command) in
            lines().zip(lines().skip(1)).filter(|(line, _)| line.starts_with(b"FAILED: "))
        {
            for job in &mut self.jobs[1..] {
                job.has_failed |= job.command == command;
            }
        }
    }

    fn begin_job(&mut self, parent: usize, folder: PathBuf, command: &[u8]) -> usize {
        let next = self.jobs.len();
        let index = *self.by_key.entry(job::key(&folder, command)).or_insert(next);
        if index == next {
            let (parent, began) = ((parent != 0).then_some(parent), self.clock);
            self.jobs.push(Traced {
                folder,
                command: command.into(),
                parent,
                began,
                ..Traced::default()
            });
        }
        index
    }

    fn note(&mut self, role: &Role, path: &Path, access: Access) {
        self.clock += 1;
        self.jobs[role.job].ended = self.clock;
        let is_inside = paths::bytes(path).starts_with(paths::bytes(&self.root));
        if !is_inside && (access == Access::Look || watch::is_virtual(path)) {
            return;
        }
        let id = self.names.id(path);
        self.jobs[role.job].uses.entry(id).or_default().add(access);
        if access == Access::Read {
            self.readers.entry(id).or_insert(role.program);
        }
    }

    /// A launcher may compile in another process, or not at all, so its words must tell.
    fn note_launch(&mut self, role: &Role, words: &[OsString], folder: PathBuf) {
        let after =
            |flag: &str| Some(folder.join(words.iter().skip_while(|word| *word != flag).nth(1)?));
        self.jobs[role.job].is_partial = true;
        if let Some(output) = after("-o") {
            self.note(role, &output, Access::Write);
        }
        if let Some(depfile) = after("-MF") {
            self.depfiles.insert(depfile, (*role, folder));
        }
    }

    /// Ninja opens a job's dependency file just before it deletes it.
    fn read_depfile(&mut self, path: &Path) {
        let Some((role, folder)) = self.depfiles.remove(path) else { return };
        for input in depfile::inputs(&files::read(path, 64 * files::MEGABYTE).unwrap_or_default()) {
            self.note(&role, &folder.join(input), Access::Read);
        }
    }
}

impl Observer for Trace {
    type Role = Role;

    fn first(&self) -> Role {
        Role { kind: Kind::Outside, job: 0, program: 0 }
    }

    fn inherit(&self, parent: Option<&Role>) -> Role {
        match parent {
            Some(ninja) if ninja.kind == Kind::Ninja => Role { kind: Kind::Forked, ..*ninja },
            Some(parent) => *parent,
            None => Role { kind: Kind::Worker, ..self.first() },
        }
    }

    fn is_watched(&self, role: &Role) -> bool {
        role.kind == Kind::Worker || (role.kind == Kind::Ninja && !self.depfiles.is_empty())
    }

    fn exec(&mut self, role: &mut Role, exec: &Exec<'_>) {
        let (program, name) = (exec.program, paths::name(exec.program));
        if role.kind == Kind::Outside && program != self.cmake {
            return;
        }
        if role.kind == Kind::Forked
            && self.has_jobs
            && let [_, flag, command] = &exec.words()[..]
            && flag == "-c"
        {
            role.job = self.begin_job(role.job, exec.folder(), command.as_bytes());
        }
        role.program = self.names.id(program);
        role.kind = match name {
            _ if program == self.ninja => Kind::Ninja,
            "ninja" | "ninja-build" => Kind::Ninja,
            _ if LAUNCHERS.contains(&name) || self.launcher.as_deref() == Some(program) => {
                Kind::Launcher
            }
            _ => Kind::Worker,
        };
        match role.kind {
            Kind::Launcher => self.note_launch(role, &exec.words(), exec.folder()),
            Kind::Worker => self.note(role, program, Access::Read),
            _ => {}
        }
        self.ran_git_describe |=
            name == "git" && exec.words().iter().any(|word| word == "describe");
    }

    fn access(&mut self, role: &Role, path: &Path, access: Access) {
        match (role.kind, access) {
            (Kind::Worker, _) => self.note(role, path, access),
            (_, Access::Read) => self.read_depfile(path),
            _ => {}
        }
    }

    fn miss(&mut self, role: &Role, cause: &str) {
        if role.kind == Kind::Worker && self.gap.is_none() {
            self.gap = Some(format!("{} {cause}", show(self.names.path(role.program))));
        }
    }
}
