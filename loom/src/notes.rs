//! Small facts that outlive a process.

use crate::{Loom, Pending, connection::params};

impl Loom {
    /// Keeps `value` under `key`, in place of any earlier one. A key that begins with the id of a run or a batch is
    /// pruned with it.
    pub fn put_note(&self, key: String, value: String) -> Pending<()> {
        self.write(move |connection| {
            let put = "INSERT INTO notes VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET value = $2";
            connection.send(put, params![key, value])
        })
    }

    /// The note under `key`.
    pub fn note(&self, key: String) -> Pending<Option<String>> {
        self.read(move |connection| connection.value("SELECT value FROM notes WHERE key = $1", params![key]))
    }

    /// Every note, as key and value.
    pub fn notes(&self) -> Pending<Vec<(String, String)>> {
        self.read(|connection| {
            connection.all("SELECT key, value FROM notes", params![], |row| Ok((row.get(0)?, row.get(1)?)))
        })
    }
}
