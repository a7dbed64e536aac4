//! Lines of JSON over byte streams, with a bound in each direction.

use std::io;

use agent_client_protocol::Lines;
use futures::{Sink, Stream, sink, stream};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    sync::watch,
};

const MAX_LINE_BYTES: u64 = 32 << 20;
const MAX_BACKLOG: usize = 256;

/// Counts the updates that wait to be written, since the connection's own queue has no bound.
#[derive(Clone, Debug, Default)]
pub(super) struct Backlog(watch::Sender<usize>);

impl Backlog {
    /// Waits until there is room for one more.
    pub(super) async fn admit(&self) {
        let _ = self.0.subscribe().wait_for(|waiting| *waiting < MAX_BACKLOG).await;
        self.0.send_modify(|waiting| *waiting += 1);
    }
}

pub(super) fn lines(
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> (
    Lines<impl Sink<String, Error = io::Error> + Send, impl Stream<Item = io::Result<String>> + Send>,
    Backlog,
) {
    let backlog = Backlog::default();
    let outgoing =
        sink::unfold((output, backlog.clone()), |(mut output, backlog), line: String| async move {
            output.write_all((line + "\n").as_bytes()).await?;
            output.flush().await?;
            backlog.0.send_modify(|waiting| *waiting = waiting.saturating_sub(1));
            Ok((output, backlog))
        });
    let incoming = stream::try_unfold(BufReader::new(input), |mut input| async move {
        Ok(read_line(&mut input).await?.map(|line| (line, input)))
    });
    (Lines::new(Box::pin(outgoing), Box::pin(incoming)), backlog)
}

/// The next line that is not blank. In place of one that can't be read come words that are not JSON, so
/// that the client gets a parse error and the connection goes on.
async fn read_line(input: &mut BufReader<impl AsyncRead + Unpin>) -> io::Result<Option<String>> {
    let (mut line, mut is_too_long) = (Vec::new(), false);
    loop {
        line.clear();
        let read = (&mut *input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await?;
        if read as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            is_too_long = true;
        } else if is_too_long {
            return Ok(Some(format!("a line of more than {} MiB", MAX_LINE_BYTES >> 20)));
        } else if read == 0 {
            return Ok(None);
        } else if !line.trim_ascii().is_empty() {
            let text = convoke_domain::saved::decoded(line.trim_ascii()).unwrap_or_default();
            // A parse error quotes its line, which may hold a secret.
            let is_json = serde_json::from_str::<serde_json::Value>(&text).is_ok();
            return Ok(Some(if is_json { text } else { "a line that is not JSON".to_owned() }));
        }
    }
}
