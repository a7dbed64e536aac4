//! A job's results, read a line at a time as they download.

use bytes::BytesMut;
use convoke_domain::json;
use reqwest::Response;

use super::{BatchQueue, LineOutcome, file};
use crate::{ErrorKind, ModelError, leak};

/// As for a direct reply.
const LONGEST_LINE: usize = 16 << 20;

/// The results in one source of a job.
#[derive(Debug)]
pub struct ResultLines<'a> {
    queue: &'a BatchQueue,
    response: Response,
    pending: BytesMut,
    has_ended: bool,
}

impl<'a> ResultLines<'a> {
    pub(super) fn new(queue: &'a BatchQueue, response: Response) -> Self {
        Self { queue, response, pending: BytesMut::new(), has_ended: false }
    }

    /// The next result of the job with this label, and the number of its request. A line that is too long or can't
    /// be read is passed over, so that only its own request is left without a result.
    pub async fn next(&mut self, label: &str) -> Result<Option<(u32, LineOutcome)>, ModelError> {
        while let Some((id, outcome)) = self.next_of_any_job().await? {
            if let Some(number) = file::number_of(&id, label) {
                return Ok(Some((number, outcome)));
            }
        }
        Ok(None)
    }

    /// Whether these are the results of the job with this label.
    pub(super) async fn are_of(mut self, label: &str) -> Result<bool, ModelError> {
        Ok(self.next_of_any_job().await?.is_some_and(|(id, _)| file::number_of(&id, label).is_some()))
    }

    async fn next_of_any_job(&mut self) -> Result<Option<(String, LineOutcome)>, ModelError> {
        let BatchQueue { api, provider, .. } = self.queue;
        while let Some(line) = self.line().await? {
            let line = String::from_utf8_lossy(&line);
            let line = json::without_lone_surrogates(line.trim());
            match api.read_line(&leak::without_key(&line, provider)) {
                Some(result) => return Ok(Some(result)),
                None if self.has_ended && !line.is_empty() => {
                    return Err(api
                        .endpoint()
                        .error(ErrorKind::Interrupted, "sent only part of a job's results"));
                }
                None => {}
            }
        }
        Ok(None)
    }

    async fn line(&mut self) -> Result<Option<BytesMut>, ModelError> {
        let mut seen = 0;
        while !self.has_ended {
            if let Some(end) = self.pending[seen..].iter().position(|byte| *byte == b'\n') {
                return Ok(Some(self.pending.split_to(seen + end + 1)));
            }
            // The rest of a line that is too long is then no JSON.
            if self.pending.len() > LONGEST_LINE {
                self.pending.clear();
            }
            seen = self.pending.len();
            match self.queue.api.endpoint().chunk(&mut self.response).await? {
                Some(chunk) => self.pending.extend_from_slice(&chunk),
                None => self.has_ended = true,
            }
        }
        Ok(Some(self.pending.split()).filter(|rest| !rest.is_empty()))
    }
}
