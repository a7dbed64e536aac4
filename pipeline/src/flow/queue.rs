//! The rows that are at an agent step, in order, in a temporary file. So a slow row holds up no step before it.

use std::io;

use convoke_rows::{RowInput, SpoolReader, SpoolWriter};
use tokio::sync::watch;

use crate::Row;

/// A row at an agent step.
pub(super) enum Entry {
    /// It takes the step's next result.
    Asked(RowInput),
    /// It goes on as it is.
    Passing(Box<Row>),
}

impl Entry {
    /// One line of JSON, which is empty for a row that is asked, and then the columns.
    pub(super) fn encode(&self) -> io::Result<String> {
        Ok(match self {
            Self::Asked(input) => format!("\n{}", input.to_spool()),
            Self::Passing(row) => {
                format!("{}\n{}", serde_json::to_string(&(&row.step, &row.run))?, row.input.to_spool())
            }
        })
    }

    pub(super) fn decode(text: &str) -> io::Result<Self> {
        let (head, input) = text.split_once('\n').ok_or(io::ErrorKind::InvalidData)?;
        let input = RowInput::from_spool(input.to_owned());
        if head.is_empty() {
            return Ok(Self::Asked(input));
        }
        let (step, run) = serde_json::from_str(head)?;
        Ok(Self::Passing(Box::new(Row { index: 0, input, run, step })))
    }
}

#[derive(Debug)]
pub(super) struct Queue {
    spool: SpoolWriter,
    released: watch::Sender<usize>,
}

/// Goes through a queue from its start, as far as that has been released.
#[derive(Debug)]
pub(crate) struct QueueReader {
    spool: SpoolReader,
    released: watch::Receiver<usize>,
    read: usize,
}

impl Queue {
    pub(super) fn new() -> io::Result<(Self, QueueReader)> {
        let (spool, (sender, released)) = (SpoolWriter::new()?, watch::channel(0));
        let reader = QueueReader { spool: spool.reader(), released, read: 0 };
        Ok((Self { spool, released: sender }, reader))
    }

    pub(super) fn push(&mut self, entry: &Entry) -> io::Result<()> {
        self.spool.push(entry.encode()?.as_bytes())
    }

    /// Lets all that has been pushed be read.
    pub(super) fn release(&mut self) -> io::Result<()> {
        self.released.send_replace(self.spool.flush()?);
        Ok(())
    }
}

impl QueueReader {
    /// Another reader, which begins at the first entry.
    pub(super) fn rewound(&self) -> Self {
        Self { spool: self.spool.rewound(), released: self.released.clone(), read: 0 }
    }

    /// `None` once the queue has been dropped and all that was released has been read.
    pub(super) async fn next(&mut self) -> Option<io::Result<Entry>> {
        self.released.wait_for(|released| *released > self.read).await.ok()?;
        self.read += 1;
        Some(self.spool.read().and_then(|text| Entry::decode(&text)))
    }
}
