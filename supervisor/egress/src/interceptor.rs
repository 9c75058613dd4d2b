//! Letting the worker amend and count what passes between a session and its model's API.

use http_body_util::BodyExt;
use hyper::Request;
use hyper::header::{self, HeaderMap};

use crate::denial::Denial;
use crate::http::{self, Body, Response};
use crate::limits::STEP_TIMEOUT;

/// The API itself takes no more.
const LARGEST: usize = 32 << 20;

/// Gives a new body, or `None` to keep the one that it was shown.
pub type Amendment = Box<dyn FnOnce(&[u8]) -> Option<Vec<u8>> + Send>;

/// What is to be done to one request, and to its response.
#[derive(Default)]
pub struct Hooks {
    pub request: Option<Amendment>,
    pub response: Option<Amendment>,
    /// It is shown each part of the response, and dropped after the last.
    pub meter: Option<Meter>,
}

pub type Meter = Box<dyn FnMut(&[u8]) + Send + Sync>;

pub trait Interceptor: Send + Sync {
    fn hooks(&self, path: &str) -> Hooks;
}

impl Hooks {
    pub(crate) fn holds_a_body(&self) -> bool {
        self.request.is_some() || self.response.is_some()
    }

    pub(crate) async fn before(&mut self, request: Request<Body>) -> Result<Request<Body>, Denial> {
        let (mut head, mut body) = request.into_parts();
        if self.response.is_some() || self.meter.is_some() {
            // The response must be there, and readable.
            head.headers.remove(header::ACCEPT_ENCODING);
            head.headers.remove(header::IF_NONE_MATCH);
        }
        if let Some(amendment) = self.request.take() {
            body = amend(&mut head.headers, body, amendment).await?;
        }
        Ok(Request::from_parts(head, body))
    }

    pub(crate) async fn after(self, response: Response) -> Result<Response, Denial> {
        let (mut head, mut body) = response.into_parts();
        if let Some(amendment) = self.response {
            body = amend(&mut head.headers, body, amendment).await?;
        }
        if let Some(mut meter) = self.meter {
            let metered = body.map_frame(move |frame| {
                if let Some(bytes) = frame.data_ref() {
                    meter(bytes);
                }
                frame
            });
            body = metered.boxed();
        }
        Ok(Response::from_parts(head, body))
    }
}

async fn amend(
    headers: &mut HeaderMap,
    mut body: Body,
    amendment: Amendment,
) -> Result<Body, Denial> {
    let mut whole = Vec::new();
    while let Some(frame) =
        tokio::time::timeout(STEP_TIMEOUT, body.frame()).await.map_err(Denial::unreachable)?
    {
        whole.extend_from_slice(
            &frame.map_err(Denial::unreachable)?.into_data().unwrap_or_default(),
        );
        if whole.len() > LARGEST {
            return Err(Denial::malformed("the body is larger than 32 MiB"));
        }
    }
    let whole = amendment(&whole).unwrap_or(whole);
    headers.remove(header::TRANSFER_ENCODING);
    headers.insert(header::CONTENT_LENGTH, whole.len().into());
    Ok(http::whole(whole))
}
