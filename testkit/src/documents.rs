//! Small images and documents.

use std::io::{Cursor, Write};

use flate2::{Compression, Crc, write::ZlibEncoder};
use zip::{ZipWriter, write::SimpleFileOptions};

/// A black PNG, `side` pixels square, whose bytes are told from any other's by `comment`.
pub fn png(side: u32, comment: &[u8]) -> Vec<u8> {
    let mut pixels = ZlibEncoder::new(Vec::new(), Compression::fast());
    pixels.write_all(&vec![0; ((side.div_ceil(8) + 1) * side) as usize]).expect("to write to memory");
    let chunks: [(&[u8], Vec<u8>); 4] = [
        (b"IHDR", [&side.to_be_bytes()[..], &side.to_be_bytes(), &[1, 0, 0, 0, 0]].concat()),
        (b"tEXt", [b"Comment\0", comment].concat()),
        (b"IDAT", pixels.finish().expect("to write to memory")),
        (b"IEND", Vec::new()),
    ];
    let mut file = b"\x89PNG\r\n\x1a\n".to_vec();
    for (kind, data) in chunks {
        let mut crc = Crc::new();
        crc.update(kind);
        crc.update(&data);
        file.extend([&(data.len() as u32).to_be_bytes()[..], kind, &data, &crc.sum().to_be_bytes()].concat());
    }
    file
}

/// A PDF with a page for each line of text. An empty one gives a page that is only a picture.
pub fn pdf(pages: &[&str]) -> Vec<u8> {
    let drawn = pages.iter().map(|text| match *text {
        "" => "BI /W 1 /H 1 /BPC 8 /CS /G ID x EI".to_owned(),
        text => format!("BT /F 10 Tf 50 700 Td ({text}) Tj ET"),
    });
    pdf_drawing(&drawn.collect::<Vec<_>>())
}

/// A PDF whose pages have these content streams. They have the font `/F`, and each other as `/P0`, `/P1` and so on.
pub fn pdf_drawing(pages: &[String]) -> Vec<u8> {
    let stream = |keys: &str, content: &str| {
        format!("<<{keys}/Length {}>>stream\n{content}\nendstream", content.len())
    };
    let forms: String = (0..pages.len()).map(|page| format!("/P{page} {} 0 R", 5 + 2 * page)).collect();
    let resources = format!("/Resources<</Font<</F 3 0 R>>/XObject<<{forms}>>>>");
    let kids: String = (0..pages.len()).map(|page| format!("{} 0 R ", 4 + 2 * page)).collect();
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!("<</Type/Pages/Count {}/Kids[{kids}]/MediaBox[0 0 595 842]{resources}>>", pages.len()),
        "<</Type/Font/Subtype/Type1/BaseFont/Times-Roman>>".to_owned(),
    ];
    for content in pages {
        objects.push(format!("<</Type/Page/Parent 2 0 R/Contents {} 0 R>>", objects.len() + 2));
        objects.push(stream("/Subtype/Form/BBox[0 0 595 842]", content));
    }
    let (mut file, mut offsets, size) = ("%PDF-1.7\n".to_owned(), String::new(), objects.len() + 1);
    for (object, number) in objects.iter().zip(1..) {
        offsets += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let trailer = format!("trailer<</Root 1 0 R/Size {size}>>\nstartxref\n{}\n%%EOF\n", file.len());
    format!("{file}xref\n0 {size}\n0000000000 65535 f \n{offsets}{trailer}").into_bytes()
}

/// A Word file with one paragraph.
pub fn docx(text: &str) -> Vec<u8> {
    let main = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml";
    let words = "http://schemas.openxmlformats.org/wordprocessingml/2006/main";
    let parts = [
        (
            "[Content_Types].xml",
            format!(r#"<Types><Override PartName="/word/document.xml" ContentType="{main}"/></Types>"#),
        ),
        (
            "word/document.xml",
            format!(
                r#"<w:document xmlns:w="{words}"><w:body><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:body></w:document>"#
            ),
        ),
    ];
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        zip.start_file(name, SimpleFileOptions::default()).expect("to write to memory");
        zip.write_all(xml.as_bytes()).expect("to write to memory");
    }
    zip.finish().expect("to write to memory").into_inner()
}
