//! A bound on what a PDF's streams unpack to. The library unpacks each one whole, whatever its size.

use std::io::{self, Read};

use flate2::bufread::DeflateDecoder;
use hayro_interpret::hayro_syntax::{
    Filter, Pdf,
    object::{Array, Stream},
    reader::{Reader, ReaderContext, ReaderExt},
};
use memchr::memmem;

use crate::Problem;

/// For all streams together, apart from images.
const MAX_UNPACKED_BYTES: usize = if cfg!(test) { 1 << 20 } else { 512 << 20 };
/// How far before a stream its dictionary is looked for.
const DICTIONARY_BYTES: usize = 1_024;

/// `file` with no filter on its images, since no text is read from them. It is refused if the other streams are too large as
/// far as can be told without parsing it, which already unpacks some.
pub(super) fn without_images(file: &[u8]) -> Result<Vec<u8>, Problem> {
    let (mut changed, mut room, mut from) = (file.to_vec(), MAX_UNPACKED_BYTES, 0);
    for end in memmem::find_iter(file, b"endstream") {
        let object = &file[std::mem::replace(&mut from, end + "endstream".len())..end];
        let Some(at) =
            memmem::find_iter(object, b"stream").find(|at| object[..*at].trim_ascii_end().ends_with(b">>"))
        else {
            continue;
        };
        let start = at.saturating_sub(DICTIONARY_BYTES);
        let start = start + memmem::rfind(&object[start..at], b" obj").unwrap_or(0);
        let dictionary = &object[start..at];
        let names = dictionary.split(|byte| !byte.is_ascii_alphanumeric());
        let is_image = [&b"Image"[..], b"Width"].iter().all(|key| names.clone().any(|name| name == *key));
        match memmem::find(dictionary, b"/Filter").filter(|_| is_image) {
            Some(key) => changed[end - object.len() + start + key..][..7].copy_from_slice(b"/Ignore"),
            None => {
                let data = object[at + "stream".len()..].trim_ascii_start();
                take(&mut room, data, names.filter_map(filter_named))?;
            }
        }
    }
    Ok(changed)
}

/// Counts the streams as the library sees them: decrypted, and each time that a page lists one.
pub(super) fn check(pdf: &Pdf) -> Result<(), Problem> {
    let listed = pdf.pages().iter().filter_map(|page| page.raw().get::<Array<'_>>(b"Contents"));
    let mut room = MAX_UNPACKED_BYTES;
    let mut count = |stream: Stream<'_>| take(&mut room, &stream.raw_data(), stream.filters());
    pdf.objects().into_iter().filter_map(|object| object.into_stream()).try_for_each(&mut count)?;
    listed.into_iter().try_for_each(|contents| contents.iter::<Stream<'_>>().try_for_each(&mut count))
}

fn filter_named(name: &[u8]) -> Option<Filter> {
    match name {
        b"FlateDecode" | b"Fl" => Some(Filter::FlateDecode),
        b"LZWDecode" | b"LZW" => Some(Filter::LzwDecode),
        b"ASCII85Decode" | b"A85" => Some(Filter::Ascii85Decode),
        b"ASCIIHexDecode" | b"AHx" => Some(Filter::AsciiHexDecode),
        b"RunLengthDecode" | b"RL" => Some(Filter::RunLengthDecode),
        _ => None,
    }
}

/// Takes from `room` the size of `data` after each of `filters`.
fn take(room: &mut usize, data: &[u8], filters: impl IntoIterator<Item = Filter>) -> Result<(), Problem> {
    let (mut data, mut filters) = (data.to_vec(), filters.into_iter().peekable());
    let mut size = data.len();
    while let Some(filter) = filters.next() {
        let (name, most) = match filter {
            Filter::FlateDecode => {
                (size, data) = inflate(&data, *room, filters.peek().is_some());
                continue;
            }
            Filter::LzwDecode => ("LZW", lzw_size(&data, 0).max(lzw_size(&data, 1))),
            Filter::RunLengthDecode => ("RL", size.saturating_mul(64)),
            Filter::Ascii85Decode => ("A85", size.saturating_mul(4)),
            Filter::AsciiHexDecode => ("AHx", size),
            _ => continue,
        };
        if most > MAX_UNPACKED_BYTES {
            return Err(Problem::TooMuchText);
        }
        data = decode(name, &data).unwrap_or_default();
        size = data.len();
    }
    *room = room.checked_sub(size).ok_or(Problem::TooMuchText)?;
    Ok(())
}

/// Its size, counted to just past `room`, and its bytes if it `keeps` them. What is damaged ends there.
fn inflate(data: &[u8], room: usize, keeps: bool) -> (usize, Vec<u8>) {
    // The library takes it with zlib's header or without.
    let has_header = matches!(data, [method, flags, ..] if method & 15 == 8 && u16::from_be_bytes([*method, *flags]) % 31 == 0);
    let mut unpacked = DeflateDecoder::new(if has_header { &data[2..] } else { data }).take(room as u64 + 1);
    let mut bytes = Vec::new();
    let _ =
        if keeps { io::copy(&mut unpacked, &mut bytes) } else { io::copy(&mut unpacked, &mut io::sink()) };
    (room + 1 - unpacked.limit() as usize, bytes)
}

/// What LZW `data` unpacks to, from the lengths of its codes' entries. `early_change` is the stream's parameter of that name.
fn lzw_size(data: &[u8], early_change: usize) -> usize {
    const CLEAR: usize = 256;
    const END: usize = 257;
    let (mut lengths, mut previous, mut size) = (vec![1; END + 1], None, 0);
    let (mut bits, mut held) = (0_usize, 0);
    for byte in data {
        (bits, held) = (bits << 8 | usize::from(*byte), held + 8);
        let width = ((lengths.len() + early_change).ilog2() + 1).min(12);
        if held < width {
            continue;
        }
        held -= width;
        match bits >> held & ((1 << width) - 1) {
            CLEAR => {
                lengths.truncate(END + 1);
                previous = None;
            }
            END => break,
            code => {
                lengths.extend(previous.filter(|_| lengths.len() < 1 << 12).map(|length| length + 1));
                let Some(&length) = lengths.get(code) else { break };
                (size, previous) = (size + length, Some(length));
            }
        }
    }
    size
}

/// The library's decoders can be reached only through a stream.
fn decode(filter: &str, data: &[u8]) -> Option<Vec<u8>> {
    let head = format!("<</Filter/{filter}/Length {}>>stream\n", data.len());
    let object = [head.as_bytes(), data, b"\nendstream"].concat();
    let stream: Stream<'_> = Reader::new(&object).read_indirect(&ReaderContext::dummy())?;
    Some(stream.decoded().ok()?.into_owned())
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, bufread::ZlibEncoder};

    use super::*;

    fn packed(data: &[u8]) -> Vec<u8> {
        let mut packed = Vec::new();
        assert!(ZlibEncoder::new(data, Compression::fast()).read_to_end(&mut packed).is_ok());
        packed
    }

    /// Reads a page whose contents are one stream, listed so many `times`.
    fn read(keys: &str, data: &[u8], times: usize) -> Result<(u32, String), Problem> {
        let head = format!(
            "%PDF-1.7\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Count 1/Kids[3 0 R]>>endobj\n\
             3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents[{}]\
             /Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Times-Roman>>>>>>>>endobj\n\
             4 0 obj<<{keys}/Length {}>>stream\n",
            "4 0 R ".repeat(times),
            data.len()
        );
        crate::pdf::read(
            &[head.as_bytes(), data, b"\nendstream\nendobj\ntrailer<</Root 1 0 R>>\n%%EOF"].concat(),
        )
    }

    fn page(bytes: usize) -> Vec<u8> {
        packed(format!("BT /F 10 Tf 50 700 Td (Hello) Tj ET{}", " ".repeat(bytes)).as_bytes())
    }

    #[test]
    fn a_stream_is_counted_however_it_is_packed() {
        let hex = |data: Vec<u8>| data.iter().flat_map(|byte| format!("{byte:02x}").into_bytes()).collect();
        type Pack = fn(Vec<u8>) -> Vec<u8>;
        let ways: [(&str, Pack); 5] = [
            ("/Filter/FlateDecode", |data| data),
            ("/Filter/Fl#61teDecode", |data| data),
            ("/Filter/FlateDecode", |data| data[2..].to_vec()),
            ("/Filter[/Fl/Fl]", |data| packed(&data)),
            ("/Filter[/AHx/Fl]", hex),
        ];
        for (keys, pack) in ways {
            assert!(matches!(read(keys, &pack(page(10)), 1), Ok((1, text)) if text == "Hello"), "{keys}");
            assert!(
                matches!(read(keys, &pack(page(MAX_UNPACKED_BYTES)), 1), Err(Problem::TooMuchText)),
                "{keys}"
            );
        }
    }

    #[test]
    fn a_stream_is_counted_each_time_that_it_is_listed() {
        assert!(matches!(read("/Filter/Fl", &page(MAX_UNPACKED_BYTES / 10), 20), Err(Problem::TooMuchText)));
    }

    #[test]
    fn what_claims_to_be_an_image_is_never_unpacked() {
        let read = read("/Subtype/Image/Width 1/Filter/Fl", &page(MAX_UNPACKED_BYTES), 1);
        assert!(matches!(read, Ok((1, text)) if text.is_empty()));
    }

    #[test]
    fn a_stream_that_only_mentions_images_or_widths_is_read() {
        for keys in ["/ProcSet[/ImageB]/Width 1/Filter/Fl", "/Image 1/Widths[1]/Filter/Fl"] {
            assert!(matches!(read(keys, &page(10), 1), Ok((1, text)) if text == "Hello"), "{keys}");
        }
    }

    #[test]
    fn lzw_is_counted_at_its_real_size() {
        // The example in ISO 32000-1, 7.4.4.2.
        let example = [0x80, 0x0B, 0x60, 0x50, 0x22, 0x0C, 0x0C, 0x85, 0x01];
        assert_eq!((lzw_size(&example, 1), decode("LZW", &example).map(|data| data.len())), (10, Some(10)));
        // Each code is a zero, and the table fills, so that codes of every width are read.
        let zeros = [0; 20_000];
        assert_eq!(Some(lzw_size(&zeros, 1)), decode("LZW", &zeros).map(|data| data.len()));
    }
}
