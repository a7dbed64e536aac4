//! The flags for a batch's input and output.

use std::num::NonZeroU64;

use convoke::pipeline::{Delimiter, Encoding, Format, OutputFormat, OutputOptions, Quote, ReadOptions};

use super::positive;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Reading the input")]
pub struct Reading {
    /// csv, tsv, json, jsonl, xlsx, parquet or text [default: guessed from the name and the content]
    #[arg(long)]
    format: Option<Format>,
    /// The character between cells, or `tab` [default: guessed]
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<Delimiter>,
    /// How to read quotes in a table: `none` treats them as text, and `double` lets a quoted cell span lines
    #[arg(long, value_name = "none|double")]
    quote: Option<Quote>,
    /// The text encoding, such as windows-1252 or shift_jis [default: UTF-8, or UTF-16 with a byte-order mark]
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
    /// The line with the column names, counting from 1 [default: the first, or the one below a title]
    #[arg(long, value_name = "N", value_parser = positive::<NonZeroU64>)]
    header_line: Option<NonZeroU64>,
    /// Read the first line as data, and name the columns column_1, column_2, and so on
    #[arg(long, conflicts_with = "header_line")]
    no_header: bool,
    /// The sheet to read, by name or by number, counting visible sheets from 1 [default: the one with the template's columns]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The key of a JSON object that holds the rows, such as data or page.items [default: its only list of objects]
    #[arg(long, value_name = "KEY")]
    rows: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Writing the results")]
pub struct Writing {
    /// jsonl, json, csv, tsv, xlsx or parquet [default: from the output's extension, or else jsonl]
    #[arg(long, value_name = "FORMAT")]
    output_format: Option<OutputFormat>,
    /// Write only these columns, in this order, such as id,status,result
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = clap::builder::NonEmptyStringValueParser::new())]
    columns: Option<Vec<String>>,
}

impl Reading {
    pub fn options(&self) -> ReadOptions {
        let mut read = ReadOptions::default();
        read.format = self.format;
        read.delimiter = self.delimiter;
        read.quote = self.quote;
        read.encoding = self.encoding;
        read.header_line = self.header_line.map(NonZeroU64::get);
        read.no_header = self.no_header;
        read.sheet.clone_from(&self.sheet);
        read.rows.clone_from(&self.rows);
        read
    }
}

impl Writing {
    pub fn options(&self) -> OutputOptions {
        let mut write = OutputOptions::default();
        write.format = self.output_format;
        write.columns.clone_from(&self.columns);
        write
    }
}
