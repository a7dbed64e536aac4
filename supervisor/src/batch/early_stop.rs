//! Noticing that a batch's first rows all lack an answer for one cause, before the rest are paid for.

const ROWS: u32 = 20;

/// Why a row has no answer.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct Cause {
    /// The same for rows that differ only in a number or an id.
    pub(super) key: String,
    pub(super) text: String,
}

#[derive(Debug, Default)]
pub(super) enum EarlyStop {
    #[default]
    NoRowYet,
    /// So many rows have ended, all for this cause.
    Counting(u32, Cause),
    RuledOut,
}

impl EarlyStop {
    pub(super) fn answered(&mut self) {
        *self = Self::RuledOut;
    }

    pub(super) fn unanswered(&mut self, cause: Cause) {
        match self {
            Self::NoRowYet => *self = Self::Counting(1, cause),
            Self::Counting(ROWS.., _) | Self::RuledOut => {}
            Self::Counting(rows, first) if first.key == cause.key => *rows += 1,
            Self::Counting(..) => *self = Self::RuledOut,
        }
    }

    /// The cause, once enough rows have shown it. Failures come back sooner than answers, so a row that is still
    /// at work can yet rule it out.
    pub(super) fn cause(&self) -> Option<&str> {
        match self {
            Self::Counting(ROWS.., cause) => Some(&cause.text),
            _ => None,
        }
    }

    pub(super) fn explanation(&self) -> Option<String> {
        self.cause().map(|cause| format!("its first {ROWS} rows all ended with no answer: {cause}"))
    }
}
