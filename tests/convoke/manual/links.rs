//! The manual's links, and what it must not leave out.

use super::page::{Page, pages, root};

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages = pages();
    let canonical = |page: &Page| root().join(&page.name).canonicalize().ok();
    let mut broken = Vec::new();
    for page in &pages {
        for link in page.links().into_iter().filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let here = root().join(&page.name);
            let target = if file.is_empty() { here } else { here.with_file_name(file) }.canonicalize().ok();
            let has_anchor =
                |other: &Page| canonical(other) == target && other.anchors().contains(&anchor.into());
            if target.is_none() || !(anchor.is_empty() || pages.iter().any(has_anchor)) {
                broken.push(format!("{}: {link}", page.name));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let readme = Page::read("README.md");
    let links = readme.links();
    for page in pages().iter().filter(|page| page.name != readme.name) {
        assert!(links.contains(&page.name.as_str()), "the README does not link to {}", page.name);
    }
}

#[test]
fn the_architecture_names_every_crate_and_only_paths_that_exist() {
    let prose = Page::read("docs/contributing/architecture.md").prose;
    let quoted: Vec<&str> = prose.split('`').skip(1).step_by(2).collect();
    let manifest: toml::Table = include_str!("../../../Cargo.toml").parse().unwrap();
    for member in manifest["workspace"]["members"].as_array().unwrap() {
        assert!(quoted.contains(&format!("{}/", member.as_str().unwrap()).as_str()), "{member} is missing");
    }
    for path in quoted.iter().filter(|word| word.ends_with('/') || word.ends_with(".rs")) {
        assert!(root().join(path).exists(), "there is no {path}");
    }
}
