//! The files that go with a row. Here they are only named, and whoever runs the rows reads them.

use convoke_domain::Attachment;
use serde_json::Value;

use crate::{
    error::{Place, Problem, listed, shown},
    row::{Cell, Row, is_empty_cell, is_padding},
};

const UNREAD: &str = "its file has not been read";

/// The path that a row gave for `file`, if that has yet to be read.
pub fn unread_path(file: &Attachment) -> Option<&str> {
    (file.error.as_deref() == Some(UNREAD)).then_some(&file.name)
}

/// The columns that hold paths.
#[derive(Default)]
pub(crate) struct FileColumns {
    pub(crate) names: Vec<String>,
    /// Those that no row has had so far, and the columns of the first row.
    unseen: Option<(Vec<String>, String)>,
    /// The first row that is asked without a file, and how many there are.
    without_file: Option<(Place, usize)>,
}

impl FileColumns {
    pub(crate) fn new(names: &[String]) -> Self {
        Self { names: names.to_vec(), ..Self::default() }
    }

    /// The files of `row`, each labelled with its column.
    pub(crate) fn files(&mut self, row: &Row) -> Vec<Attachment> {
        if self.names.is_empty() {
            return Vec::new();
        }
        let (unseen, _) = self.unseen.get_or_insert_with(|| (self.names.clone(), listed(row.names())));
        unseen.retain(|name| row.get(name).is_none());
        let mut files = Vec::new();
        for column in &self.names {
            let paths = row.get(column).map(paths).unwrap_or_default();
            for (path, number) in paths.iter().zip(1..) {
                let mut file = Attachment::unreadable(path.trim_matches(is_padding), UNREAD);
                file.label =
                    Some(if paths.len() == 1 { column.clone() } else { format!("{column} {number}") });
                files.push(file);
            }
        }
        files
    }

    pub(crate) fn count_row_without_file(&mut self, place: Place) {
        if !self.names.is_empty() {
            self.without_file.get_or_insert((place, 0)).1 += 1;
        }
    }

    /// Fails if a column was in no row.
    pub(crate) fn check(&self) -> Result<(), Problem> {
        match &self.unseen {
            Some((unseen, columns)) if let Some(name) = unseen.first() => {
                Err(Problem::NoFileColumn { name: shown(name), columns: columns.clone() })
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn note(&self) -> Option<String> {
        self.without_file.map(|(place, rows)| match rows {
            1 => format!("the row on {place} names no file, and is asked without one"),
            _ => format!("{rows} rows, the first on {place}, name no file, and are asked without one"),
        })
    }
}

fn paths(cell: &Cell) -> Vec<String> {
    let mut paths = match cell.is_nested().then(|| serde_json::from_str::<Vec<Value>>(cell.text())) {
        Some(Ok(items)) => {
            items.iter().map(|item| convoke_domain::text::of_value(item).into_owned()).collect()
        }
        _ => vec![cell.text().to_owned()],
    };
    paths.retain(|path| !is_empty_cell(path));
    paths
}
