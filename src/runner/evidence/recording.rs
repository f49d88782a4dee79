//! comgr's actions, as `../c/audit_compiles.h` has written them down.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::model::compile::{self, FACTS};
use crate::sys::{Result, files, paths};

const TEXT_LIMIT: u64 = 8 * files::MEGABYTE;

/// One call of `amd_comgr_do_action`. Names are those of `recipes/evidence.toml`.
#[derive(Default)]
pub struct Action {
    pub name: String,
    pub comgr: PathBuf,
    pub process: u64,
    pub thread: Option<u64>,
    /// When it began, by the monotonic clock.
    pub nanoseconds: Option<u64>,
    /// The identity of the test whose process it was, or empty.
    pub test: String,
    pub working_folder: PathBuf,
    pub language: String,
    pub isa: String,
    pub options: Vec<String>,
    pub appended: String,
    pub device_libraries: bool,
    pub inputs: Vec<Data>,
    pub outputs: Vec<Data>,
    /// `None` if the process ended in it.
    pub status: Option<u64>,
}

/// One of comgr's data objects. Its bytes stay on the disk until they are asked for.
pub struct Data {
    pub kind: String,
    pub name: String,
    record: PathBuf,
    offset: u64,
    size: u64,
}

impl Data {
    pub fn bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size as usize];
        let (file, _) = files::open(&self.record)?;
        file.read_exact_at(&mut bytes, self.offset).map_err(files::naming(&self.record))?;
        Ok(bytes)
    }

    pub fn is_message(&self) -> bool {
        matches!(&*self.kind, "log" | "diagnostic")
    }
}

impl Action {
    /// In the order of their starts. A folder that does not exist has none.
    pub fn all(folder: &Path) -> Result<Vec<Self>> {
        let mut records = files::list(folder)?;
        records.sort_by_key(|record| paths::name(record).split('-').next()?.parse::<u64>().ok());
        let mut actions: Vec<Self> =
            records.iter().map(|record| Self::read(record)).collect::<Result<_>>()?;
        actions.retain(|action| !action.name.is_empty());
        Ok(actions)
    }

    /// A process may be killed at any byte, so a field that is cut short ends the record.
    fn read(record: &Path) -> Result<Self> {
        let (file, metadata) = files::open(record)?;
        let (mut reader, mut action, mut offset) = (BufReader::new(file), Self::default(), 0);
        action.thread = paths::name(record).split_once('-').and_then(|(_, id)| id.parse().ok());
        action.nanoseconds = paths::name(record).split('-').next().and_then(|own| own.parse().ok());
        loop {
            let mut head = Vec::new();
            offset += reader.by_ref().take(80).read_until(b'\n', &mut head)? as u64;
            let Some((field, number, size)) = parse_head(&head) else { return Ok(action) };
            if size > metadata.len().saturating_sub(offset) {
                return Ok(action);
            }
            let mut value = Vec::new();
            if field != "bytes" {
                reader.by_ref().take(size.min(TEXT_LIMIT)).read_to_end(&mut value)?;
            }
            reader.seek_relative(size as i64 - value.len() as i64)?;
            let text = String::from_utf8_lossy(&value).trim_end_matches('\0').to_owned();
            let data = || {
                let (kind, name) = (FACTS.kinds.name(number), String::new());
                Data { kind, name, record: record.into(), offset, size: 0 }
            };
            match (field, action.outputs.last_mut().or(action.inputs.last_mut())) {
                ("name", Some(last)) => last.name = text,
                ("bytes", Some(last)) => (last.offset, last.size) = (offset, size),
                ("input", _) => action.inputs.push(data()),
                ("output", _) => action.outputs.push(data()),
                _ => action.set(field, number, text),
            }
            offset += size;
        }
    }

    fn set(&mut self, field: &str, number: u64, text: String) {
        match field {
            "action" => {
                self.comgr = text.into();
                self.name = compile::numbers(&self.comgr).actions.name(number);
            }
            "process" => (self.process, self.test) = (number, text),
            "folder" => self.working_folder = text.into(),
            "language" => self.language = compile::numbers(&self.comgr).languages.name(number),
            "isa" => self.isa = text,
            "option" => self.options.push(text),
            "appended" => self.appended = text,
            "device-libraries" => self.device_libraries = true,
            "status" => self.status = Some(number),
            _ => {}
        }
    }

    pub fn has_failed(&self) -> bool {
        self.status != Some(0)
    }

    /// What comgr gave the program, which is nothing unless that asked for a log.
    pub fn log(&self) -> Result<String> {
        let logs = self.outputs.iter().filter(|data| data.kind == "log").map(Data::bytes);
        Ok(String::from_utf8_lossy(&logs.collect::<Result<Vec<_>>>()?.concat()).into_owned())
    }

    pub(super) fn code_objects(&self) -> Result<Vec<Vec<u8>>> {
        let made = self.outputs.iter().filter(|data| data.kind == "executable");
        let mut objects = made.map(Data::bytes).collect::<Result<Vec<_>>>()?;
        objects.retain(|bytes| !self.has_failed() && !bytes.is_empty());
        Ok(objects)
    }

    /// Whether it is the end of a compile of the program's that passed.
    pub fn has_made_own_code(&self) -> Result<bool> {
        Ok(self.code_objects()?.iter().any(|code| !is_built_in(code)))
    }

    /// HIP compiles its own copy and fill kernels in every process.
    pub fn has_made_built_in_kernels(&self) -> Result<bool> {
        Ok(self.code_objects()?.iter().any(|code| is_built_in(code)))
    }
}

fn parse_head(head: &[u8]) -> Option<(&str, u64, u64)> {
    let mut words = str::from_utf8(head).ok()?.strip_suffix('\n')?.split(' ');
    Some((words.next()?, words.next()?.parse().ok()?, words.next()?.parse().ok()?))
}

pub(super) fn is_built_in(code: &[u8]) -> bool {
    FACTS.built_in_kernels.iter().any(|name| memmem::find(code, name.as_bytes()).is_some())
}
