//! Images: their type and size, and whether they are whole. None is ever decoded.

use memchr::memmem;

use crate::Problem;

/// Of the formats that every provider takes.
pub(crate) fn media_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

/// Its media type, width and height.
pub(crate) fn check(image: &[u8]) -> Result<(String, u32, u32), Problem> {
    let Some(media_type) = media_type(image) else {
        // TIFF, BMP, and HEIF with AVIF.
        return Err(match image {
            [b'I', b'I', ..]
            | [b'M', b'M', ..]
            | [b'B', b'M', ..]
            | [_, _, _, _, b'f', b't', b'y', b'p', ..] => Problem::OtherImage,
            _ => Problem::Damaged,
        });
    };
    let size = imagesize::blob_size(image).ok().filter(|_| is_whole(image)).ok_or(Problem::Damaged)?;
    match (u32::try_from(size.width), u32::try_from(size.height)) {
        (Ok(width @ 1..), Ok(height @ 1..)) => Ok((media_type.to_owned(), width, height)),
        _ => Err(Problem::Damaged),
    }
}

/// Some servers decode what there is of a torn image, and the model would answer for half a page.
fn is_whole(image: &[u8]) -> bool {
    match image {
        [0x89, ..] => memmem::rfind(image, b"\0\0\0\0IEND").is_some(),
        [0xff, _, segments @ ..] => {
            jpeg_scans(segments).is_some_and(|scans| memmem::find(scans, b"\xff\xd9").is_some())
        }
        [b'R', _, _, _, a, b, c, d, rest @ ..] => u32::from_le_bytes([*a, *b, *c, *d]) as usize <= rest.len(),
        _ => image.iter().rfind(|byte| !b"\0\r\n".contains(byte)) == Some(&b';'),
    }
}

/// What follows the headers, which may hold a thumbnail with an end of its own.
fn jpeg_scans(mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        rest = match rest {
            [0xff, 0xda, scans @ ..] => return Some(scans),
            [0xff, 0x01..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..)?
            }
            // Padding.
            _ => rest.get(1..)?,
        };
    }
}
