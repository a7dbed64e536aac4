//! The files that a client sends with an order. They are kept in the loom, and the order only refers to them.

use std::{collections::HashMap, fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use convoke_actors::Agent;
use convoke_domain::{Attachment, Content, Remark, text::one_line};

use super::{RunOrder, Service, ServiceError, Terms};
use crate::Error;

const MAX_NAME_WIDTH: usize = 400;

/// A file as a client gave it.
#[derive(Clone)]
pub struct Upload {
    /// Where in its request it is, for errors.
    field: String,
    name: String,
    /// `None` for a file of the project, whose path is `name`.
    base64: Option<Arc<str>>,
    /// The message of the order's history that it goes with, unless it goes with the intent.
    remark: Option<usize>,
}

impl Upload {
    /// A file in base64, bare or as a `data:` URL.
    pub fn encoded(field: impl Into<String>, name: &str, data: &str) -> Self {
        let base64 = data
            .strip_prefix("data:")
            .and_then(|url| url.split_once(";base64,"))
            .map_or(data, |(_, data)| data);
        Self {
            field: field.into(),
            name: one_line(name, MAX_NAME_WIDTH),
            base64: Some(base64.into()),
            remark: None,
        }
    }

    /// The entries of a request's `attachments`: each a path in the project, or a `data:` URL.
    pub fn listed(entries: Vec<String>) -> Vec<Self> {
        let upload = |(place, entry): (usize, String)| {
            let field = format!("attachments[{place}]");
            match entry.strip_prefix("data:") {
                Some(url) => {
                    // A page is told from other text only by its name.
                    let ending = if url.starts_with("text/html") { ".html" } else { "" };
                    Self::encoded(field, &format!("attachment {}{ending}", place + 1), &entry)
                }
                None => Self { field, name: entry, base64: None, remark: None },
            }
        };
        entries.into_iter().enumerate().map(upload).collect()
    }

    /// Has it go with the message at `place` in the order's history.
    #[must_use]
    pub fn of_remark(self, place: usize) -> Self {
        Self { remark: Some(place), ..self }
    }
}

impl Service {
    /// Keeps the uploads of `order`, and has its messages refer to those and to no other file.
    pub(super) async fn take_uploads(
        &self,
        order: &mut RunOrder,
        agent: &Agent,
        terms: &Terms,
    ) -> Result<(), ServiceError> {
        let mut files = HashMap::<_, Vec<_>>::new();
        for upload in std::mem::take(&mut order.uploads) {
            let own = files.entry(upload.remark).or_default();
            if own.len() == Attachment::MAX_IN_A_MESSAGE {
                let problem = format!("a message may have {} files", Attachment::MAX_IN_A_MESSAGE);
                return Err(ServiceError::invalid(upload.field, problem));
            }
            own.push(self.keep_upload(&upload, agent, terms).await?);
        }
        let mut with_files =
            |text: &str, place| Content::new(text, files.remove(&place).unwrap_or_default()).to_string();
        for (place, remark) in order
            .history
            .iter_mut()
            .flat_map(|history| Arc::make_mut(history).messages.iter_mut().enumerate())
        {
            if let Remark::User(text) = remark {
                *text = with_files(text, Some(place)).into();
            }
        }
        order.intent = with_files(&order.intent, None);
        Ok(())
    }

    async fn keep_upload(
        &self,
        upload: &Upload,
        agent: &Agent,
        terms: &Terms,
    ) -> Result<Attachment, ServiceError> {
        let (convoke, Upload { field, name, base64, .. }) = (self.convoke(), upload);
        let invalid = |problem: String| ServiceError::invalid(field, problem);
        let kept = match base64 {
            Some(data) => {
                let content = BASE64_STANDARD_NO_PAD.decode(data.replace(['\r', '\n', '='], ""));
                let advice = "give the file in base64, or as a `data:` URL in base64; convoke fetches no URL";
                convoke.attach_bytes(name, content.map_err(|_| invalid(advice.to_owned()))?).await
            }
            None if terms.reads_project || convoke.0.runtime.may_attach(agent) => {
                convoke.attach_from_project(name).await
            }
            None => {
                let problem = format!("`{}` can't read files, so give this one as a `data:` URL", agent.id());
                return Err(invalid(problem));
            }
        };
        match kept {
            Ok(file) => {
                agent.model().check_attachment(&file).map(|()| file).map_err(|why| invalid(why.to_string()))
            }
            Err(Error::Attachment(why)) => Err(invalid(why)),
            Err(error) => Err(error.into()),
        }
    }
}

impl fmt::Debug for Upload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Upload").field(&self.field).finish()
    }
}
