//! Reading images and documents. `interop/` has files that other programs wrote.

#![allow(clippy::unwrap_used)]

use std::io::{Cursor, Write};

use convoke_documents::{Document, read_bytes};
use convoke_testkit::{docx, pdf, pdf_drawing, png};
use proptest::prelude::*;

fn text(name: &str, content: impl Into<Vec<u8>>) -> String {
    Document::read(name, content.into())
        .and_then(Document::into_text)
        .unwrap_or_else(|error| error.to_string())
}

fn drawn(content: &str) -> String {
    text("a.pdf", pdf_drawing(&[format!("BT /F 10 Tf 50 700 Td {content} ET")]))
}

#[test]
fn an_image_is_known_by_its_bytes_and_not_its_name() {
    let image = Document::read("scan.jpg", png(40, b"")).unwrap().attachment;
    assert_eq!((image.media_type.as_str(), image.width, image.height), ("image/png", 40, 40));
    assert!(text("scan.tif", *b"II*\0\x08\0\0\0").contains("`scan.tif` is an image that models don't take"));
}

#[test]
fn a_jpeg_is_not_whole_just_because_its_thumbnail_is() {
    let head = b"\xff\xd8\xff\xe1\0\x06\xff\xda\xff\xd9\xff\xc0\0\x0b\x08\0\x10\0\x20\x01\x01\x11\0\xff\xda\0\x02 pixels";
    assert!(text("a.jpg", *head).contains("damaged"));
    assert_eq!(Document::read("a.jpg", [&head[..], b"\xff\xd9 more"].concat()).unwrap().attachment.width, 32);
}

#[test]
fn a_pdf_gives_its_pages_in_order_and_says_which_are_scans() {
    let mixed = Document::read("a.pdf", pdf(&["One", "", "Three"])).unwrap();
    assert_eq!(mixed.attachment.pages, 3);
    assert_eq!(mixed.text, "One\n\n[Page 2 has no text that can be read. It may be a scan.]\n\nThree");
    assert!(text("scan.pdf", pdf(&["", ""])).starts_with("`scan.pdf` has no text"));
}

#[test]
fn a_scan_is_still_a_scan_with_a_few_words_stamped_on_it() {
    let page = |words| {
        format!("q 842 0 0 595 0 0 cm BI /W 2 /H 1 /BPC 8 /CS /G ID xx EI Q BT /F 10 Tf {words} Tj ET")
    };
    let tall = |words| text("a.pdf", pdf_drawing(&[page(words)]));
    let wide = |words| {
        text("a.pdf", String::from_utf8(pdf_drawing(&[page(words)])).unwrap().replace("595 842", "842 595"))
    };
    let stamp = "400 10 Td (Scanned with CamScanner)";
    for scan in [tall(stamp), wide(stamp), tall("200 400 Td (COPY)")] {
        assert!(scan.starts_with("`a.pdf` has no text"), "{scan}");
    }
    assert_eq!(tall("3 Tr 200 400 Td (Total 9)"), "Total 9");
    assert_eq!(wide("200 400 Td (Results)"), "Results");
    assert_eq!(
        text("a.pdf", pdf_drawing(&[page(stamp), "BT /F 10 Tf (Two) Tj ET".to_owned()])),
        "[Page 1 has no text that can be read. It may be a scan.]\nScanned with CamScanner\n\nTwo"
    );
}

#[test]
fn glyphs_become_words_cells_and_lines() {
    assert_eq!(
        drawn("[(To) 80 (tal) -300 (due)] TJ 200 0 Td (9.50) Tj -200 -12 Td (Paid) Tj"),
        "Total due\t9.50\nPaid"
    );
    assert_eq!(drawn("2 Tr (Bold 1100) Tj"), "Bold 1100");
    assert_eq!(drawn("3 Tr (Under a scan) Tj"), "Under a scan");
    assert_eq!(drawn("(o) Tj /Span <</ActualText (ff)>> BDC (XY) Tj EMC (ice) Tj"), "office");
}

#[test]
fn raised_and_lowered_digits_stay_out_of_the_number_beside_them() {
    assert_eq!(drawn("($19) Tj /F 6 Tf 4 Ts (99) Tj /F 10 Tf 0 Ts ( for 2) Tj"), "$19⁹⁹ for 2");
    assert_eq!(drawn("(In 2020.) Tj 4 Ts (1,2) Tj"), "In 2020.¹,²");
    assert_eq!(drawn("(101) Tj /F 6 Tf -1 Ts (2) Tj"), "101₂");
    assert_eq!(drawn("/F 6 Tf 4 Ts (2) Tj /F 10 Tf 0 Ts (100 units) Tj"), "2 100 units");
    assert_eq!(drawn("(10) Tj 0.5 Ts (0) Tj 40 3 Td (7) Tj"), "100\t7");
}

#[test]
fn a_form_gives_each_answer_once_with_its_name() {
    let plan = "/Parent<</FT/Btn/T(Plan)/V/1/Opt[(gold)(silver)]>>";
    let annotations = [
        "/Subtype/FreeText/AP<</N 7 0 R>>",
        r"/FT/Tx/T(Gross)/V(\2405000)/AP<</N 7 0 R>>",
        "/FT/Tx/T(f2)/TU(Tax)",
        "/FT/Tx/T(Hidden)/V(1)/F 2",
        "/FT/Ch/T(Land)/V(FR)/Opt[[(FR)(France)]]",
        "/FT/Btn/T(Smoker)/AS/Yes/AP<</N<</Off 7 0 R/Yes 7 0 R>>>>",
        &format!("{plan}/AS/Off/AP<</N<</0 7 0 R>>>>"),
        &format!("{plan}/AP<</N<</1 7 0 R>>>>"),
    ];
    let page = format!("/Annots[<<{}>>]/Contents 5", annotations.join(">><<"));
    let file = String::from_utf8(pdf(&["Form", "Note"])).unwrap().replace("/Contents 5", &page);
    assert_eq!(
        text("a.pdf", file),
        "Form\nNote\nGross: €5000\nf2 (Tax):\nLand: France\nSmoker: [x] Yes\nPlan: [ ] gold\nPlan: [x] silver\n\nNote"
    );
}

#[test]
fn a_pdf_whose_forms_multiply_without_end_is_refused() {
    let pages = Vec::from_iter((1..24).map(|next| format!("/P{next} Do /P{next} Do")));
    assert!(text("a.pdf", pdf_drawing(&pages)).contains("far more than its size"));
}

#[test]
fn a_page_gives_its_text_in_its_own_encoding() {
    let page = b"<meta charset=windows-1252><style>p{}</style><script>x()</script><p>Caf\xe9 &amp; bar</p>\
                 <table><tr><td>Tea</td><td>2</td></tr><tr><td>Scones</td><td>10</td></tr></table>";
    assert_eq!(text("a.HTM", *page), "Café & bar\n\nTea | 2\nScones | 10");
}

#[test]
fn cells_stay_in_their_columns_beside_merged_ones() {
    let page = "<table><tr><th>Item<th>Debit<th>Credit<tr><td rowspan=2>A<td>1<td>2<tr><td>3<td>4\
                <tr><td colspan=999999>Note<tfoot><tr><td colspan=2>Sum<td>6</table>";
    assert_eq!(text("a.html", page), "Item | Debit | Credit\nA | 1 | 2\n | 3 | 4\nNote\nSum |  | 6");
    assert!(text("a.html", format!("<table>{}", "<td colspan=1000>".repeat(2_000))).contains("far more"));
}

#[test]
fn a_select_gives_only_what_is_chosen() {
    let page = "Size <select><option>S<option>M</select> with <select multiple><option>A\
                <optgroup><option selected>B<option selected>C</select>";
    assert_eq!(text("a.html", page), "Size [S] with [B][C]");
}

#[test]
fn a_field_gives_what_a_browser_shows() {
    let page = "Sum <input value='<b>5 &amp;amp; 6'> paid <input type=CHECKBOX checked> late <input type=radio>\
                <input type=hidden value=token><input type=password value=secret><input>";
    assert_eq!(text("a.html", page), "Sum [<b>5 &amp; 6] paid [x] late [ ]");
}

#[test]
fn no_text_of_a_page_is_lost_or_run_together() {
    for page in [
        "<table><caption>1</caption><tbody id=a><tr id=b><td id=c>2<tfoot><tr><td>3</table>",
        "<dl><div><dt id=a>1<dd>2</div><dt>3</dl>",
        "<section>1</section><article>2</article><footer>3</footer>",
        "1<hr>2<details><summary>3</summary></details>",
        "<ol> <div><li>1</li><li>2</li></div> <input value=3></ol>",
        "<ol start=7>\n<li id=a>1</li>\n<ul><li>2</li></ul>\n<li>3</li></ol>",
    ] {
        let read = text("a.html", page);
        let words = read.split_whitespace().map(|word| word.trim_matches(['[', ']']));
        assert_eq!(
            Vec::from_iter(words.filter(|word| word.parse::<u8>().is_ok())),
            ["1", "2", "3"],
            "{read}"
        );
    }
    assert_eq!(
        text("a.html", "<ol>\n<li>a</li>\n<ol><li>b</li></ol>\n<li>c</li></ol>"),
        "1. a\n   1. b\n2. c"
    );
}

#[test]
fn a_word_file_is_known_by_its_text() {
    let id = |name, content| Document::read(name, content).unwrap().attachment.id;
    assert_eq!(text("a.docx", docx("3 * 4_5 &lt; 6")), "3 * 4_5 < 6");
    assert_eq!(id("a.docx", docx("Dear Ann")), id("b.txt", b"Dear Ann".to_vec()));
}

#[test]
fn a_pipe_does_not_end_a_word_cell() {
    let table = "a|b</w:t></w:r></w:p><w:tbl><w:tr><w:tc><w:p><w:r><w:t>c|d</w:t></w:r></w:p></w:tc></w:tr></w:tbl><w:p><w:r><w:t>";
    let read = text("a.docx", docx(table));
    assert!(read.starts_with("a|b") && read.contains(r"| c\|d |"), "{read}");
}

#[test]
fn a_word_paragraph_is_numbered_by_its_style() {
    let numbered = |list| format!("<w:numPr><w:numId w:val='{list}'/></w:numPr>");
    let styles = format!(
        "<w:style w:styleId='List'><w:pPr>{}</w:pPr></w:style>\
         <w:style w:styleId='Clause'><w:basedOn w:val='List'/></w:style>\
         <w:style w:type='paragraph' w:styleId='Heading1'><w:name w:val='heading 1'/>\
         <w:pPr>{}<w:outlineLvl w:val='0'/></w:pPr></w:style>",
        numbered(1),
        numbered(2)
    );
    let lists = "<w:abstractNum w:abstractNumId='0'><w:lvl w:ilvl='0'><w:start w:val='1'/>\
                 <w:numFmt w:val='decimal'/></w:lvl></w:abstractNum>\
                 <w:num w:numId='1'><w:abstractNumId w:val='0'/></w:num>\
                 <w:num w:numId='2'><w:abstractNumId w:val='0'/></w:num>";
    let paragraphs = [
        ("Heading1", "", "Terms"),
        ("List", "", "Pay"),
        ("Clause", "", "Hush"),
        ("List", &*numbered(0), "End"),
    ];
    let body = paragraphs.map(|(style, own, text)| {
        format!("</w:t></w:r></w:p><w:p><w:pPr><w:pStyle w:val='{style}'/>{own}</w:pPr><w:r><w:t>{text}")
    });
    let mut file = zip::ZipWriter::new_append(Cursor::new(docx(&body.concat()))).unwrap();
    for (part, xml) in [("styles", &*styles), ("numbering", lists)] {
        file.start_file(format!("word/{part}.xml"), zip::write::SimpleFileOptions::default()).unwrap();
        write!(file, "<w:{part}>{xml}</w:{part}>").unwrap();
    }
    assert_eq!(text("a.docx", file.finish().unwrap().into_inner()), "# 1 Terms\n\n1. Pay\n2. Hush\n\nEnd");
}

#[test]
fn what_no_model_can_be_given_is_refused_by_name() {
    assert_eq!(text("a.pdf", ""), "`a.pdf` is empty");
    assert!(text("a.pdf", "<html>Not found</html>").starts_with("`a.pdf` is damaged"));
    assert!(text("a.bin", *b"\0\x01\x02").starts_with("`a.bin` is not text, an image"));
    assert!(text("a.docx", docx(" ")).starts_with("`a.docx` has no text"));
    let endless = read_bytes("stdin", std::io::repeat(0), 0).unwrap_err();
    assert_eq!(endless.to_string(), "`stdin` is larger than the limit of 50 MiB");
}

fn samples() -> impl Strategy<Value = (&'static str, Vec<u8>)> {
    prop::sample::select(vec![
        ("a.png", png(9, b"")),
        ("a.pdf", pdf(&["One", "Two"])),
        ("a.docx", docx("Text")),
    ])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_part_of_a_file_passes_for_the_whole((name, mut file) in samples(), share in 0.0..0.9) {
        file.truncate((file.len() as f64 * share) as usize);
        prop_assert!(Document::read(name, file).is_err());
    }

    #[test]
    fn a_changed_byte_gives_a_document_or_a_named_error((name, mut file) in samples(), at: prop::sample::Index, byte: u8) {
        *at.get_mut(&mut file) = byte;
        let named = Document::read(name, file).map_or_else(|error| error.name, |read| read.attachment.name);
        prop_assert_eq!(named, name);
    }
}
