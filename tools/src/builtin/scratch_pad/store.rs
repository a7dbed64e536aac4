//! The scratch pad's file. A change is made under a lock, and replaces the file whole.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use rustix::fs::OFlags;
use serde_json::{Map, Value, json};

use crate::{
    ToolError, git,
    workspace::{Access, OWN_FOLDER as FOLDER},
};

const FILE: &str = "scratch_pad.json";
const DRAFT: &str = "scratch_pad.json.new";
const LOCK: &str = "scratch_pad.lock";
const MAX_BYTES: usize = 4 << 20;
const MAX_LOCK_WAIT: Duration = Duration::from_secs(30);

pub(super) struct Store<'a> {
    access: &'a Access<'a>,
    folder: PathBuf,
}

impl<'a> Store<'a> {
    pub(super) fn new(access: &'a Access<'a>) -> Self {
        Self { access, folder: access.project_directory().join(FOLDER) }
    }

    pub(super) fn read(&self) -> Result<Value, ToolError> {
        let mut bytes = Vec::new();
        let file = self.open(FILE, OpenOptions::new().read(true));
        // Twice the limit leaves room for a person's editor to have indented it.
        match file.and_then(|file| file.take(2 * MAX_BYTES as u64).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(json!({})),
            read => read.map_err(|error| format!("can't read {FOLDER}/{FILE}: {error}"))?,
        };
        let pad: Map<String, Value> = serde_json::from_slice(&bytes).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            format!(
                "{FOLDER}/{FILE} is damaged at line {line}, column {column}; a person must mend or remove it"
            )
        })?;
        Ok(pad.into())
    }

    pub(super) fn change(&self, edit: impl Fn(&mut Value) -> Result<(), ToolError>) -> Result<(), ToolError> {
        let edited = || {
            let mut pad = self.read()?;
            edit(&mut pad)?;
            let text = pad.to_string();
            if text.len() > MAX_BYTES {
                let limit = MAX_BYTES >> 20;
                return Err(ToolError(format!(
                    "the scratch pad would be over {limit} MiB; delete something first"
                )));
            }
            Ok(text)
        };
        // A change that is refused makes no file, not even the lock.
        if !self.folder.join(LOCK).exists() {
            edited()?;
        }
        let failed = |error| format!("can't write {FOLDER}/{FILE}: {error}");
        let _lock = self.lock().map_err(failed)?;
        Ok(self.replace(&edited()?).map_err(failed)?)
    }

    fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        git::ignore_records(&self.folder.join("scratch_pad."))?;
        let lock = self.open(LOCK, OpenOptions::new().write(true).create(true))?;
        let began = Instant::now();
        loop {
            self.access.check()?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) if began.elapsed() < MAX_LOCK_WAIT => {
                    thread::sleep(Duration::from_millis(1));
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(io::Error::other("another process keeps it locked"));
                }
                locked => return Ok(locked.map(|()| lock)?),
            }
        }
    }

    fn replace(&self, text: &str) -> io::Result<()> {
        // A temporary file is left only by a crash. If it can't be removed, making the new one says so.
        let _ = fs::remove_file(self.folder.join(DRAFT));
        let mut draft = self.open(DRAFT, OpenOptions::new().write(true).create_new(true))?;
        draft.write_all(text.as_bytes())?;
        draft.sync_all()?;
        fs::rename(self.folder.join(DRAFT), self.folder.join(FILE))?;
        File::open(&self.folder)?.sync_all()
    }

    /// Follows no link, and waits for no pipe.
    fn open(&self, name: &str, options: &mut OpenOptions) -> io::Result<File> {
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
        options.mode(0o600).custom_flags(flags).open(self.folder.join(name))
    }
}
