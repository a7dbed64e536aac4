//! Every code block of the manual is run, or is counted here.

use std::collections::BTreeMap;

use super::{
    page::{Page, pages},
    reader::Reader,
};

/// How many blocks of each page are marked `not run`. Each mark gives its reason.
const NOT_RUN: &[(&str, usize)] = &[
    ("README.md", 1),
    ("docs/contributing/testing.md", 3),
    ("docs/guide/half-price.md", 2),
    ("docs/guide/python.md", 1),
    ("docs/guide/serving.md", 1),
    ("docs/guide/sharing-a-service.md", 1),
    ("docs/performance.md", 5),
    ("docs/recipes/review.md", 1),
    ("docs/reference/cluster.md", 1),
    ("docs/reference/code-medium.md", 1),
    ("docs/reference/docker.md", 3),
    ("docs/reference/install.md", 2),
    ("docs/reference/monitoring.md", 1),
    ("docs/reference/openai-api.md", 1),
    ("docs/reference/postgres.md", 1),
    ("examples/README.md", 1),
];

#[test]
fn every_page_can_be_followed() {
    let follows = |page: &Page| std::panic::catch_unwind(|| drop(Reader::follow(page))).is_ok();
    let failed: Vec<_> = pages().into_iter().filter(|page| !follows(page)).map(|page| page.name).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

#[test]
fn no_block_is_left_out_unnoticed() {
    let pages = pages();
    let counts =
        pages.iter().map(|page| (&*page.name, page.blocks.iter().filter(|block| !block.is_run).count()));
    let counts: BTreeMap<_, _> = counts.filter(|(_, count)| *count > 0).collect();
    assert_eq!(counts, NOT_RUN.iter().copied().collect());
}

#[test]
fn every_page_with_rust_is_a_doctest() {
    for page in pages() {
        let has_rust = page.blocks.iter().any(|block| block.is_run && block.language == "rust");
        let is_doctest =
            include_str!("../../../src/lib.rs").contains(&format!("include_str!(\"../{}\")", page.name));
        assert!(is_doctest || !has_rust, "add {} to the doctests in src/lib.rs", page.name);
    }
}
