//! The steps that call no model: `where`, `explode` and `split`.

use convoke_domain::{Outcome, Status, saved::plain_line_ends, text::one_line};
use convoke_rows::{Expression, JinjaError, RowInput};
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::mpsc::{Receiver, Sender};

use super::{Flow, next_live, send};
use crate::{Error, Row, check::index_column, split};

impl Flow {
    pub(super) async fn filter(
        &self,
        at: usize,
        condition: &str,
        mut rows: Receiver<Row>,
        out: Sender<Row>,
    ) -> Result<(), Error> {
        let mut condition = self.condition(at, condition)?;
        while let Some(row) = next_live(&mut rows, &out).await {
            match condition.is_true(&row.input) {
                Ok(true) => send(&out, row).await,
                Ok(false) => {}
                Err(why) => send(&out, self.reject(at, row.input, why)?).await,
            }
        }
        Ok(())
    }

    pub(super) async fn explode(
        &self,
        at: usize,
        source: &str,
        mut rows: Receiver<Row>,
        out: Sender<Row>,
    ) -> Result<(), Error> {
        let (list, id) = (Expression::new(source)?, self.column(at));
        while let Some(row) = next_live(&mut rows, &out).await {
            let items = list.value(&row.input).map_err(|why| why.to_string()).and_then(|value| {
                serde_json::from_str::<Option<Vec<Box<RawValue>>>>(value.get())
                    .map_err(|_| format!("`{source}` is not a list, but {}", one_line(value.get(), 60)))
            });
            let items = match items {
                Ok(items) => items.unwrap_or_default(),
                Err(why) => {
                    send(&out, self.reject(at, row.input, why)?).await;
                    continue;
                }
            };
            // A list that its items replace is not parsed again for each of them.
            let rest = row.input.with([(id, RawValue::NULL)])?;
            for item in items {
                send(&out, self.derived(at, &row, rest.with([(id, &*item)]))?).await;
            }
        }
        Ok(())
    }

    pub(super) async fn split(
        &self,
        at: usize,
        column: &str,
        (tokens, overlap): (u32, u32),
        mut rows: Receiver<Row>,
        out: Sender<Row>,
    ) -> Result<(), Error> {
        let (id, index_column) = (self.column(at), index_column(self.column(at)));
        while let Some(row) = next_live(&mut rows, &out).await {
            let (text, rest) = row.input.take(column)?;
            if text.trim().is_empty() {
                send(&out, self.row(row.input, Some(at), Outcome::open(Status::Skipped))).await;
                continue;
            }
            let text = plain_line_ends(&text);
            let pieces = split::pieces(&text, tokens, overlap).filter(|piece| !piece.trim().is_empty());
            for (index, piece) in pieces.enumerate() {
                let (piece, index) = (to_raw_value(piece)?, to_raw_value(&index)?);
                send(&out, self.derived(at, &row, rest.with([(id, &*piece), (&index_column, &*index)]))?)
                    .await;
            }
        }
        Ok(())
    }

    /// One of the rows that `row` becomes.
    fn derived(&self, at: usize, row: &Row, input: Result<RowInput, JinjaError>) -> Result<Row, Error> {
        match input {
            Ok(input) => Ok(Row { index: 0, input, run: row.run.clone(), step: None }),
            Err(why) => self.reject(at, row.input.clone(), why),
        }
    }
}
