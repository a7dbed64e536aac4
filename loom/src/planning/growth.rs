//! Adding rows to a batch that is under way. Each addition is staged, matched and entered as a whole input is.

use super::{Draft, Forecast};
use crate::{LoomError, connection::params};

impl Draft {
    /// Enters the batch with no rows, and takes it for this process. Rows then come by [`Draft::push`],
    /// [`Draft::match_more`] and [`Draft::enter_more`]. It neither keeps outdated rows nor shares runs between rows.
    pub async fn open(&mut self) -> Result<(), LoomError> {
        self.is_growing = true;
        self.query(|tables| tables.note_places()).await?;
        self.match_more().await?;
        self.enter(None).await?;
        self.is_entered = true;
        Ok(())
    }

    /// Matches the rows that have been pushed since the last were entered. Of its counts, only `rows` includes those.
    pub async fn match_more(&mut self) -> Result<Forecast, LoomError> {
        self.match_all().await
    }

    /// Enters the rows that have just been matched.
    pub async fn enter_more(&mut self) -> Result<(), LoomError> {
        self.enter(None).await?;
        self.entered_rows = self.size();
        self.chunks.clear();
        self.query(|tables| {
            tables.note_numbers_given()?;
            let forget = ["staged", "chunks"].map(|table| format!("DELETE FROM {table}_{}", tables.serial));
            forget.iter().try_for_each(|statement| tables.connection.send(statement, params![]))
        })
        .await
    }
}
