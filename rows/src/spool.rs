//! A sequence of strings in a temporary file that has no name, and so can't be left behind.

use std::{
    env,
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

const BUFFER_BYTES: usize = 64 << 10;

/// Adds strings to a spool.
#[derive(Debug)]
pub struct SpoolWriter {
    file: BufWriter<Arc<File>>,
    len: usize,
    end: u64,
}

impl SpoolWriter {
    /// In the system's temporary folder.
    pub fn new() -> io::Result<Self> {
        Self::new_in(&env::temp_dir())
    }

    pub(crate) fn new_in(folder: &Path) -> io::Result<Self> {
        let file = Arc::new(tempfile::tempfile_in(folder)?);
        Ok(Self { file: BufWriter::with_capacity(BUFFER_BYTES, file), len: 0, end: 0 })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Where the next string goes, for [`SpoolReader::read_at`].
    pub fn end(&self) -> u64 {
        self.end
    }

    /// Adds `text`, which is UTF-8.
    pub fn push(&mut self, text: &[u8]) -> io::Result<()> {
        let size = u32::try_from(text.len()).map_err(io::Error::other)?.to_le_bytes();
        self.file.write_all(&size)?;
        self.file.write_all(text)?;
        (self.len, self.end) = (self.len + 1, self.end + (size.len() + text.len()) as u64);
        Ok(())
    }

    /// Lets readers have all that has been added, and returns how many strings that is.
    pub fn flush(&mut self) -> io::Result<usize> {
        self.file.flush().map(|()| self.len)
    }

    /// A reader that begins at the first string.
    pub fn reader(&self) -> SpoolReader {
        SpoolReader::new(self.file.get_ref())
    }

    pub(crate) fn finish(self) -> io::Result<Spool> {
        Ok(Spool { file: self.file.into_inner()?, len: self.len })
    }
}

/// Reads strings that have been flushed, whatever other readers are doing.
#[derive(Debug)]
pub struct SpoolReader(BufReader<Cursor>);

impl SpoolReader {
    fn new(file: &Arc<File>) -> Self {
        Self(BufReader::with_capacity(BUFFER_BYTES, Cursor { file: Arc::clone(file), offset: 0 }))
    }

    /// The next string.
    pub fn read(&mut self) -> io::Result<String> {
        read_string(&mut self.0)
    }

    /// The string that begins at `offset`.
    pub fn read_at(&self, offset: u64) -> io::Result<String> {
        read_string(&mut Cursor { file: Arc::clone(&self.0.get_ref().file), offset })
    }

    /// Another reader, which begins at the first string.
    #[must_use]
    pub fn rewound(&self) -> Self {
        Self::new(&self.0.get_ref().file)
    }
}

#[derive(Debug)]
pub(crate) struct Spool {
    file: Arc<File>,
    len: usize,
}

impl Spool {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The size of its file.
    pub(crate) fn bytes(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// Every string from the start.
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = io::Result<String>> + Send + Sync + use<> {
        let (mut reader, mut broken) = (SpoolReader::new(&self.file), false);
        (0..self.len).map(move |_| {
            // After a failed read, the next bytes would not be a length.
            if broken {
                return Err(io::Error::other("an earlier row could not be read back"));
            }
            reader.read().inspect_err(|_| broken = true)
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
#[derive(Debug)]
struct Cursor {
    file: Arc<File>,
    offset: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(buffer, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}
