//! Rows that an earlier start of a batch left with workers.

use std::time::Duration;

use convoke_domain::BatchId;
use convoke_loom::{Loom, LoomError};

use super::POLL;

const STRAY_GRACE: Duration = Duration::from_secs(30);

/// Stops any rows that workers still have from an earlier start, so that no row is worked on twice.
pub(crate) async fn recall_strays(loom: &Loom, batch: &BatchId) -> Result<(), LoomError> {
    while let Some(at_work) = loom.recall_rows(batch.clone(), STRAY_GRACE).await? {
        match at_work {
            0 => return loom.dismiss(batch.clone()).await,
            _ => tokio::time::sleep(POLL).await,
        }
    }
    Ok(())
}
