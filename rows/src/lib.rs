//! Reads the rows of a batch, and writes their results.
//!
//! [`Input::read`] goes through a whole file once, makes each row's intent, and keeps the rows in
//! temporary files: a mistake anywhere is found before anything is spent, and memory does not grow
//! with the input. [`Output`] then writes each row beside its result. Everything here blocks.

mod answers;
mod attach;
mod choice;
mod collect;
mod error;
mod expression;
mod guard;
mod input;
mod intent;
mod jinja;
mod options;
mod read;
mod record;
mod results;
mod row;
mod row_input;
mod shape;
mod spool;
mod totals;
mod typed;
mod write;

pub use attach::unread_path;
pub use choice::lot;
pub use error::{InputError, InvalidOption, OutputError};
pub use expression::{Expression, JinjaError, Template};
pub use input::{Input, InputWriter};
pub use options::{Delimiter, Encoding, Format, Quote, ReadOptions, Source};
pub use results::{Recorded, Results};
pub use row_input::RowInput;
pub use shape::Shape;
pub use spool::{SpoolReader, SpoolWriter};
pub use write::{Output, OutputFormat, OutputOptions, Written, are_results};

use self::options::FileName;

/// The most that a row, or the intent made from it, may hold.
const MAX_ROW_BYTES: usize = 16 << 20;
/// The longest that a template may be.
pub const MAX_TEMPLATE_BYTES: usize = 1 << 20;
/// How deep a JSON row may nest.
const MAX_DEPTH: usize = 64;
/// The most columns in a table. With the results' columns added, it still fits a spreadsheet.
const MAX_COLUMNS: usize = 16_000;
/// The most that is unpacked from a workbook: about a million rows of twenty cells.
const MAX_WORKBOOK_BYTES: u64 = 1 << 30;
