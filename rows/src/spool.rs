//! A sequence of strings in a temporary file that has no name, and so can't be left behind.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(crate) struct SpoolWriter {
    file: BufWriter<File>,
    len: usize,
}

impl SpoolWriter {
    pub(crate) fn new_in(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile_in(folder)?), len: 0 })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Adds `text`, which is UTF-8.
    pub(crate) fn push(&mut self, text: &[u8]) -> io::Result<()> {
        let size = u32::try_from(text.len()).map_err(io::Error::other)?;
        self.file.write_all(&size.to_le_bytes())?;
        self.file.write_all(text)?;
        self.len += 1;
        Ok(())
    }

    pub(crate) fn finish(self) -> io::Result<Spool> {
        Ok(Spool { file: Arc::new(Mutex::new(self.file.into_inner()?)), len: self.len })
    }
}

#[derive(Debug)]
pub(crate) struct Spool {
    file: Arc<Mutex<File>>,
    len: usize,
}

impl Spool {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The size of its file.
    pub(crate) fn bytes(&self) -> io::Result<u64> {
        Ok(self.file.lock().unwrap_or_else(PoisonError::into_inner).metadata()?.len())
    }

    /// Every string from the start, whatever other iterators are doing.
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = io::Result<String>> + Send + Sync + use<> {
        let cursor = Cursor { file: Arc::clone(&self.file), offset: 0 };
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, cursor);
        let mut broken = false;
        (0..self.len).map(move |_| {
            // After a failed read, the next bytes would not be a length.
            if broken {
                return Err(io::Error::other("an earlier row could not be read back"));
            }
            read_string(&mut reader).inspect_err(|_| broken = true)
        })
    }
}

fn read_string(reader: &mut impl Read) -> io::Result<String> {
    let mut size = [0; 4];
    reader.read_exact(&mut size)?;
    let mut text = vec![0; u32::from_le_bytes(size) as usize];
    reader.read_exact(&mut text)?;
    String::from_utf8(text).map_err(io::Error::other)
}

/// A position of its own in a shared file.
struct Cursor {
    file: Arc<Mutex<File>>,
    offset: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.offset))?;
        let read = file.read(buffer)?;
        self.offset += read as u64;
        Ok(read)
    }
}
