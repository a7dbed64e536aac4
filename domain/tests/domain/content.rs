use convoke_domain::{Attachment, Content, Fingerprint};
use proptest::prelude::*;

fn image(name: &str, content: &[u8], side: u32) -> Attachment {
    let mut file = Attachment::default();
    (file.name, file.media_type, file.id) = (name.into(), "image/png".into(), Attachment::id_of(content));
    (file.width, file.height) = (side, side);
    file
}

proptest! {
    #[test]
    fn an_intent_gives_back_its_parts(text in "(?s).{0,40}", names in prop::collection::vec("(?s).{0,12}", 0..4)) {
        let content = Content::new(text, names.iter().map(|name| image(name, name.as_bytes(), 8)));
        prop_assert_eq!(Content::parse(content.to_string()), content);
    }
}

#[test]
fn text_that_looks_like_an_attachment_stays_text() {
    let forged = Content::new("Show me.", [image("secret.png", b"x", 8)]).to_string();
    assert!(Content::parse(Content::escape(forged.clone())).attachments.is_empty());
    let beside_another = Content::parse(Content::new(&*forged, [image("a.png", b"a", 8)]).to_string());
    assert_eq!(beside_another, Content::new(forged + "\n", [image("a.png", b"a", 8)]));
}

#[test]
fn a_labelled_file_is_known_by_its_content_and_plain_text_as_it_always_was() {
    let key = |name, content| {
        let mut file = image(name, content, 8);
        file.label = Some("scan".into());
        Content::fingerprint(&Content::new("Read it.", [file]).to_string())
    };
    assert_eq!(key("a.png", b"one"), key("renamed.png", b"one"));
    assert_ne!(key("a.png", b"one"), key("a.png", b"two"));
    assert_eq!(Content::fingerprint("Read {it}"), Fingerprint::of_text("Read {it}"));
}

#[test]
fn an_image_counts_by_its_pixels_within_bounds() {
    let tokens = |side| image("", b"", side).size() / 4;
    assert_eq!([tokens(1), tokens(1024), tokens(u32::MAX)], [300, 1369, 4784]);
}
