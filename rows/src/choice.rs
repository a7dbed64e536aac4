//! Which of a file's rows make the batch: those that a condition holds for, and a sample of those.

use std::{collections::BinaryHeap, env, io, sync::Arc};

use crate::{
    Expression, ReadOptions,
    error::Problem,
    row::Row,
    spool::{Spool, SpoolWriter},
};

pub(crate) struct Choice<'a> {
    condition: Option<Expression<'a>>,
    sample: Option<usize>,
    seed: u64,
    /// The rows seen so far, chosen or not.
    seen: u64,
    /// The lowest lots so far, each with its row's place among those that were kept.
    drawn: BinaryHeap<(u64, usize)>,
}

impl<'a> Choice<'a> {
    pub(crate) fn new(options: &'a ReadOptions) -> Result<Self, Problem> {
        let condition =
            options.condition.as_deref().map(Expression::new).transpose().map_err(Problem::Condition)?;
        Ok(Self { condition, sample: options.sample, seed: options.seed, seen: 0, drawn: BinaryHeap::new() })
    }

    pub(crate) fn seen(&self) -> u64 {
        self.seen
    }

    pub(crate) fn is_sample(&self) -> bool {
        self.sample.is_some()
    }

    /// Call it for each row, in order.
    pub(crate) fn admits(&mut self, row: &Arc<Row>) -> Result<bool, Problem> {
        self.seen += 1;
        self.condition.as_mut().map_or(Ok(true), |condition| condition.holds(row).map_err(Problem::Condition))
    }

    /// Enters the latest row, which is kept at `place`, for the sample.
    ///
    /// Its lot depends only on the seed and on where it is in the file. So a larger sample includes a smaller one,
    /// and neither a new template nor a corrected cell changes which rows are drawn.
    pub(crate) fn enter(&mut self, place: usize) {
        let Some(size) = self.sample else { return };
        self.drawn.push((lot(self.seed, &self.seen.to_le_bytes()), place));
        if self.drawn.len() > size {
            self.drawn.pop();
        }
    }

    /// The sampled ones of `rows`, in order; or all, if there is to be no sample. The others are added to `left_out`.
    pub(crate) fn drawn_from(
        &self,
        rows: Spool,
        mut left_out: Option<&mut SpoolWriter>,
    ) -> io::Result<Spool> {
        if !self.is_sample() {
            return Ok(rows);
        }
        let mut places: Vec<usize> = self.drawn.iter().map(|&(_, place)| place).collect();
        places.sort_unstable();
        let mut sample = SpoolWriter::new_in(&env::temp_dir())?;
        for (place, row) in rows.iter().enumerate() {
            let row = row?;
            if places.get(sample.len()) == Some(&place) {
                sample.push(row.as_bytes())?;
            } else if let Some(left_out) = &mut left_out {
                left_out.push(row.as_bytes())?;
            }
        }
        sample.finish()
    }
}

/// A number that is as good as random, and the same for the same `seed` and `key` in every version.
pub fn lot(seed: u64, key: &[u8]) -> u64 {
    let mut bytes = [0; 8];
    blake3::Hasher::new().update(&seed.to_le_bytes()).update(key).finalize_xof().fill(&mut bytes);
    u64::from_le_bytes(bytes)
}
