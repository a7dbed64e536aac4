//! A batch's input, checked from end to end and ready to be gone through.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use same_file::Handle;

use crate::{
    InputError, MAX_COLUMNS, ReadOptions, RowInput, Shape, Source,
    collect::{Collected, Collector},
    error::Problem,
    intent::Intents,
    read::{self, Selection},
    row::INTENT,
    spool::{Spool, SpoolWriter},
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
    unread: Option<Unread>,
}

/// How a file was read that may have rows past its limit.
#[derive(Clone, Debug)]
struct Unread {
    source: Source,
    options: ReadOptions,
    used: Option<Vec<String>>,
}

impl Unread {
    /// Those rows, as a spool has them.
    fn rows(self) -> Option<impl Iterator<Item = io::Result<String>>> {
        let options = ReadOptions { limit: None, sample: None, ..self.options.clone() };
        let Collected { inputs, left_out, .. } =
            Input::collected(self.source, &options, self.used).ok()?.rows;
        Some(inputs.iter().skip(self.options.limit?).chain(left_out.into_iter().flat_map(|rows| rows.iter())))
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
            left_out: None,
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
        Self::collected(source, options, None)
    }

    /// The same for a pipeline, whose steps make the intents. The columns that they use help to find a header.
    pub fn read_for_steps(
        source: Source,
        options: &ReadOptions,
        used: Vec<String>,
    ) -> Result<Self, InputError> {
        Self::collected(source, options, Some(used))
    }

    fn collected(
        source: Source,
        options: &ReadOptions,
        used: Option<Vec<String>>,
    ) -> Result<Self, InputError> {
        let maker = match used.clone() {
            Some(used) => Intents::none(used),
            None => Intents::new(options.template.as_deref())?.attaching(&options.attach),
        };
        let mut rows = Collector::new(options, maker)?;
        let read = collect(&source, options, &mut rows).and_then(|mut origin| {
            let can_read_on = !rows.wants_more() && origin.digest.is_none();
            origin.unread =
                can_read_on.then(|| Unread { source: source.clone(), options: options.clone(), used });
            Ok(Self { rows: rows.finish()?, origin })
        });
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
    pub fn intents(&self) -> impl ExactSizeIterator<Item = io::Result<Option<String>>> + Send + use<> {
        self.rows
            .intents
            .iter()
            .map(|intent| intent.map(|intent| Some(intent).filter(|intent| !intent.is_empty())))
    }

    /// Each row as the file gave it, in order. Every call starts again from the first.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = io::Result<RowInput>> + Send + Sync + use<> {
        self.rows.inputs.iter().map(|json| json.map(RowInput::from_spool))
    }

    /// Whether any rows may have been [left out](Self::left_out).
    pub fn is_partial(&self) -> bool {
        self.rows.left_out.is_some() || self.origin.unread.is_some()
    }

    /// The rows that a condition, a sample or a limit has left out. Those past a limit are read only if they are asked
    /// for, and are missing if they can't be.
    pub fn left_out(&self) -> impl Iterator<Item = io::Result<RowInput>> + Send + use<> {
        let unread = self.origin.unread.clone();
        let unread = std::iter::once_with(move || unread?.rows()).flatten().flatten();
        let rows = self.rows.left_out.as_ref().map(Spool::iter).into_iter().flatten();
        rows.chain(unread).map(|row| row.map(RowInput::from_spool))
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
    Ok(Origin { digest: hasher.map(|hasher| hasher.finalize().to_string()), file, ..Origin::default() })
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
