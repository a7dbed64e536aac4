//! A batch's input, checked from end to end and ready to be gone through.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use same_file::Handle;

use crate::{
    InputError, MAX_COLUMNS, ReadOptions, Shape, Source,
    collect::{Collected, Collector},
    error::Problem,
    intent::Intents,
    read::{self, Selection},
    row::{INTENT, Kind, Notation, Row},
    spool::SpoolWriter,
    typed::NATIVES_MARK,
    write::are_results,
};

/// The rows of a batch, each with its intent.
#[derive(Debug)]
pub struct Input {
    rows: Collected,
    origin: Origin,
}

/// What the rows came from.
#[derive(Debug, Default)]
struct Origin {
    digest: Option<String>,
    /// The regular file that was read.
    file: Option<Handle>,
    selection: Option<Selection>,
}

/// A row as the file gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowInput {
    line: Option<u64>,
    json: String,
    /// The JSON of its [`Natives`](crate::typed::Natives), after their mark; or empty.
    natives: String,
    kind: Kind,
    notation: Notation,
    is_total: bool,
}

impl RowInput {
    /// The row as a JSON object on one line, with its columns in the file's order.
    pub fn as_json(&self) -> &str {
        &self.json
    }

    /// The line, or the row of a sheet, where it began, from 1. A file of a folder has none.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    /// Whether a pipeline's input had it as a line of totals.
    pub fn is_total(&self) -> bool {
        self.is_total
    }

    /// The same row, with the cells of `row`.
    pub(crate) fn with_cells(&self, row: &Row) -> serde_json::Result<Self> {
        Self::of(self.line, row)
    }

    pub(crate) fn of(line: Option<u64>, row: &Row) -> serde_json::Result<Self> {
        let natives = match row.natives.is_empty() {
            true => String::new(),
            false => format!("{NATIVES_MARK}{}", serde_json::to_string(&row.natives)?),
        };
        Ok(Self {
            line,
            json: serde_json::to_string(row)?,
            natives,
            kind: row.kind,
            notation: row.notation,
            is_total: row.is_total,
        })
    }

    /// A row with no cells, which is read as this one is.
    pub(crate) fn blank(&self) -> Row {
        Row { kind: self.kind, notation: self.notation, ..Row::default() }
    }

    pub(crate) fn natives(&self) -> &str {
        &self.natives
    }

    /// All of it as text: a digit each for its kind and its notation, `=` if it is a total, its line, its JSON and its
    /// natives. A service keeps results in this form, so earlier ones have to stay readable.
    pub fn to_spool(&self) -> String {
        let line = self.line.map(|line| line.to_string()).unwrap_or_default();
        let total = if self.is_total { "=" } else { "" };
        format!("{}{}{total}{line}{}{}", self.kind as u8, self.notation as u8, self.json, self.natives)
    }

    /// Its JSON and its natives, as a member for [`Template::text_with_list`](crate::Template::text_with_list).
    pub fn to_member(&self) -> String {
        format!("{}{}", self.json, self.natives)
    }

    /// The JSON in what [`Self::to_member`] made.
    pub fn json_of_member(member: &str) -> &str {
        member.split_once(NATIVES_MARK).map_or(member, |(json, _)| json)
    }

    /// A row that is read as this one is, from what [`Self::to_member`] made.
    pub(crate) fn member(&self, member: &str) -> Self {
        let (json, natives) = member.split_at(Self::json_of_member(member).len());
        Self { line: None, json: json.to_owned(), natives: natives.to_owned(), ..*self }
    }

    /// The row that [`Self::to_spool`] made `kept` of.
    pub fn from_spool(mut kept: String) -> Self {
        let natives = kept.split_off(kept.find(NATIVES_MARK).unwrap_or(kept.len()));
        let json = kept.split_off(kept.find('{').unwrap_or(0));
        let is_at = |place: usize, digit: u8| kept.as_bytes().get(place) == Some(&(b'0' + digit));
        let kind = [Kind::Table, Kind::Bare].into_iter().find(|kind| is_at(0, *kind as u8));
        let notation =
            [Notation::Point, Notation::Either].into_iter().find(|notation| is_at(1, *notation as u8));
        let line = kept.get(2..).and_then(|line| line.trim_start_matches('=').parse().ok());
        Self {
            line,
            json,
            natives,
            kind: kind.unwrap_or_default(),
            notation: notation.unwrap_or_default(),
            is_total: kept.contains('='),
        }
    }
}

/// Makes an [`Input`] of rows that have been read before, each with its intent.
#[derive(Debug)]
pub struct InputWriter {
    inputs: SpoolWriter,
    intents: SpoolWriter,
}

impl InputWriter {
    /// With no rows yet.
    pub fn new() -> io::Result<Self> {
        Ok(Self { inputs: SpoolWriter::new()?, intents: SpoolWriter::new()? })
    }

    /// Adds a row. Its `intent` is not blank.
    pub fn push(&mut self, row: &RowInput, intent: &str) -> io::Result<()> {
        self.inputs.push(row.to_spool().as_bytes())?;
        self.intents.push(intent.as_bytes())
    }

    /// How many have been added.
    pub fn rows(&self) -> u64 {
        self.inputs.len() as u64
    }

    /// The rows that were added.
    pub fn finish(self) -> io::Result<Input> {
        let (inputs, intents) = (self.inputs.finish()?, self.intents.finish()?);
        let rows = Collected {
            inputs,
            intents,
            left_out: Vec::new(),
            skipped: 0,
            columns: Vec::new(),
            has_lines: false,
            notes: Vec::new(),
        };
        Ok(Input { rows, origin: Origin::default() })
    }
}

impl Input {
    /// Reads and checks every row, up to the limit. Memory does not grow with the number of rows.
    pub fn read(source: Source, options: &ReadOptions) -> Result<Self, InputError> {
        Self::collected(
            source,
            options,
            Collector::new(options, Intents::new(options.template.as_deref())?.attaching(&options.attach))?,
        )
    }

    /// The same for a pipeline, whose steps make the intents. The columns that they use help to find a header.
    pub fn read_for_steps(
        source: Source,
        options: &ReadOptions,
        used: Vec<String>,
    ) -> Result<Self, InputError> {
        Self::collected(source, options, Collector::new(options, Intents::none(used))?)
    }

    fn collected(source: Source, options: &ReadOptions, mut rows: Collector<'_>) -> Result<Self, InputError> {
        let read =
            collect(&source, options, &mut rows).and_then(|origin| Ok(Self { rows: rows.finish()?, origin }));
        read.map_err(|error| error.within(source.to_string()))
    }

    /// Replaces each intent with what `change` makes of it.
    pub fn change_intents<E: From<io::Error>>(
        &mut self,
        mut change: impl FnMut(String) -> Result<String, E>,
    ) -> Result<(), E> {
        let mut changed = SpoolWriter::new()?;
        for intent in self.intents() {
            changed.push(intent?.map(&mut change).transpose()?.unwrap_or_default().as_bytes())?;
        }
        self.rows.intents = changed.finish()?;
        Ok(())
    }

    /// How many rows were read.
    pub fn len(&self) -> usize {
        self.rows.inputs.len()
    }

    /// True only under a limit of zero: an input with no rows is an error.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many rows have nothing to ask.
    pub fn skipped(&self) -> usize {
        self.rows.skipped
    }

    /// Each row's intent, or `None` if it has nothing to ask, in order. Every call starts again from the first.
    pub fn intents(&self) -> impl ExactSizeIterator<Item = io::Result<Option<String>>> + Send + Sync + use<> {
        self.rows
            .intents
            .iter()
            .map(|intent| intent.map(|intent| Some(intent).filter(|intent| !intent.is_empty())))
    }

    /// Each row as the file gave it, in order. Every call starts again from the first.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = io::Result<RowInput>> + Send + Sync + use<> {
        self.rows.inputs.iter().map(|json| json.map(RowInput::from_spool))
    }

    /// The rows that a condition or a sample has left out. Those that were sampled are among them too.
    pub fn left_out(&self) -> impl Iterator<Item = io::Result<RowInput>> + Send + Sync + use<> {
        self.rows
            .left_out
            .clone()
            .into_iter()
            .flat_map(|rows| rows.iter())
            .map(|row| row.map(RowInput::from_spool))
    }

    /// Lines for the user to see: one with all that had to be guessed, and one for each thing that looks amiss.
    pub fn notes(&self) -> &[String] {
        &self.rows.notes
    }

    /// For stdin or a pipe, a hash in hexadecimal of all its content, whatever the limit.
    pub fn digest(&self) -> Option<&str> {
        self.origin.digest.as_deref()
    }

    /// What is known of its rows.
    pub fn shape(&self) -> Shape {
        let shape =
            |name: &str| if self.rows.has_lines && name == INTENT { Shape::Line } else { Shape::Unknown };
        let columns = |names: &[Arc<str>]| names.iter().map(|name| (name.to_string(), shape(name))).collect();
        self.columns().map_or(Shape::Unknown, |names| Shape::Object(columns(names)))
    }

    /// Every column of any row, unless there are too many for a table.
    pub fn columns(&self) -> Option<&[Arc<str>]> {
        (self.rows.columns.len() <= MAX_COLUMNS).then_some(&self.rows.columns)
    }

    /// Whether writing to `file`, which may have a `path`, would destroy some of the input.
    pub(crate) fn includes(&self, file: &Handle, path: Option<&Path>) -> bool {
        let is_selected = |(selection, path): (&Selection, &Path)| {
            file.as_file().metadata().is_ok_and(|about| about.is_file() && about.len() > 0)
                && path.canonicalize().is_ok_and(|path| selection.covers(&path) && !are_results(&path))
        };
        self.origin.file.as_ref() == Some(file)
            || self.origin.selection.as_ref().zip(path).is_some_and(is_selected)
    }

    /// Whether a file at `path`, which need not exist, would be one of the rows next time.
    pub(crate) fn would_include(&self, path: &Path) -> bool {
        let real =
            || Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
        self.origin
            .selection
            .as_ref()
            .is_some_and(|selection| real().is_some_and(|path| selection.covers(&path)))
    }
}

fn collect(source: &Source, options: &ReadOptions, rows: &mut Collector<'_>) -> Result<Origin, InputError> {
    if let Source::Path(path) = source
        && let Some(selection) = Selection::of(path)?
    {
        read::files(&selection, options, rows)?;
        return Ok(Origin { selection: Some(selection), ..Origin::default() });
    }
    let (mut bytes, file) = open(source)?;
    // A pipe has no lasting name, so its content names it.
    let mut hasher = (*source == Source::Stdin || file.is_none()).then(blake3::Hasher::new);
    let seekable = file.as_ref().filter(|_| hasher.is_none()).map(Handle::as_file);
    let mut bytes = Hashing { bytes: &mut bytes, hasher: hasher.as_mut() };
    read::stream(&mut bytes, seekable, source, options, rows)?;
    if bytes.hasher.is_some() {
        io::copy(&mut bytes, &mut io::sink()).map_err(Problem::Unreadable)?;
    }
    Ok(Origin { digest: hasher.map(|hasher| hasher.finalize().to_string()), file, selection: None })
}

fn open(source: &Source) -> Result<(Box<dyn Read>, Option<Handle>), Problem> {
    let (bytes, handle): (Box<dyn Read>, _) = match source {
        Source::Stdin => (Box::new(io::stdin().lock()), Handle::stdin()),
        Source::Bytes(bytes) => return Ok((Box::new(io::Cursor::new(Arc::clone(bytes))), None)),
        Source::Path(path) => {
            let file = File::open(path).map_err(Problem::Unreadable)?;
            let handle = file.try_clone().and_then(Handle::from_file);
            (Box::new(file), handle)
        }
    };
    Ok((bytes, handle.ok().filter(|handle| handle.as_file().metadata().is_ok_and(|about| about.is_file()))))
}

struct Hashing<'a> {
    bytes: &'a mut dyn Read,
    hasher: Option<&'a mut blake3::Hasher>,
}

impl Read for Hashing<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(buffer)?;
        if let Some(hasher) = &mut self.hasher {
            hasher.update(&buffer[..read]);
        }
        Ok(read)
    }
}
