//! Service tiers: how long a model call may take, and so what it costs.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// How a model call is bought. It changes the price and the wait, and never the answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tier {
    /// At once, at the list price.
    #[default]
    Standard,
    /// The provider's slow service tier: a call may take minutes, at about half the price.
    Flex,
    /// The provider's batch API: a call may take hours, at about half the price.
    Batch,
}

impl Tier {
    /// Every tier, dearest first.
    pub const ALL: [Self; 3] = [Self::Standard, Self::Flex, Self::Batch];

    /// Its name, as a config spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Flex => "flex",
            Self::Batch => "batch",
        }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Text that names no [`Tier`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a tier; the tiers are `standard`, `flex` and `batch`")]
pub struct InvalidTier(String);

impl FromStr for Tier {
    type Err = InvalidTier;

    fn from_str(name: &str) -> Result<Self, InvalidTier> {
        Self::ALL.into_iter().find(|tier| tier.as_str() == name).ok_or_else(|| InvalidTier(name.to_owned()))
    }
}
