//! A drawing device that keeps only a page's text.

use std::{mem, panic};

use hayro_interpret::{
    BlendMode, ClipPath, Device, DrawMode, DrawProps, Image, ImageDrawProps, SoftMask,
    font::{Glyph, GlyphRun},
    hayro_cmap::{BfString, WritingMode},
    hayro_syntax::object::{self, Dict},
    kurbo::{BezPath, Point, Rect},
};

use super::{annotations::decoded, lines::Lines};
use crate::Problem;

/// The size of a glyph's square, in its own coordinates.
const EM: f64 = 1_000.0;
/// A page with more shapes than this and no text may have its letters drawn as outlines.
const FEW_SHAPES: usize = 50;
/// Each form begins with a clip, and takes far longer than a glyph.
const FORM_STEPS: usize = 40;
/// The share of a page, at each edge, where scanners and filing systems put their stamps.
const MARGIN: f64 = 0.08;
/// The most glyphs that stamps add to a scan, in all and between the margins.
const STAMP_GLYPHS: usize = 200;
const BODY_STAMP_GLYPHS: usize = 30;

pub(super) struct PageReader {
    /// How much more the whole file may draw.
    steps_left: usize,
    page: Page,
}

#[derive(Default)]
struct Page {
    lines: Lines,
    glyphs: usize,
    /// Those whose font does not say what they stand for.
    unknown_glyphs: usize,
    shapes: usize,
    bounds: Rect,
    /// The glyphs between the margins.
    body_glyphs: usize,
    /// OCR draws its text this way.
    has_invisible_text: bool,
    image_area: f64,
    /// How many marked spans are open.
    depth: usize,
    /// The depth of a span that says what its glyphs stand for, and that text until the first of them takes it.
    actual_text: Option<(usize, String)>,
}

impl PageReader {
    pub(super) fn new(steps: usize) -> Self {
        Self { steps_left: steps, page: Page::default() }
    }

    pub(super) fn begin_page(&mut self, (width, height): (f32, f32)) {
        self.page.bounds = Rect::new(0.0, 0.0, width.into(), height.into());
    }

    /// The text of the page that was just drawn, and whether the page mainly shows something that can't be read.
    pub(super) fn finish_page(&mut self) -> (String, bool) {
        let is_scan = self.page.is_scan();
        let Page { lines, glyphs, unknown_glyphs, shapes, image_area, .. } = mem::take(&mut self.page);
        if unknown_glyphs * 2 > glyphs {
            return (String::new(), true);
        }
        let text = lines.finish();
        let is_picture = text.is_empty() && (image_area > 0.0 || shapes > FEW_SHAPES);
        (text, is_scan || is_picture)
    }

    /// Keeps an annotation's text off the line that was drawn before it.
    pub(super) fn begin_annotation(&mut self) {
        self.spend(FORM_STEPS);
        self.page.lines.end_line();
    }

    fn spend(&mut self, steps: usize) {
        // A device has no other way to stop the interpreter. This runs no panic hook.
        let stop = || panic::resume_unwind(Box::new(Problem::TooMuchText));
        self.steps_left = self.steps_left.checked_sub(steps).unwrap_or_else(stop);
    }
}

impl Page {
    /// Whether images cover most of it, and its text is no more than stamps.
    fn is_scan(&self) -> bool {
        // A wide page may be a slide, whose title is as short as a stamp.
        let body_stamp = if self.bounds.width() > self.bounds.height() { 0 } else { BODY_STAMP_GLYPHS };
        self.image_area > self.bounds.area() / 2.0
            && !self.has_invisible_text
            && self.glyphs <= STAMP_GLYPHS
            && self.body_glyphs <= body_stamp
    }

    fn text_of(&mut self, glyph: &Glyph<'_>) -> String {
        self.glyphs += 1;
        match (&mut self.actual_text, glyph.as_unicode()) {
            (Some((_, text)), _) => mem::take(text),
            (None, Some(BfString::Char(letter))) => letter.into(),
            (None, Some(BfString::String(letters))) => letters,
            (None, None) => {
                self.unknown_glyphs += 1;
                char::REPLACEMENT_CHARACTER.into()
            }
        }
    }
}

impl<'a> Device<'a> for PageReader {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, mode: &DrawMode) {
        self.page.has_invisible_text |= matches!(mode, DrawMode::Invisible);
        let bounds = self.page.bounds;
        let body = bounds.inflate(-MARGIN * bounds.width(), -MARGIN * bounds.height());
        for glyph in run.glyphs() {
            self.spend(1);
            let width = match &**glyph {
                Glyph::Outline(glyph) => glyph.advance_width(),
                Glyph::Type3(glyph) => glyph.advance_width(),
            };
            let (ahead, advance) = match run.writing_mode() {
                WritingMode::Vertical => (Point::new(0.0, -EM), 1.0),
                _ => (Point::new(EM, 0.0), width.map_or(0.5, |width| f64::from(width) / EM)),
            };
            let place = props.transform * glyph.transform();
            let (origin, text) = (place * Point::ZERO, self.page.text_of(glyph));
            self.page.body_glyphs += usize::from(body.contains(origin));
            self.page.lines.add(&text, origin, place * ahead - origin, advance);
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let Page { depth, actual_text, .. } = &mut self.page;
        *depth += 1;
        if actual_text.is_none()
            && let Some(text) =
                properties.and_then(|properties| properties.get::<object::String<'_>>(b"ActualText"))
        {
            *actual_text = Some((*depth, decoded(text.as_bytes())));
        }
    }

    fn end_marked_content(&mut self) {
        let Page { depth, actual_text, .. } = &mut self.page;
        actual_text.take_if(|(began_at, _)| began_at == depth);
        *depth = depth.saturating_sub(1);
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        self.spend(1);
        let pixels = f64::from(image.width()) * f64::from(image.height());
        self.page.image_area += pixels * props.transform.determinant().abs();
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {
        self.spend(1);
        self.page.shapes += 1;
    }

    fn push_clip_path(&mut self, _: &ClipPath) {
        self.spend(FORM_STEPS);
    }

    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode, _: bool, _: bool) {
        self.spend(1);
    }

    fn pop_clip(&mut self) {}

    fn pop_transparency_group(&mut self) {}
}
