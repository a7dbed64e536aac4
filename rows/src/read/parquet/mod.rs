//! The rows of a Parquet file.

mod durations;

use std::{fs::File, panic::AssertUnwindSafe};

use base64::{Engine, prelude::BASE64_STANDARD};
use convoke_domain::text::one_line;
use jiff::{
    SignedDuration,
    civil::{DateTime, Time, date},
};
use parquet::{
    basic::{ConvertedType, LogicalType, TimeUnit},
    errors::ParquetError,
    file::reader::{FileReader, SerializedFileReader},
    record::Field,
    schema::types::{SchemaDescriptor, Type},
};

use self::durations::Durations;
use crate::{
    InputError, MAX_COLUMNS, MAX_DEPTH, MAX_ROW_BYTES, ReadOptions,
    collect::Collector,
    error::{Place, Problem, shown},
    row::{Notation, Row, repeated},
    typed::Typed,
};

const UNIX_EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

pub(super) fn read(file: File, options: &ReadOptions, rows: &mut Collector<'_>) -> Result<(), InputError> {
    if options.rows.is_some() {
        return Err(Problem::NotFor("--rows", "JSON").into());
    } else if options.sheet.is_some() {
        return Err(Problem::NotFor("--sheet", "an xlsx workbook").into());
    }
    // The library asserts much of what a damaged file gets wrong.
    std::panic::catch_unwind(AssertUnwindSafe(|| read_rows(file, rows)))
        .unwrap_or_else(|_| Err(Problem::DamagedParquet("its parts don't agree".to_owned()).into()))
        .map_err(InputError::in_rows)?;
    rows.expect_rows(|| Problem::NoRows.into())
}

fn read_rows(file: File, rows: &mut Collector<'_>) -> Result<(), InputError> {
    let reader = SerializedFileReader::new(file).map_err(damaged)?;
    let schema = reader.metadata().file_metadata().schema_descr();
    check(schema)?;
    let durations = Durations::of(reader.metadata().file_metadata());
    let mut number = 0;
    for group in 0..reader.num_row_groups() {
        let group = reader.get_row_group(group).map_err(damaged)?;
        for fields in group.get_row_iter(None).map_err(damaged)? {
            if !rows.wants_more() {
                return Ok(());
            }
            number += 1;
            let row =
                fields.map_err(damaged).and_then(|fields| row(&fields, schema.root_schema(), &durations));
            rows.add(Place::Row(number), row.map_err(|problem| problem.at(number))?)?;
        }
    }
    Ok(())
}

fn check(schema: &SchemaDescriptor) -> Result<(), Problem> {
    if schema.num_columns() == 0 {
        return Err(Problem::NoRows);
    } else if schema.num_columns() > MAX_COLUMNS {
        return Err(Problem::TooManyColumns);
    } else if let Some(name) = repeated(schema.root_schema().get_fields().iter().map(|field| field.name())) {
        return Err(Problem::RepeatedColumn(name.to_owned()));
    }
    schema.columns().iter().try_for_each(|column| match column.converted_type() {
        ConvertedType::INTERVAL => Err(Problem::Interval(shown(&column.path().string()))),
        _ if column.path().parts().len() > MAX_DEPTH => Err(Problem::TooDeep),
        _ => Ok(()),
    })
}

fn row(fields: &parquet::record::Row, schema: &Type, durations: &Durations) -> Result<Row, Problem> {
    let mut row = Row { notation: Notation::Point, ..Row::default() };
    for (name, value) in object(fields, schema, durations) {
        row.cells.push((name.clone(), value.to_cell().map_err(|error| Problem::Json(error.to_string()))?));
        row.natives.extend((!value.is_plain()).then(|| (name, value.into())));
    }
    let bytes: usize = row.cells.iter().map(|(_, cell)| cell.text().len()).sum();
    if bytes > MAX_ROW_BYTES { Err(Problem::RowTooLong) } else { Ok(row) }
}

fn object(
    fields: &parquet::record::Row,
    kind: &Type,
    durations: &Durations,
) -> Vec<(std::sync::Arc<str>, Typed)> {
    let fields = fields.get_column_iter().zip(kind.get_fields());
    fields.map(|((name, field), kind)| (name.as_str().into(), typed(field, kind, durations))).collect()
}

/// The library gives nanoseconds as a plain integer and a UUID as bytes, so `kind` is needed beside `field`.
fn typed(field: &Field, kind: &Type, durations: &Durations) -> Typed {
    let logical = kind.get_basic_info().logical_type_ref();
    let moment = |since: SignedDuration| match (UNIX_EPOCH.checked_add(since), logical) {
        (Ok(moment), Some(LogicalType::Timestamp(about))) if about.is_adjusted_to_u_t_c => {
            Typed::Instant(format!("{moment}Z"))
        }
        (Ok(moment), _) => Typed::DateTime(moment.to_string()),
        (Err(_), _) => Typed::Text(field.to_string()),
    };
    let time = |since: SignedDuration| Typed::Time(Time::MIN.wrapping_add(since).to_string());
    match (field, logical) {
        (Field::Null, _) => Typed::Null,
        (Field::Bool(value), _) => Typed::Bool(*value),
        (Field::Str(text), _) => Typed::Text(text.clone()),
        (Field::Double(number), _) => Typed::Number(format!("{number:?}")),
        (Field::Float(number), _) => Typed::Number(format!("{number:?}")),
        (Field::Float16(number), _) => Typed::Number(format!("{:?}", number.to_f32())),
        (Field::Decimal(_), _) => Typed::Decimal(field.to_string().trim_end_matches('.').to_owned()),
        (Field::Date(_), _) => Typed::Date(field.to_string()),
        (Field::TimeMillis(since), _) => time(SignedDuration::from_millis((*since).into())),
        (Field::TimeMicros(since), _) => time(SignedDuration::from_micros(*since)),
        (Field::TimestampMillis(since), _) => moment(SignedDuration::from_millis(*since)),
        (Field::TimestampMicros(since), _) => moment(SignedDuration::from_micros(*since)),
        (Field::Long(since), Some(LogicalType::Time(about))) => time(duration(*since, &about.unit)),
        (Field::Long(since), Some(LogicalType::Timestamp(about))) => moment(duration(*since, &about.unit)),
        (Field::Long(count), _) if let Some(duration) = durations.get(kind, *count) => {
            Typed::Text(duration.to_string())
        }
        (Field::Bytes(bytes), Some(LogicalType::Uuid)) => Typed::Text(uuid(bytes.data())),
        // Older programs write text without saying that it is.
        (Field::Bytes(bytes), _) => match bytes.as_utf8() {
            Ok(text) if !text.contains('\0') => Typed::Text(text.to_owned()),
            _ => Typed::Bytes(BASE64_STANDARD.encode(bytes.data())),
        },
        (Field::Group(fields), _) => Typed::Object(object(fields, kind, durations)),
        (Field::ListInternal(list), _) => self::list(list.elements(), kind, durations),
        (Field::MapInternal(map), _) => {
            let kinds = kind.get_fields()[0].get_fields();
            let entry = |(key, value): &(Field, Field)| {
                (
                    typed(key, &kinds[0], durations).text().unwrap_or_default().into(),
                    typed(value, &kinds[1], durations),
                )
            };
            Typed::Object(map.entries().iter().map(entry).collect())
        }
        (integer, _) => Typed::Number(integer.to_string()),
    }
}

/// Follows the format's rules for lists, those of two levels included (LogicalTypes.md, "Backward-compatibility").
fn list(items: &[Field], kind: &Type, durations: &Durations) -> Typed {
    let of = |kind: &Type| Typed::List(items.iter().map(|item| typed(item, kind, durations)).collect());
    let (ConvertedType::LIST | ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE) =
        kind.get_basic_info().converted_type()
    else {
        return of(kind);
    };
    let repeated = &kind.get_fields()[0];
    let is_item = repeated.is_primitive()
        || repeated.get_fields().len() > 1
        || repeated.name() == "array"
        || repeated.name().ends_with("_tuple");
    match (is_item, items) {
        // The library puts such a list inside another.
        (true, [inner @ Field::ListInternal(_)]) => typed(inner, repeated, durations),
        (true, _) => of(repeated),
        (false, _) => of(&repeated.get_fields()[0]),
    }
}

fn duration(count: i64, unit: &TimeUnit) -> SignedDuration {
    match unit {
        TimeUnit::MILLIS => SignedDuration::from_millis(count),
        TimeUnit::MICROS => SignedDuration::from_micros(count),
        TimeUnit::NANOS => SignedDuration::from_nanos(count),
    }
}

fn uuid(bytes: &[u8]) -> String {
    let byte = |(at, byte)| format!("{}{byte:02x}", if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" });
    bytes.iter().enumerate().map(byte).collect()
}

fn damaged(error: ParquetError) -> Problem {
    Problem::DamagedParquet(one_line(error.to_string().trim_start_matches("Parquet error: "), 120))
}
