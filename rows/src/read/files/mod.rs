//! A folder or a glob, with a row for each text file or document.

mod document;
mod selection;

use std::{collections::BTreeMap, fs::File, io::Seek, path::Path};

use convoke_documents::{DocumentError, Format};
use convoke_domain::secrets::{holds_private_key, is_credential_file, is_credential_folder};
use convoke_domain::{saved::plain_line_ends, text::one_line};
use ignore::DirEntry;
use same_file::Handle;
pub(crate) use selection::{Selection, is_document};

use super::Text;
use crate::{
    InputError, MAX_ROW_BYTES, ReadOptions,
    collect::Collector,
    error::{Place, Problem, shown},
    row::{Cell, Row, is_blank},
    write::are_results,
};

const NAMES_SHOWN: usize = 3;
const MAX_PATH_SHOWN: usize = 400;

/// Why a file is left out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Remark {
    Secret,
    Hidden,
    Binary,
    Image,
    TooLarge,
    Empty,
    Link,
    Results,
}

impl Remark {
    fn words(self) -> String {
        match self {
            Self::Secret => "left out as secret".into(),
            Self::Hidden => "left out as hidden".into(),
            Self::Binary => "left out as not text".into(),
            Self::Image => "left out as images, which --attach path would send".into(),
            Self::TooLarge => format!("left out as larger than {} MiB", MAX_ROW_BYTES >> 20),
            Self::Empty => "left out as empty".into(),
            Self::Link => "left out as a link or a special file".into(),
            Self::Results => "left out as a batch's output".into(),
        }
    }
}

/// For each remark, its first few files and how many there are.
#[derive(Default)]
struct Remarks(BTreeMap<Remark, (Vec<String>, usize)>);

impl Remarks {
    fn add(&mut self, remark: Remark, path: &str) {
        let (names, count) = self.0.entry(remark).or_default();
        names.extend((*count < NAMES_SHOWN).then(|| shown(path)));
        *count += 1;
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(remark, (names, count))| match count - names.len() {
            0 => format!("{}: {}", remark.words(), names.join(", ")),
            more => format!("{}: {} and {more} more", remark.words(), names.join(", ")),
        })
    }
}

pub(crate) fn read(
    selection: &Selection,
    options: &ReadOptions,
    rows: &mut Collector<'_>,
) -> Result<(), InputError> {
    if options.sheet.is_some() {
        return Err(Problem::NotFor("--sheet", "an xlsx workbook").into());
    }
    let loom = options.loom.as_ref().and_then(|loom| loom.canonicalize().ok());
    let template = options.template_file.as_ref().and_then(|file| file.canonicalize().ok());
    let streams: Vec<Handle> = [Handle::stdout(), Handle::stderr()].into_iter().flatten().collect();
    let (mut entries, mut remarks) = (selection.entries(), Remarks::default());
    while rows.wants_more()
        && let Some(entry) = entries.next()
    {
        let entry = entry.map_err(|error| Problem::Unreadable(std::io::Error::other(error)))?;
        // Never opened: closing any handle on a database drops the locks that this process has on it.
        if loom.as_ref().is_some_and(|loom| belongs_to(entry.path(), loom))
            || template.as_deref() == Some(entry.path())
        {
            continue;
        }
        let path = selection.shown(entry.path());
        let in_file = |error: InputError| error.within(one_line(&path, MAX_PATH_SHOWN));
        let content = match judged_by_name(&entry, selection) {
            Some(remark) => Err(remark),
            None => content(entry.path(), &path, options, &streams).map_err(in_file)?,
        };
        match content {
            Ok(content) => {
                let (content, unreadable) = match content {
                    Ok(content) => (content, None),
                    Err(error) => (String::new(), Some(Box::new(error.into()))),
                };
                let cells =
                    vec![("path".into(), Cell::Text(path.clone())), ("content".into(), Cell::Text(content))];
                rows.add(Place::File, Row { unreadable, ..Row::new(cells) }).map_err(in_file)?;
            }
            Err(remark) => remarks.add(remark, &path),
        }
    }
    rows.note(remarks.lines());
    rows.expect_rows(|| Problem::NoFiles(remarks.lines().map(|line| format!("; {line}")).collect()).into())
}

/// Whether `path` is the loom, or one of the files beside it that are named after it.
fn belongs_to(path: &Path, loom: &Path) -> bool {
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(loom.as_os_str().as_encoded_bytes());
    rest.is_some_and(|rest| matches!(rest, [] | [b'-' | b'.', ..]))
}

fn judged_by_name(entry: &DirEntry, selection: &Selection) -> Option<Remark> {
    if is_credential_file(entry.path())
        || entry.path().ancestors().skip(1).take(entry.depth()).any(is_credential_folder)
    {
        Some(Remark::Secret)
    } else if selection.hides(entry.path()) || is_office_lock(entry) {
        Some(Remark::Hidden)
    } else {
        (!entry.file_type().is_some_and(|kind| kind.is_file())).then_some(Remark::Link)
    }
}

/// Word keeps such a file beside each that is open.
fn is_office_lock(entry: &DirEntry) -> bool {
    entry.file_name().as_encoded_bytes().starts_with(b"~$")
}

/// The file's text or what fails its row, or else why it is left out. `streams` are where this process's own output goes.
fn content(
    path: &Path,
    name: &str,
    options: &ReadOptions,
    streams: &[Handle],
) -> Result<Result<Result<String, DocumentError>, Remark>, InputError> {
    let mut file = File::open(path).and_then(Handle::from_file).map_err(Problem::Unreadable)?;
    if streams.contains(&file) || are_results(path) {
        return Ok(Err(Remark::Results));
    }
    match document::format(file.as_file_mut(), name, options).map_err(Problem::Unreadable)? {
        Some(Format::Image) if !document::is_attached(options) => return Ok(Err(Remark::Image)),
        Some(format) => return Ok(Ok(document::text(file.as_file_mut(), name, format, options))),
        None => {}
    }
    let mut read = |encoding| {
        file.as_file_mut().rewind().map_err(Problem::Unreadable)?;
        Text::decoding(file.as_file_mut(), encoding)?.whole()
    };
    // A folder's files come from many hands, so --encoding is only for those that are not UTF-8.
    let decoded = read(None)
        .or_else(|error| if options.encoding.is_some() { read(options.encoding) } else { Err(error) });
    Ok(Err(match decoded {
        Ok(content) if content.contains('\0') => Remark::Binary,
        Ok(content) if is_blank(&content) => Remark::Empty,
        Ok(content) if holds_private_key(&content) => Remark::Secret,
        Ok(content) => return Ok(Ok(Ok(plain_line_ends(&content)))),
        Err(error) => match error.problem() {
            Problem::NotText(_) | Problem::Binary | Problem::OtherSpreadsheet(_) => Remark::Binary,
            Problem::RowTooLong => Remark::TooLarge,
            _ => return Err(error),
        },
    }))
}
