//! A batch's input and output: their flags, and opening them.

use std::{
    fs::File,
    io::Read,
    num::{NonZeroU64, NonZeroUsize},
    path::{Path, PathBuf},
};

use convoke::{Agent, Convoke};
use convoke_domain::saved;
use convoke_rows::{
    Delimiter, Encoding, Format, Input, MAX_TEMPLATE_BYTES, Output, OutputFormat, OutputOptions, Quote,
    ReadOptions, Source,
};

use super::{Args, positive, sources};
use crate::cli::{
    Failure, blocking,
    view::{screen, text},
};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Reading the input")]
pub struct Reading {
    /// csv, tsv, json, jsonl, xlsx or text [default: by the name and the content]
    #[arg(long)]
    format: Option<Format>,
    /// What separates a table's cells: one character, or `tab` [default: what fits]
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<Delimiter>,
    /// `none` if a table's quotes are just text; `double` if quoted lines are one cell, though they look like rows
    #[arg(long, value_name = "none|double")]
    quote: Option<Quote>,
    /// Such as windows-1252 or shift_jis [default: UTF-8, or UTF-16 with a byte-order mark]
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
    /// The line that names a table's columns, from 1 [default: the first, or the one below a title]
    #[arg(long, value_name = "N", value_parser = positive::<NonZeroU64>)]
    header_line: Option<NonZeroU64>,
    /// The first line is a row, and the columns are column_1, column_2, and so on
    #[arg(long, conflicts_with = "header_line")]
    no_header: bool,
    /// The sheet of a workbook, by its name or its number from 1 [default: the one with the template's columns]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The key of a JSON object that holds the rows, such as data or page.items [default: its only list of objects]
    #[arg(long, value_name = "KEY")]
    rows: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Writing the results")]
pub struct Writing {
    /// jsonl, json, csv or tsv [default: by the output's name, or else jsonl]
    #[arg(long, value_name = "FORMAT")]
    output_format: Option<OutputFormat>,
    /// Only these columns, such as id,status,result
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = clap::builder::NonEmptyStringValueParser::new())]
    columns: Option<Vec<String>>,
}

/// The input, the output, and the text of the template.
pub async fn open(args: &Args, convoke: &Convoke, agent: &Agent) -> Result<(Input, Output, String), Failure> {
    sources::refuse_as_output(args, convoke, agent)?;
    let Args { reading, writing, .. } = args;
    let mut read = ReadOptions::default();
    read.template.clone_from(&args.template);
    read.limit = args.limit.map(NonZeroUsize::get);
    read.format = reading.format;
    read.delimiter = reading.delimiter;
    read.quote = reading.quote;
    read.encoding = reading.encoding;
    read.header_line = reading.header_line.map(NonZeroU64::get);
    read.no_header = reading.no_header;
    read.sheet.clone_from(&reading.sheet);
    read.rows.clone_from(&reading.rows);
    read.loom = convoke.loom_path().map(PathBuf::from);
    let mut write = OutputOptions::default();
    write.format = writing.output_format;
    write.columns.clone_from(&writing.columns);
    write.answer_fields = answer_fields(agent);

    let (source, path) = (Source::from_argument(&args.input), args.output.clone());
    read.template_file.clone_from(&args.template_file);
    blocking(move || {
        if let Some(file) = &read.template_file {
            read.template = Some(template_in(file)?);
        }
        let input = Input::read(source, &read)?;
        input.notes().iter().for_each(|note| screen::note(format!("note: {}", text::clean(note))));
        let output = Output::create(path.as_deref(), &input, &write)?;
        Ok((input, output, read.template.unwrap_or_default()))
    })
    .await?
}

fn template_in(path: &Path) -> Result<String, Failure> {
    let refused =
        |why: &dyn std::fmt::Display| Failure::new(format!("the template file {} {why}", path.display()));
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_TEMPLATE_BYTES as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| refused(&format_args!("can't be read: {error}")))? > MAX_TEMPLATE_BYTES {
        return Err(refused(&format_args!("is longer than the limit of {} MiB", MAX_TEMPLATE_BYTES >> 20)));
    }
    saved::text(&bytes).map_err(|error| refused(&format_args!("can't be read: {error}")))
}

/// `None` if the agent's schema does not list them.
fn answer_fields(agent: &Agent) -> Option<Vec<String>> {
    let Some(schema) = agent.output_schema() else { return Some(Vec::new()) };
    Some(schema["properties"].as_object()?.keys().cloned().collect())
}
