//! Glyphs as lines of text. Lines keep the order in which they were drawn, which keeps a page's columns apart.

use hayro_interpret::kurbo::{Point, Vec2};
use unicode_bidi::{BidiClass, ParagraphBidiInfo, bidi_class};
use unicode_normalization::UnicodeNormalization;

// Distances, as shares of the size of the type.
const WORD_GAP: f64 = 0.15;
const CELL_GAP: f64 = 1.5;
const LINE_GAP: f64 = 0.6;
/// Bold type is sometimes faked by drawing each glyph again, this close.
const OVERPRINT: f64 = 0.08;
/// How far off the line a superscript or subscript is, in type of the same size and in smaller type.
const SCRIPT_SHIFT: f64 = 0.2;
const SMALL_SCRIPT_SHIFT: f64 = 0.05;

#[derive(Default)]
pub(super) struct Lines {
    text: String,
    line: Vec<Placed>,
    /// Where the open line began, the way that it runs as a unit vector, and the size of its type.
    start: (Point, Vec2, f64),
}

/// A glyph, and where it lies along its line.
struct Placed {
    text: String,
    from: f64,
    to: f64,
    /// How far above the line it is.
    rise: f64,
    size: f64,
}

impl Lines {
    /// `em` runs along the line, as long as the type is large. The glyph is `advance` of that wide.
    pub(super) fn add(&mut self, text: &str, origin: Point, em: Vec2, advance: f64) {
        let ((start, direction, line_size), size) = (self.start, em.hypot());
        let is_on_line = direction.dot(em) > 0.9 * size
            && direction.cross(origin - start).abs() <= LINE_GAP * size.max(line_size);
        if !is_on_line {
            self.end_line();
            self.start = (origin, em / size, size);
        }
        let from = self.start.1.dot(origin - self.start.0);
        let rise = self.start.1.cross(origin - self.start.0);
        let mut letters = String::new();
        for letter in text.chars() {
            match letter {
                // Ligatures, and the joined forms of Arabic letters.
                '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}' => letters.extend(letter.nfkc()),
                _ => letters.push(if letter.is_control() { ' ' } else { letter }),
            }
        }
        self.line.push(Placed { text: in_other_order(letters), from, to: from + advance * size, rise, size });
    }

    pub(super) fn finish(mut self) -> String {
        self.end_line();
        self.text.trim_end().to_owned()
    }

    pub(super) fn end_line(&mut self) {
        let mut glyphs = std::mem::take(&mut self.line);
        // Text that is drawn over other text, as a value over a row of dots, is only kept apart by the order of drawing.
        if glyphs.iter().any(|glyph| is_right_to_left(&glyph.text)) {
            glyphs.sort_by(|one, other| one.from.total_cmp(&other.from));
        }
        drop_overprints(&mut glyphs);
        mark_scripts(&mut glyphs);
        let (mut line, mut end, mut is_after_space) = (String::new(), 0.0, false);
        for Placed { text, from, to, size, .. } in glyphs {
            if !text.is_empty() && text.trim().is_empty() {
                is_after_space = true;
                continue;
            }
            let gap = (from - end) / size;
            if gap.abs() > CELL_GAP {
                line.push('\t');
            } else if is_after_space || gap > WORD_GAP {
                line.push(' ');
            }
            line += &text;
            (end, is_after_space) = (to, false);
        }
        if !line.trim().is_empty() {
            self.text += in_other_order(line).trim();
            self.text.push('\n');
        }
    }
}

fn drop_overprints(glyphs: &mut Vec<Placed>) {
    let mut kept = Vec::from_iter(std::mem::take(glyphs).into_iter().enumerate());
    kept.sort_by(|(_, one), (_, other)| one.text.cmp(&other.text).then(one.from.total_cmp(&other.from)));
    kept.dedup_by(|(next_at, next), (at, last)| {
        let is_overprint = next.text == last.text && next.from - last.from < OVERPRINT * last.size;
        if is_overprint {
            *at = (*at).min(*next_at);
        }
        is_overprint
    });
    kept.sort_by_key(|(at, _)| *at);
    glyphs.extend(kept.into_iter().map(|(_, glyph)| glyph));
}

/// Writes digits that are raised or lowered after a number as `²` or `₂`, so that they don't read as part of it.
fn mark_scripts(glyphs: &mut [Placed]) {
    // The rise and size of the number that the last glyph belongs to.
    let (mut number, mut end) = (None::<(f64, f64)>, 0.0);
    for glyph in glyphs {
        let gap = (glyph.from - std::mem::replace(&mut end, glyph.to)) / glyph.size;
        number = number.filter(|_| (-CELL_GAP..=WORD_GAP).contains(&gap));
        if let Some((rise, size)) = number
            && (glyph.rise - rise).abs()
                > size * if glyph.size < 0.9 * size { SMALL_SCRIPT_SHIFT } else { SCRIPT_SHIFT }
        {
            let scripts = if glyph.rise > rise {
                "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻"
            } else {
                "₀₁₂₃₄₅₆₇₈₉₊₋₋"
            };
            let script = |letter: char| scripts.chars().nth("0123456789+-−".find(letter)?);
            if glyph.size > 1.1 * size {
                // The number was itself a mark, as at the start of a footnote.
                glyph.text.insert(0, ' ');
            } else if let Some(text) = glyph.text.chars().map(script).collect() {
                glyph.text = text;
                continue;
            }
        }
        if !matches!(&*glyph.text, "." | ",") {
            number = glyph.text.ends_with(char::is_numeric).then_some((glyph.rise, glyph.size));
        }
    }
}

fn is_right_to_left(text: &str) -> bool {
    !text.is_ascii() && text.chars().any(|letter| matches!(bidi_class(letter), BidiClass::R | BidiClass::AL))
}

/// Turns Hebrew and Arabic from the order in which they are seen into that in which they are read, or back.
fn in_other_order(text: String) -> String {
    if !is_right_to_left(&text) {
        return text;
    }
    ParagraphBidiInfo::new(&text, None).reorder_line(0..text.len()).into_owned()
}
