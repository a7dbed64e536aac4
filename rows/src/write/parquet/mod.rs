//! Results as a Parquet file.

mod kind;
mod leaves;

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Write},
    sync::Arc,
};

use parquet::{
    basic::Compression,
    errors::{ParquetError, Result},
    file::{
        metadata::{KeyValue, ParquetMetaDataReader},
        properties::WriterProperties,
        writer::SerializedFileWriter,
    },
    schema::types::Type,
};

use self::{
    kind::Kind,
    leaves::{Leaf, Levels},
};
use super::typed_rows::TypedRows;

/// About how much of the rows' JSON is held in memory at once.
const ROW_GROUP_BYTES: usize = 8 << 20;
const CREATED_BY: &str = "convoke";
/// The key in the file's metadata for [`reformatted_columns`].
const REFORMATTED: &str = "convoke:reformatted";

/// Goes through the rows twice: for the columns' types, and for their values.
pub(super) fn write(out: &mut (dyn Write + Send), rows: &TypedRows<'_>) -> io::Result<()> {
    write_rows(out, rows).map_err(|error| match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        error => io::Error::other(error),
    })
}

fn write_rows(out: &mut (dyn Write + Send), rows: &TypedRows<'_>) -> Result<()> {
    let mut kinds = vec![Kind::Null; rows.names().count()];
    let (names, mut reformatted) = (Vec::from_iter(rows.names()), BTreeSet::new());
    for row in rows.iter() {
        let row = row?;
        reformatted.extend(row.reformatted.iter().map(|column| names[*column]));
        kinds.iter_mut().zip(row.cells).for_each(|(kind, cell)| kind.admit(&cell.value));
    }
    kinds.iter_mut().for_each(Kind::settle);
    let fields = kinds.iter().zip(rows.names()).map(|(kind, name)| kind.schema(name));
    let schema = Type::group_type_builder("schema").with_fields(fields.collect::<Result<_>>()?).build()?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(Some(vec![KeyValue::new(
            REFORMATTED.into(),
            serde_json::json!(reformatted).to_string(),
        )]))
        .set_created_by(format!("{CREATED_BY} version {}", env!("CARGO_PKG_VERSION")));
    let mut file = SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()))?;

    let mut rows = rows.iter().peekable();
    while rows.peek().is_some() {
        let mut leaves: Vec<Leaf> = (0..file.schema_descr().num_columns()).map(|_| Leaf::default()).collect();
        let mut bytes = 0;
        while let Some(row) = rows.next_if(|_| bytes < ROW_GROUP_BYTES).transpose()? {
            // A null takes room too.
            bytes += row.bytes + leaves.len();
            kinds.iter().zip(&row.cells).try_fold(0, |count, (kind, cell)| {
                leaves::add(&mut leaves[count..], kind, &cell.value, Levels::default())
                    .map(|more| count + more)
            })?;
        }
        let mut group = file.next_row_group()?;
        for leaf in leaves {
            let Some(mut column) = group.next_column()? else { break };
            leaf.write(column.untyped())?;
            column.close()?;
        }
        group.close()?;
    }
    file.close().map(drop)
}

/// Whether it was written here.
pub(super) fn is_own(file: &File) -> bool {
    let about = ParquetMetaDataReader::new().parse_and_finish(file);
    about.is_ok_and(|about| about.file_metadata().created_by().is_some_and(|by| by.starts_with(CREATED_BY)))
}

/// The columns that have a workbook's stored values, where other formats have the text that it showed.
pub(crate) fn reformatted_columns(file: &File) -> Option<Vec<String>> {
    let about = ParquetMetaDataReader::new().parse_and_finish(file).ok()?;
    let entry = about.file_metadata().key_value_metadata()?.iter().find(|entry| entry.key == REFORMATTED)?;
    serde_json::from_str(entry.value.as_ref()?).ok()
}
