//! The rows that calibrate a cascade, and the order among rows that the cheap model is equally sure of.

use std::{collections::HashMap, io};

use convoke_rows::{Input, lot};

pub(super) struct Draw {
    /// `None` for a row with nothing to ask.
    lots: Vec<Option<u64>>,
    /// The highest lot in the sample.
    cutoff: Option<u64>,
}

impl Draw {
    /// A row's lot goes by its intent, so that adding or moving rows leaves most of the sample as it was. Blocks.
    pub(super) fn new(input: &Input, seed: u64, size: u64) -> io::Result<Self> {
        let mut repeats = HashMap::<u64, u32>::new();
        let mut lot_of = |intent: String| {
            let first = lot(seed, intent.as_bytes());
            let repeat = repeats.entry(first).or_default();
            *repeat += 1;
            lot(first, &repeat.to_le_bytes())
        };
        let lots =
            input.intents().map(|intent| Ok(intent?.map(&mut lot_of))).collect::<io::Result<Vec<_>>>()?;
        drop(repeats);
        let mut order = Vec::from_iter(lots.iter().flatten().copied());
        order.sort_unstable();
        Ok(Self { lots, cutoff: order.into_iter().take(size as usize).next_back() })
    }

    pub(super) fn len(&self) -> usize {
        self.lots.len()
    }

    /// How many rows have something to ask.
    pub(super) fn asked(&self) -> u64 {
        self.lots.iter().flatten().count() as u64
    }

    pub(super) fn is_asked(&self, row: usize) -> bool {
        self.lots[row].is_some()
    }

    pub(super) fn is_sampled(&self, row: usize) -> bool {
        self.is_asked(row) && self.lots[row] <= self.cutoff
    }

    /// A second lot. The guarantee needs an order that says nothing about which rows are sampled.
    pub(super) fn tie(&self, row: usize) -> u64 {
        lot(self.lots[row].unwrap_or_default(), b"tie")
    }
}
