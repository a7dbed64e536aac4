//! The process of a server that is spoken to on stdio.

use std::{io, process::Stdio, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex},
    process::{ChildStderr, ChildStdin, ChildStdout, Command},
    sync::watch,
    time::timeout,
};

use crate::Launcher;

/// How long it has to end by itself once its input is closed.
const GRACE: Duration = Duration::from_secs(1);
const KEPT_STDERR_BYTES: usize = 1024;
const PIPE_BYTES: usize = 64 * 1024;
const MAX_SIFTED_BYTES: u64 = 16 << 20;

/// When this is dropped the process gets a moment to end, and is then killed with all that it started.
pub(super) struct Program {
    stop: watch::Sender<()>,
    /// How it ended, and the last that it wrote on stderr.
    ending: watch::Receiver<Option<String>>,
}

impl Program {
    pub async fn start(
        launcher: &Launcher,
        mut command: Command,
    ) -> io::Result<(Self, (DuplexStream, ChildStdin))> {
        command.stdin(Stdio::piped());
        let mut process = launcher.spawn(command).await?;
        let pipes = process.stdout.take().zip(process.stdin.take());
        let (stdout, stdin) = pipes.ok_or_else(|| io::Error::other("it has no pipes"))?;
        let (filtered, messages) = duplex(PIPE_BYTES);
        tokio::spawn(filter_json_rpc(stdout, filtered));
        let stderr = tokio::spawn(read_tail(process.stderr.take()));
        let (stop, mut stopped) = watch::channel(());
        let (ended, ending) = watch::channel(None);
        tokio::spawn(async move {
            let status = tokio::select! {
                status = process.wait() => status.ok(),
                _ = stopped.changed() => timeout(GRACE, process.wait()).await.ok().and_then(Result::ok),
            };
            drop(process);
            let mut words = status.map(|status| format!("; it ended with {status}")).unwrap_or_default();
            if let Ok(Ok(said)) = timeout(GRACE, stderr).await
                && !said.trim().is_empty()
            {
                words += &format!("; its stderr ends: {said}");
            }
            ended.send_replace(Some(words));
        });
        Ok((Self { stop, ending }, (messages, stdin)))
    }

    /// Ends the process, and describes its exit as the end of a sentence.
    pub async fn end(&self) -> String {
        self.stop.send_replace(());
        let mut ending = self.ending.clone();
        ending.wait_for(Option::is_some).await.ok().and_then(|words| words.clone()).unwrap_or_default()
    }
}

/// Passes on only the lines that are JSON-RPC. rmcp would answer a line of JSON log with an error, which
/// the server may log in turn, without end.
async fn filter_json_rpc(stdout: ChildStdout, mut filtered: DuplexStream) -> io::Result<()> {
    const MARK: &[u8] = br#""jsonrpc""#;
    let (mut stdout, mut piece, mut is_long) = (BufReader::new(stdout), Vec::new(), false);
    while (&mut stdout).take(MAX_SIFTED_BYTES).read_until(b'\n', &mut piece).await? > 0 {
        // The `jsonrpc` field may come last, so a line that is too long to buffer is passed on unchecked.
        let is_cut = !piece.ends_with(b"\n");
        if is_long || is_cut {
            filtered.write_all(&piece).await?;
        } else if piece.windows(MARK.len()).any(|window| window == MARK) {
            // A server that cuts text to a length may cut a character in two.
            let line = String::from_utf8_lossy(&piece);
            filtered.write_all(convoke_domain::json::without_lone_surrogates(&line).as_bytes()).await?;
        }
        is_long = is_cut;
        piece.clear();
    }
    Ok(())
}

/// Reads all of `pipe`, since a server blocks once it is full, and keeps only its end.
async fn read_tail(pipe: Option<ChildStderr>) -> String {
    let Some(mut pipe) = pipe else { return String::new() };
    let (mut kept, mut is_cut) = (Vec::with_capacity(16 * KEPT_STDERR_BYTES), false);
    while let Ok(1..) = pipe.read_buf(&mut kept).await {
        is_cut |= kept.drain(..kept.len().saturating_sub(KEPT_STDERR_BYTES)).len() > 0;
    }
    let text = String::from_utf8_lossy(&kept);
    // Half of a secret would not be recognised and masked.
    text.trim_start_matches(|c: char| is_cut && !c.is_whitespace()).to_owned()
}
