//! The statistics of scoring, comparing and cascades. Pure.

use statrs::distribution::{Binomial, DiscreteCDF, Hypergeometric};

/// How often a cascade's promise may fail.
pub(crate) const RISK: f64 = 0.1;
/// The normal distribution's quantile for a two-sided interval of 95%.
const Z: f64 = 1.959_963_984_540_054;
/// A sample is large enough to hold this many disagreements when the cheap model is just too poor.
const EXPECTED_DISAGREEMENTS: f64 = 15.0;

/// Wilson's 95% interval for a share of `right` in `all`.
pub(crate) fn interval(right: u64, all: u64) -> (f64, f64) {
    let (right, all) = (right as f64, all.max(1) as f64);
    let middle = right + Z * Z / 2.0;
    let spread = Z * (right * (all - right) / all + Z * Z / 4.0).sqrt();
    let bound = |count: f64| (count / (all + Z * Z)).clamp(0.0, 1.0);
    (bound(middle - spread), bound(middle + spread))
}

/// McNemar's exact test: how likely two equally good sides are to split the rows that only one of them gets
/// right at least this unevenly.
pub(crate) fn paired_p_value(only_a: u64, only_b: u64) -> f64 {
    Binomial::new(0.5, only_a + only_b).map_or(1.0, |split| (2.0 * split.cdf(only_a.min(only_b))).min(1.0))
}

/// How many of `rows` both models are asked about. A sample costs in proportion to its size, and the margin
/// that it leaves shrinks with the square root of that, so the best size grows as `rows` to the power 2/3.
pub(crate) fn sample_size(rows: u64, agreement: f64) -> u64 {
    (EXPECTED_DISAGREEMENTS / (1.0 - agreement)).max((rows as f64).powf(2.0 / 3.0)).round() as u64
}

/// Which of the cheap model's answers are kept. `R` orders rows by confidence, with no ties.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Threshold<R> {
    None,
    Above(R),
    All,
}

impl<R: Ord + Copy> Threshold<R> {
    /// From a uniform sample of `rows`: each sampled row's rank, and whether the two models agreed on it.
    ///
    /// If the dear model answers the sample and every row that is not kept, then at least `agreement` of all
    /// answers are its own, except with probability [`RISK`]. Nothing is assumed of the cheap model.
    pub(crate) fn calibrate(sample: &[(R, bool)], rows: u64, agreement: f64) -> Self {
        let mut disagreements: Vec<R> =
            sample.iter().filter(|(_, agrees)| !agrees).map(|(rank, _)| *rank).collect();
        disagreements.sort_unstable_by(|a, b| b.cmp(a));
        match tolerated_disagreements(sample.len() as u64, rows, agreement) {
            Some(count) => disagreements.get(count).map_or(Self::All, |&rank| Self::Above(rank)),
            None => Self::None,
        }
    }

    pub(crate) fn keeps(&self, rank: R) -> bool {
        match self {
            Self::None => false,
            Self::Above(least) => rank > *least,
            Self::All => true,
        }
    }
}

/// The most sampled disagreements that may rank above the threshold. `None` if the sample is too small for any.
///
/// Say that `allowed` wrong answers may be kept, and `seen` are tolerated. Go down the cheap model's wrong answers
/// by rank. Too many are kept only if at most `seen` of the first `allowed + 1 + seen` fell in the sample, and that
/// count is hypergeometric.
fn tolerated_disagreements(sample: u64, rows: u64, agreement: f64) -> Option<usize> {
    // The epsilon keeps 10% of 1,000 from being 99.99….
    let allowed = ((1.0 - agreement) * rows as f64 + 1e-9) as u64;
    let is_safe = |&seen: &u64| {
        Hypergeometric::new(rows, allowed + 1 + seen, sample).is_ok_and(|sampled| sampled.cdf(seen) <= RISK)
    };
    Vec::from_iter(0..sample).partition_point(is_safe).checked_sub(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROWS: usize = 2000;
    const TRIALS: u64 = 1000;

    #[test]
    fn the_interval_is_wilsons() {
        let rounded = |(low, high): (f64, f64)| ((low * 1e4).round(), (high * 1e4).round());
        assert_eq!(rounded(interval(81, 263)), (2553.0, 3662.0));
        assert_eq!(rounded(interval(0, 20)), (0.0, 1611.0));
        assert_eq!(rounded(interval(20, 20)), (8389.0, 1e4));
    }

    #[test]
    fn the_paired_test_is_exact() {
        // Two tails, each of C(10, 0) + C(10, 1) + C(10, 2) outcomes.
        assert!((paired_p_value(2, 8) - 112.0 / 1024.0).abs() < 1e-12);
        assert_eq!((paired_p_value(0, 0), paired_p_value(7, 7)), (1.0, 1.0));
    }

    #[test]
    fn a_sample_too_small_to_show_anything_keeps_nothing() {
        assert_eq!(Threshold::calibrate(&[(1, true); 40], 3000, 0.95), Threshold::None);
        assert_eq!(Threshold::calibrate(&[(1, true); 50], 3000, 0.95), Threshold::All);
    }

    /// The share of seeded samples that break the promise, and the mean share of rows that are kept cheap.
    /// `is_wrong` takes a row's place in the order of confidence, the surest first.
    fn simulate(agreement: f64, is_wrong: impl FnMut(usize) -> bool) -> (f64, f64) {
        let wrong: Vec<bool> = (0..ROWS).map(is_wrong).collect();
        let (mut dice, mut rows) = (fastrand::Rng::with_seed(7), Vec::from_iter(0..ROWS));
        let (mut broken, mut kept) = (0, 0);
        for _ in 0..TRIALS {
            let size = sample_size(ROWS as u64, agreement) as usize;
            (0..size).for_each(|at| rows.swap(at, dice.usize(at..ROWS)));
            let (sampled, rest) = rows.split_at(size);
            let sample: Vec<_> = sampled.iter().map(|&row| (ROWS - row, !wrong[row])).collect();
            let threshold = Threshold::calibrate(&sample, ROWS as u64, agreement);
            let cheap = || rest.iter().filter(|&&row| threshold.keeps(ROWS - row));
            let right = ROWS - cheap().filter(|&&row| wrong[row]).count();
            broken += u64::from((right as f64) < agreement * ROWS as f64);
            kept += cheap().count();
        }
        (broken as f64 / TRIALS as f64, kept as f64 / (TRIALS as f64 * ROWS as f64))
    }

    #[test]
    fn the_promise_fails_no_more_often_than_stated_whatever_the_cheap_model() {
        // Three standard errors of a share of 10% in this many trials.
        let most = RISK + 3.0 * (RISK * (1.0 - RISK) / TRIALS as f64).sqrt();
        for agreement in [0.9, 0.95, 0.98] {
            let (mut dice, allowed) = (fastrand::Rng::with_seed(1), (1.0 - agreement) * ROWS as f64);
            let models = [
                ("always wrong", simulate(agreement, |_| true)),
                ("wrong where it is surest", simulate(agreement, |row| row < ROWS / 4)),
                ("only just too poor", simulate(agreement, |row| row as f64 <= 1.2 * allowed)),
                ("confident at random", simulate(agreement, |_| dice.f64() < 0.3)),
                ("calibrated", simulate(agreement, |row| dice.f64() < (row as f64 / ROWS as f64).powi(4))),
            ];
            for (model, (broken, _)) in models {
                assert!(
                    broken <= most,
                    "at {agreement}, a model that is {model} broke it in {broken} of trials"
                );
            }
            // A rule that kept nothing would pass too.
            assert!(models[0].1.0 > RISK / 3.0 && models[4].1.1 > 0.3, "{models:?}");
        }
    }
}
