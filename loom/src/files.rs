//! Attached files, each kept once under a hash of its content.
//!
//! Intents and records refer to a file by its id, and nothing counts those references: pruning looks for them.

use std::collections::HashSet;

use convoke_domain::Attachment;
use rusqlite::types::ValueRef;

use crate::{Loom, LoomError, Pending, connection::params, error::Fault, sql};

/// Each table and column in which an id can occur.
const REFERENCES: [(&str, &str); 3] = [("runs", "intent"), ("records", "body"), ("submissions", "body")];
/// How long a file is kept for work that has yet to refer to it, such as a batch that is still being read.
const GRACE_MICROS: i64 = 24 * 3600 * 1_000_000;
const FILES_AT_ONCE: usize = 16;

impl Loom {
    /// Keeps a file with its text, unless the loom has it.
    pub fn put_file(&self, about: Attachment, content: Vec<u8>, text: String) -> Pending<()> {
        self.write(move |connection| {
            let (id, facts) = (&about.id, serde_json::to_string(&about.clone().named(""))?);
            connection.lock(id)?;
            if connection
                .execute("UPDATE files SET given_us = $2 WHERE id = $1", params![id, connection.stamp()])?
                == 0
            {
                connection
                    .send("INSERT INTO files VALUES ($1, $2, $3)", params![id, connection.stamp(), facts])?;
                let contents = [
                    ValueRef::Text(id.as_bytes()),
                    ValueRef::Text(text.as_bytes()),
                    ValueRef::Blob(&content),
                ];
                connection.send("INSERT INTO file_contents VALUES ($1, $2, $3)", &contents)?;
            }
            Ok(())
        })
    }

    /// What is known of the file `id`, without a name, if the loom has it. It then counts as just given.
    pub fn renew_file(&self, id: String) -> Pending<Option<Attachment>> {
        self.write(move |connection| {
            connection
                .send("UPDATE files SET given_us = $2 WHERE id = $1", params![id, connection.stamp()])?;
            Ok(connection
                .one("SELECT facts FROM files WHERE id = $1", params![id], |row| sql::json(row, 0))?
                .flatten())
        })
    }

    /// The bytes of the file `id`.
    pub fn file(&self, id: String) -> Pending<Option<Vec<u8>>> {
        self.read(move |connection| {
            connection.value("SELECT content FROM file_contents WHERE id = $1", params![id])
        })
    }

    /// The text of the file `id`.
    pub fn file_text(&self, id: String) -> Pending<Option<String>> {
        self.read(move |connection| {
            connection.value("SELECT text FROM file_contents WHERE id = $1", params![id])
        })
    }

    /// The ids of the files that something refers to.
    pub(crate) async fn files_in_use(&self) -> Result<HashSet<String>, LoomError> {
        self.browse(|connection| {
            let mut ids = HashSet::new();
            if !connection.exists("SELECT 1 FROM files LIMIT 1", params![])? {
                return Ok(ids);
            }
            let prefix = Attachment::ID_PREFIX;
            // One query, so that a reference which moves from one table to another is seen in one of them.
            let referring = REFERENCES.map(|(table, column)| {
                format!("SELECT {column} FROM {table} WHERE {column} LIKE '%{prefix}%'")
            });
            connection.scan(&referring.join(" UNION ALL "), params![], |row| {
                ids.extend(Attachment::ids_in(sql::text(row, 0)?.unwrap_or_default()).map(str::to_owned));
                Ok(true)
            })?;
            Ok(ids)
        })
        .await
    }

    /// Deletes the files that nothing refers to. One that was `in_use` before pruning goes at once, unless it has
    /// been given again since `cutoff`.
    pub(crate) async fn delete_unused_files(
        &self,
        in_use: HashSet<String>,
        cutoff: i64,
    ) -> Result<(), LoomError> {
        let (still_in_use, abandoned) =
            (self.files_in_use().await?, self.shared.clock.stamp() - GRACE_MICROS);
        let all = self.browse(|connection| {
            connection.all("SELECT id, given_us FROM files", params![], |row| Ok((row.get(0)?, row.get(1)?)))
        });
        let mut unused: Vec<(String, i64)> = all.await?;
        unused.retain(|(id, given)| {
            !still_in_use.contains(id) && (*given <= abandoned || (*given <= cutoff && in_use.contains(id)))
        });
        for slice in unused.chunks(FILES_AT_ONCE).map(<[_]>::to_vec) {
            self.write(move |connection| {
                connection.exclude_others()?;
                slice.iter().try_for_each(|(id, given)| -> Result<(), Fault> {
                    if connection
                        .execute("DELETE FROM files WHERE id = $1 AND given_us = $2", params![id, given])?
                        > 0
                    {
                        connection.send("DELETE FROM file_contents WHERE id = $1", params![id])?;
                    }
                    Ok(())
                })
            })
            .await?;
        }
        Ok(())
    }
}
