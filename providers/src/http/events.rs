//! The body of a reply, as events. Its first bytes say whether it is a stream, whatever was asked for and
//! whatever content type it claims.

use std::{borrow::Cow, pin::pin, sync::Arc};

use bytes::{Buf, BytesMut};
use convoke_domain::{json, text};
use encoding_rs::UTF_8;
use reqwest::Response;
use serde_json::value::RawValue;

use super::{
    Endpoint, Fault,
    endpoint::LARGEST_REPLY_MIB,
    headers,
    sse::{DONE, Parser, SseEvent},
};
use crate::{ErrorKind, ModelError, RateReport};

/// Every token comes wrapped in an event of its own, so a stream may be larger than a whole reply.
const LARGEST_STREAM_MIB: usize = 64;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// No server can give an event this name.
const WHOLE: &str = "\nwhole";
const QUOTED_BYTES: usize = 200;

impl SseEvent {
    pub(crate) fn whole(data: String) -> Self {
        Self { name: WHOLE.to_owned(), data }
    }

    /// Whether this is no event but the body of an unstreamed reply, which is JSON.
    pub(crate) fn is_whole(&self) -> bool {
        self.name == WHOLE
    }
}

pub(crate) struct Events {
    body: Body,
    state: State,
    rates: RateReport,
    surrogates: json::Surrogates,
}

enum State {
    Unread,
    /// `opening` is kept until an event comes, to show what a body that has none held.
    Streaming {
        parser: Parser,
        opening: Option<String>,
    },
    Listed(std::vec::IntoIter<Box<RawValue>>),
    Ended,
}

impl Endpoint {
    /// Sends `request`. If it asks for a stream, the stall timeout applies, also to the wait for its headers.
    ///
    /// Plain JSON gives one event, which [`is_whole`](SseEvent::is_whole). An HTML page is an error, as are a
    /// reply or a line of over 16 MiB and a stream of over 64 MiB. The adapter must check that a stream did not
    /// end early.
    pub(crate) async fn ask(
        self: &Arc<Self>,
        request: &mut reqwest::Request,
        is_streamed: bool,
    ) -> Result<Events, ModelError> {
        let response = self.unless_stalled(is_streamed, pin!(self.send(request))).await?;
        Ok(Events {
            rates: headers::rates(response.headers()),
            body: Body {
                endpoint: Arc::clone(self),
                response,
                is_streamed,
                pending: BytesMut::new(),
                total: 0,
                ended: false,
                follows_cr: false,
            },
            state: State::Unread,
            surrogates: json::Surrogates::default(),
        })
    }

    /// Whether `event` is part of a reply, and not just a sign of life. One named `error` is that error.
    pub(crate) fn is_content(&self, event: &SseEvent) -> Result<bool, ModelError> {
        let is_ping = |word: &str| matches!(word, "ping" | "keepalive" | "keep-alive" | "heartbeat");
        match event.name.as_str() {
            "error" => Err(self.refused(&Fault::of_body(200, event.data.as_bytes()))),
            name => Ok(!is_ping(name) && !is_ping(event.data.trim()) && event.data.trim() != "null"),
        }
    }

    /// The error for an event that can't be read. To skip it might leave a hole in the reply.
    pub(crate) fn garbled(&self, problem: &serde_json::Error) -> ModelError {
        self.error(ErrorKind::Interrupted, format_args!("sent an event that can't be read: {problem}"))
    }

    /// The error for a stream that ended without saying why the model stopped.
    pub(crate) fn stopped_short(&self) -> ModelError {
        self.error(ErrorKind::Interrupted, "ended its stream before the reply was finished")
    }
}

impl Events {
    /// What the headers said of the provider's limits.
    pub(crate) fn rates(&self) -> RateReport {
        self.rates
    }

    /// The next event that has data, up to `[DONE]`.
    pub(crate) async fn next(&mut self) -> Result<Option<SseEvent>, ModelError> {
        let Some(mut event) = self.advance().await?.filter(|event| event.data.trim() != DONE) else {
            return Ok(None);
        };
        let mended = match event.is_whole() {
            true => json::without_lone_surrogates(&event.data),
            false => self.surrogates.mend(&event.data),
        };
        if let Cow::Owned(data) = mended {
            event.data = data;
        }
        Ok(Some(event))
    }

    async fn advance(&mut self) -> Result<Option<SseEvent>, ModelError> {
        loop {
            match &mut self.state {
                State::Ended => return Ok(None),
                State::Listed(items) => {
                    let event =
                        |item: Box<RawValue>| SseEvent { data: item.get().into(), name: String::new() };
                    return Ok(items.next().map(event));
                }
                State::Unread => {
                    if let Some(whole) = self.begin().await? {
                        return Ok(Some(whole));
                    }
                }
                State::Streaming { parser, opening } => {
                    let Some(line) = self.body.line().await? else {
                        let (last, opening) = (parser.flush(), opening.take());
                        self.state = State::Ended;
                        return match (last, opening) {
                            (None, Some(opening)) => Err(self.body.endpoint.error(
                                ErrorKind::Interrupted,
                                format_args!("sent a reply that is not JSON, and has no events: {opening}"),
                            )),
                            (last, _) => Ok(last),
                        };
                    };
                    if let Some(event) = parser.line(&UTF_8.decode_without_bom_handling(&line).0) {
                        *opening = None;
                        return Ok(Some(event));
                    }
                }
            }
        }
    }

    /// Finds out what form the body has, and gives it if it is a whole reply.
    async fn begin(&mut self) -> Result<Option<SseEvent>, ModelError> {
        let is_whole = matches!(self.body.first_byte().await?, None | Some(b'{' | b'[' | b'<'));
        while is_whole && !self.body.ended {
            self.body.fill().await?;
        }
        let (body, _) = UTF_8.decode_without_bom_handling(&self.body.pending);
        // Some gateways end even a whole reply as they would a stream.
        let reply = body.trim_end().strip_suffix(DONE).and_then(|rest| rest.trim_end().strip_suffix("data:"));
        let reply = reply.unwrap_or(&body).trim_end();
        let is_json_lines = || reply.split_once('\n').is_some_and(|(first, _)| json::is_valid(first));
        if !is_whole || is_json_lines() {
            let opening = self.body.endpoint.redact(&body);
            let opening = Some(text::prefix(&opening, QUOTED_BYTES).to_owned());
            self.state = State::Streaming { parser: Parser::default(), opening };
            return Ok(None);
        }
        self.state = State::Ended;
        self.body.endpoint.expect_json(reply.as_bytes())?;
        // A stream's chunks come as one array when a gateway drops Gemini's `alt=sse`.
        if reply.starts_with('[') {
            self.state = State::Listed(serde_json::from_str::<Vec<_>>(reply).unwrap_or_default().into_iter());
            return Ok(None);
        }
        Ok(Some(SseEvent::whole(reply.to_owned())))
    }
}

struct Body {
    endpoint: Arc<Endpoint>,
    response: Response,
    is_streamed: bool,
    pending: BytesMut,
    total: usize,
    ended: bool,
    /// Whether the last line ended in a carriage return, which a line feed may still follow.
    follows_cr: bool,
}

impl Body {
    async fn fill(&mut self) -> Result<(), ModelError> {
        let Self { endpoint, response, is_streamed, .. } = self;
        let chunk = async { response.chunk().await.map_err(|error| endpoint.broken(error)) };
        let chunk = endpoint.unless_stalled(*is_streamed, pin!(chunk)).await?;
        self.ended = chunk.is_none();
        let chunk = chunk.unwrap_or_default();
        self.total += chunk.len();
        if self.pending.len() + chunk.len() > LARGEST_REPLY_MIB << 20 {
            return Err(self.endpoint.too_large(LARGEST_REPLY_MIB));
        }
        if self.total > LARGEST_STREAM_MIB << 20 {
            return Err(self.endpoint.too_large(LARGEST_STREAM_MIB));
        }
        self.pending.extend_from_slice(&chunk);
        Ok(())
    }

    /// Skips a byte-order mark, and the white space and comments that keep a connection open. Looks at what follows.
    async fn first_byte(&mut self) -> Result<Option<u8>, ModelError> {
        loop {
            let text = self.pending.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.pending).trim_ascii_start();
            self.pending.advance(self.pending.len() - text.len());
            if self.pending.starts_with(b":") {
                self.line().await?;
            } else if self.ended || !BYTE_ORDER_MARK.starts_with(&self.pending) {
                return Ok(self.pending.first().copied());
            } else if self.total > LARGEST_REPLY_MIB << 20 {
                return Err(self.endpoint.too_large(LARGEST_REPLY_MIB));
            } else {
                self.fill().await?;
            }
        }
    }

    /// The next line, without its ending.
    async fn line(&mut self) -> Result<Option<BytesMut>, ModelError> {
        let mut seen = 0;
        loop {
            if !self.pending.is_empty() && std::mem::take(&mut self.follows_cr) && self.pending[0] == b'\n' {
                self.pending.advance(1);
            }
            if let Some(end) = memchr::memchr2(b'\r', b'\n', &self.pending[seen..]) {
                let line = self.pending.split_to(seen + end);
                self.follows_cr = self.pending.get_u8() == b'\r';
                return Ok(Some(line));
            }
            if self.ended {
                return Ok(Some(self.pending.split()).filter(|rest| !rest.is_empty()));
            }
            seen = self.pending.len();
            self.fill().await?;
        }
    }
}
