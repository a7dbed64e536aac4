//! Writes each row beside its result.

mod columns;
mod fields;
mod line;
mod options;
mod parquet;
mod steps;
mod table;
mod target;
mod typed_rows;
mod xlsx;

use std::{
    fs::File,
    io::{self, BufWriter, Read, Write},
    path::Path,
    sync::Arc,
};

use convoke_domain::{RunResult, saved, text};
use flate2::{Compression, write::GzEncoder};

pub use self::options::{OutputFormat, OutputOptions};
use self::{
    columns::Columns,
    steps::StepColumns,
    target::{Stream, Target},
    typed_rows::TypedRows,
};
pub(crate) use self::{
    columns::{input_name, is_own_column, is_own_header},
    parquet::reformatted_columns,
    table::TABLE_OPENING,
    xlsx::CONTINUED,
};
use crate::{
    Input, OutputError, RowInput, Shape,
    read::{PARQUET_SIGNATURE, ZIP_SIGNATURE, uncompressed},
    spool::{Spool, SpoolWriter},
};

/// Where a batch's results go. Dropped before [`finish`](Self::finish), it leaves a file as it was.
#[derive(Debug)]
pub struct Output {
    name: String,
    sink: Sink,
    layout: Layout,
    has_answer: bool,
    has_rows: bool,
}

/// What became of an output's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Written {
    /// It has every row.
    Whole,
    /// It was left as it was, since no row has an answer.
    NotAtAll,
}

#[derive(Debug)]
enum Sink {
    /// JSON Lines that go out as they come.
    Live(Stream),
    /// Each row's JSON, held until the end: a file is replaced in one step, and a header depends on every result.
    Held(SpoolWriter, Target),
}

#[derive(Debug)]
struct Layout {
    format: OutputFormat,
    is_compressed: bool,
    chosen: Option<Columns>,
    /// A table's columns, unless they are those of a batch's results.
    table: Option<Columns>,
    input_columns: Vec<Arc<str>>,
    answer_fields: Vec<Arc<str>>,
    is_scored: bool,
    /// Those of a pipeline's table, in place of the two above.
    step_columns: Option<StepColumns>,
}

impl Output {
    /// Prepares to write to `path`, or to stdout when there is none or it is `-`. Opening a named pipe waits
    /// for its reader.
    pub fn create(path: Option<&Path>, input: &Input, options: &OutputOptions) -> Result<Self, OutputError> {
        let path = path.filter(|&path| path != Path::new("-"));
        Self::open(path, &[input], Layout::new(path, input, options)?)
    }

    fn open(path: Option<&Path>, inputs: &[&Input], layout: Layout) -> Result<Self, OutputError> {
        let name = path.map_or_else(|| "stdout".to_owned(), |path| path.display().to_string());
        let failed = |error| OutputError::writing(&name, error);
        let (target, existing) = Target::open(path).map_err(failed)?;
        if existing.is_some_and(|file| inputs.iter().any(|input| input.includes(&file, path))) {
            return Err(OutputError::IsInput(name));
        }
        // With only some columns, the next run could not tell it from the folder's other files.
        if layout.chosen.is_some()
            && path.is_some_and(|path| inputs.iter().any(|input| input.would_include(path)))
        {
            return Err(OutputError::AmongInputs(name));
        }
        let sink = match target {
            Target::Stream(stream) if layout.format == OutputFormat::JsonLines && !layout.is_compressed => {
                Sink::Live(stream)
            }
            target => Sink::Held(target.spool().map_err(failed)?, target),
        };
        Ok(Self { name, sink, layout, has_answer: false, has_rows: false })
    }

    /// The same for a pipeline, whose last step gives rows of this shape. Write them with [`Self::write_step`].
    pub fn for_steps(
        path: Option<&Path>,
        input: &Input,
        rows: Shape,
        options: &OutputOptions,
    ) -> Result<Self, OutputError> {
        Self::create(path, input, &OutputOptions { steps: Some(rows), ..options.clone() })
    }

    /// Writes the row at `index`, counted from 0. Call it for each row, in order.
    pub fn write(&mut self, index: usize, input: &RowInput, result: &RunResult) -> Result<(), OutputError> {
        self.write_scored(index, input, result, None)
    }

    /// The same where rows are scored. `correct` is `None` for a row that can't be.
    pub fn write_scored(
        &mut self,
        index: usize,
        input: &RowInput,
        result: &RunResult,
        correct: Option<bool>,
    ) -> Result<(), OutputError> {
        self.has_answer |= result.is_terminated();
        columns::add_fields(&mut self.layout.answer_fields, &result.result);
        let json = line::json(index, input, result).map_err(io::Error::from);
        let json = json.map(|json| self.layout.scored(json, correct));
        self.put(input, json)
    }

    /// The same for a row of a pipeline. If it has no answer, `step` is where it stopped.
    pub fn write_step(
        &mut self,
        index: usize,
        (row, step): (&RowInput, Option<&str>),
        result: &RunResult,
        correct: Option<bool>,
    ) -> Result<(), OutputError> {
        self.has_answer |= result.is_terminated();
        let columns = self.layout.step_columns.as_mut().filter(|_| step.is_some());
        let json =
            columns.map_or(Ok(()), |columns| columns.add(row)).and(steps::json(index, row, result, step));
        self.put(row, json.map(|json| self.layout.scored(json, correct)).map_err(io::Error::from))
    }

    fn put(&mut self, input: &RowInput, json: io::Result<String>) -> Result<(), OutputError> {
        self.has_rows = true;
        json.and_then(|json| match &mut self.sink {
            Sink::Live(stream) => {
                let line = self.layout.object(json)? + "\n";
                stream.write_all(text::inert_json(&line).as_bytes())?;
                stream.flush()
            }
            Sink::Held(spool, _) if self.layout.format.is_typed() => {
                spool.push((json + input.natives()).as_bytes())
            }
            Sink::Held(spool, _) => spool.push(json.as_bytes()),
        })
        .map_err(|error| OutputError::writing(&self.name, error))
    }

    /// Puts a file in place, whole, unless that would replace something by rows that all lack an answer.
    pub fn finish(self) -> Result<Written, OutputError> {
        match self.sink {
            Sink::Live(_) => Ok(()),
            Sink::Held(_, Target::File(file)) if self.has_rows && !self.has_answer && file.has_content() => {
                return Ok(Written::NotAtAll);
            }
            Sink::Held(rows, Target::File(file)) => file.replace(|out| self.layout.write(out, rows, false)),
            Sink::Held(rows, Target::Stream(mut stream)) => self.layout.write(&mut stream, rows, true),
        }
        .map(|()| Written::Whole)
        .map_err(|error| OutputError::writing(&self.name, error))
    }
}

impl Layout {
    fn new(path: Option<&Path>, input: &Input, options: &OutputOptions) -> Result<Self, OutputError> {
        let (format, is_compressed) = options.format_of(path)?;
        if format == OutputFormat::Xlsx && options.steps.is_none() && input.len() > xlsx::MAX_ROWS {
            return Err(OutputError::TooManyRows { rows: input.len(), most: xlsx::MAX_ROWS });
        }
        let is_flat =
            !matches!(format, OutputFormat::JsonLines | OutputFormat::Json) || options.columns.is_some();
        let inputs = if is_flat { input.columns().ok_or(OutputError::TooManyColumns)? } else { &[] };
        let step_columns =
            options.steps.as_ref().filter(|_| is_flat).map(|rows| StepColumns::of(rows, options.is_scored));
        let step_columns =
            step_columns.map(|columns| columns.ok_or(OutputError::TooManyColumns)).transpose()?;
        let chosen = options.columns.as_ref().map(|names| match &step_columns {
            Some(columns) => columns.chosen(names),
            None => Columns::chosen(names, inputs, options.answer_fields.as_deref(), options.is_scored),
        });
        Ok(Self {
            format,
            is_compressed,
            chosen: chosen.transpose()?,
            table: None,
            input_columns: inputs.to_vec(),
            answer_fields: Vec::new(),
            is_scored: options.is_scored,
            step_columns,
        })
    }

    /// A row's JSON, with `correct` at its end where rows are scored.
    fn scored(&self, mut json: String, correct: Option<bool>) -> String {
        if self.is_scored {
            json.insert_str(
                json.len() - 1,
                &format!(r#","{}":{}"#, columns::CORRECT, serde_json::json!(correct)),
            );
        }
        json
    }

    /// A row's JSON, cut down to the chosen columns if there are any.
    fn object(&self, json: String) -> io::Result<String> {
        match &self.chosen {
            Some(columns) => Ok(serde_json::to_string(&columns.of(&json)?)?),
            None => Ok(json),
        }
    }

    fn write(
        &self,
        out: &mut (dyn Write + Send),
        rows: SpoolWriter,
        may_be_terminal: bool,
    ) -> io::Result<()> {
        let (mut out, rows) = (BufWriter::new(out), rows.finish()?);
        if self.is_compressed {
            let mut compressed = GzEncoder::new(&mut out, Compression::default());
            self.write_plain(&mut compressed, &rows, false)?;
            compressed.finish()?;
        } else {
            self.write_plain(&mut out, &rows, may_be_terminal)?;
        }
        out.flush()
    }

    fn write_plain(
        &self,
        out: &mut (dyn Write + Send),
        rows: &Spool,
        may_be_terminal: bool,
    ) -> io::Result<()> {
        let all = match &self.step_columns {
            Some(columns) => columns.all(),
            None => Columns::all(&self.input_columns, &self.answer_fields, self.is_scored),
        };
        let columns = self.chosen.as_ref().or(self.table.as_ref()).unwrap_or(&all);
        let inert = |json: String| if may_be_terminal { text::inert_json(&json).into_owned() } else { json };
        let mut lines = rows.iter().map(|json| json.map(inert));
        match self.format {
            OutputFormat::JsonLines => lines.try_for_each(|json| writeln!(out, "{}", self.object(json?)?)),
            OutputFormat::Json => {
                out.write_all(b"[")?;
                for (index, json) in lines.enumerate() {
                    write!(out, "{}\n{}", if index > 0 { "," } else { "" }, self.object(json?)?)?;
                }
                out.write_all(b"\n]\n")
            }
            OutputFormat::Csv => table::write(out, b',', columns, lines),
            OutputFormat::Tsv => table::write(out, b'\t', columns, lines),
            OutputFormat::Xlsx => xlsx::write(out, &TypedRows { columns, rows }),
            OutputFormat::Parquet => parquet::write(out, &TypedRows { columns, rows }),
        }
    }
}

/// Whether the file at `path` begins as a batch's output does.
pub fn are_results(path: &Path) -> bool {
    let mut start = Vec::new();
    let Some((bytes, _)) = File::open(path).ok().and_then(|file| uncompressed(file).ok()) else {
        return false;
    };
    let is_read = saved::reader(bytes, None).take(64 << 10).read_to_end(&mut start).is_ok();
    if start.starts_with(ZIP_SIGNATURE) || start.starts_with(PARQUET_SIGNATURE) {
        return File::open(path).is_ok_and(|file| xlsx::is_own(&file) || parquet::is_own(&file));
    }
    let start = String::from_utf8_lossy(&start);
    let header = start.split(['\r', '\n']).next().unwrap_or_default();
    let names: Vec<String> = header.split([',', ';', '\t']).map(|name| name.replace('"', "")).collect();
    let opens_with = |opening| start.trim_start_matches(['[', '\n']).starts_with(opening);
    is_read
        && (opens_with(line::OPENING)
            || opens_with(steps::OPENING)
            || is_own_header(&names)
            || steps::is_own_header(header))
}
