//! Checks images, and reads the text of PDF, Word and HTML files. Everything here blocks.

mod error;
mod format;
mod html;
mod image;
mod pdf;
mod word;

use std::{fs::File, io::Read, path::Path, thread};

use convoke_domain::{Attachment, saved, secrets::holds_private_key};
pub use error::{DocumentError, Problem};
pub use format::Format;

/// The most text that a document may hold, as for a row.
const MAX_TEXT_BYTES: usize = 16 << 20;
/// Parsers recurse as deep as a file nests. Only the part that they use is ever in memory.
const PARSER_STACK_BYTES: usize = 256 << 20;

/// A file that a model can be given.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// What refers to it.
    pub attachment: Attachment,
    /// The bytes of an image or a PDF. Any other file is only its text.
    pub content: Vec<u8>,
    /// Empty for an image, and for a PDF that is a scan.
    pub text: String,
}

impl Document {
    /// Checks `content`, and takes out its text. A file of no [`Format`] must be text.
    pub fn read(name: &str, content: Vec<u8>) -> Result<Self, DocumentError> {
        parse(name, content).map_err(|problem| problem.of(name))
    }

    /// Its text, or the error of a file that has none.
    pub fn into_text(self) -> Result<String, DocumentError> {
        if self.text.is_empty() { Err(Problem::NoText.of(&self.attachment.name)) } else { Ok(self.text) }
    }
}

/// The bytes of the regular file at `path`, which errors call `name`.
pub fn read_path(name: &str, path: &Path) -> Result<Vec<u8>, DocumentError> {
    let unreadable = |error| Problem::Unreadable(error).of(name);
    // Checked first, since opening a pipe would wait for its writer.
    let about = path.metadata().map_err(unreadable)?;
    if !about.is_file() {
        return Err(Problem::NotAFile.of(name));
    }
    read_bytes(name, File::open(path).map_err(unreadable)?, about.len())
}

/// All of `file`, which is expected to hold `size` bytes, unless that is more than can be attached.
pub fn read_bytes(name: &str, file: impl Read, size: u64) -> Result<Vec<u8>, DocumentError> {
    let most = Attachment::MAX_BYTES as u64;
    if size > most {
        return Err(Problem::TooLarge.of(name));
    }
    let mut content = Vec::with_capacity(size as usize);
    file.take(most + 1).read_to_end(&mut content).map_err(|error| Problem::Unreadable(error).of(name))?;
    if content.len() as u64 > most { Err(Problem::TooLarge.of(name)) } else { Ok(content) }
}

fn parse(name: &str, mut content: Vec<u8>) -> Result<Document, Problem> {
    if content.len() > Attachment::MAX_BYTES {
        return Err(Problem::TooLarge);
    } else if content.is_empty() {
        return Err(Problem::Empty);
    }
    let mut attachment = Attachment::default();
    (attachment.name, attachment.media_type) = (name.to_owned(), "text/plain".to_owned());
    let text = match Format::of(name, &content) {
        Some(Format::Image) => {
            (attachment.media_type, attachment.width, attachment.height) = image::check(&content)?;
            String::new()
        }
        Some(Format::Pdf) => {
            let (pages, text) = guarded(|| pdf::read(&content))?;
            (attachment.media_type, attachment.pages) = ("application/pdf".to_owned(), pages);
            text
        }
        Some(Format::Word) => guarded(|| word::text(&content))?,
        Some(Format::Html) => guarded(|| html::text(&content))?,
        None => plain_text(&content)?,
    };
    if text.len() > MAX_TEXT_BYTES {
        return Err(Problem::TooMuchText);
    } else if holds_private_key(&text) {
        return Err(Problem::Secret);
    }
    if attachment.media().is_some() {
        (attachment.id, attachment.bytes) = (Attachment::id_of(&content), content.len() as u64);
    } else if text.trim().is_empty() {
        return Err(Problem::NoText);
    } else {
        // So a file that is saved again with the same text is the same. No image or PDF begins like this.
        (attachment.id, content) = (Attachment::id_of(format!("text\0{text}").as_bytes()), Vec::new());
    }
    attachment.text_bytes = text.len() as u64;
    Ok(Document { attachment, content, text })
}

fn plain_text(content: &[u8]) -> Result<String, Problem> {
    match saved::text(content) {
        Ok(text) if !text.contains('\0') => Ok(text),
        Err(error) if !content.contains(&0) => Err(Problem::NotUtf8(error)),
        _ => Err(Problem::Unknown),
    }
}

/// Runs a library's parser where neither a panic nor deep nesting can end the process.
fn guarded<T: Send>(parse: impl FnOnce() -> Result<T, Problem> + Send) -> Result<T, Problem> {
    thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, parse);
        let stopped =
            |why: Box<dyn std::any::Any + Send>| why.downcast().map_or(Problem::Damaged, |problem| *problem);
        parser.map_err(Problem::Unreadable)?.join().map_err(stopped)?
    })
}
