//! A PDF's pages and text. hayro interprets each page, and `page` puts the glyphs that it draws into lines.

mod annotations;
mod lines;
mod page;
mod unpacking;

use hayro_interpret::{
    Context, InterpreterCache, InterpreterSettings, RectExt, TransformExt,
    hayro_syntax::{
        LoadPdfError, Pdf,
        content::TypedIter,
        object::{Array, Dict},
        page::Resources,
    },
    interpret,
};
use memchr::memmem;

use self::{annotations::Annotation, page::PageReader};
use crate::{MAX_TEXT_BYTES, Problem};

/// How many pages it has, and its text, which is empty if no page has any.
pub(crate) fn read(file: &[u8]) -> Result<(u32, String), Problem> {
    if is_torn(file) {
        return Err(Problem::Damaged);
    }
    let pdf = Pdf::new(unpacking::without_images(file)?).map_err(|error| match error {
        LoadPdfError::Decryption(_) => Problem::Encrypted,
        LoadPdfError::Invalid => Problem::Damaged,
    })?;
    unpacking::check(&pdf)?;
    let (cache, settings) = (InterpreterCache::new(), InterpreterSettings::default());
    // Forms that draw each other can make a small file endless.
    let mut reader = PageReader::new(200_000 + 50 * file.len());
    let (mut text, mut has_text) = (String::new(), false);
    for (page, number) in pdf.pages().iter().zip(1..) {
        let (transform, bounds) = (page.initial_transform(false).to_kurbo(), page.media_box().to_kurbo());
        let bounds = transform.transform_rect_bbox(bounds);
        let context = || Context::new(transform, bounds, &cache, pdf.xref(), settings.clone());
        reader.begin_page(page.render_dimensions());
        interpret(page.typed_operations(), page.resources(), &mut context(), &mut reader);
        let mut fields = String::new();
        for annotation in
            page.raw().get::<Array<'_>>(b"Annots").iter().flat_map(Array::filter_iter::<Dict<'_>>)
        {
            reader.begin_annotation();
            let Annotation { field, appearance } = Annotation::read(&annotation);
            fields.extend(field.iter().flat_map(|field| ["\n", field]));
            if fields.len() > MAX_TEXT_BYTES {
                return Err(Problem::TooMuchText);
            }
            if let Some(appearance) = appearance
                && let Ok(content) = appearance.decoded()
            {
                let own = appearance.dict().get(b"Resources").map(Resources::new);
                interpret(
                    TypedIter::new(&content),
                    own.as_ref().unwrap_or(page.resources()),
                    &mut context(),
                    &mut reader,
                );
            }
        }
        let (on_page, is_unreadable) = reader.finish_page();
        has_text |= !fields.is_empty() || !(is_unreadable || on_page.is_empty());
        if is_unreadable {
            text += format!("[Page {number} has no text that can be read. It may be a scan.]\n{on_page}")
                .trim_end();
        } else {
            text += &on_page;
        }
        text += &fields;
        text += "\n\n";
        if text.len() > MAX_TEXT_BYTES {
            return Err(Problem::TooMuchText);
        }
    }
    match u32::try_from(pdf.pages().len()) {
        Ok(pages @ 1..) => Ok((pages, if has_text { text.trim().to_owned() } else { String::new() })),
        _ => Err(Problem::Damaged),
    }
}

/// The library would repair such a file, and give some of its pages as if they were all.
fn is_torn(file: &[u8]) -> bool {
    // A file that was made for the web, or added to, has an end marker in its middle too.
    memmem::rfind(file, b"%%EOF").is_none_or(|end| memmem::find(&file[end..], b" 0 obj").is_some())
}
