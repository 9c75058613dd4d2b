//! Serving HTTP to a session.

use std::convert::Infallible;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::Request;
use hyper::body::{Bytes, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::denial::Denial;
use crate::limits::STEP_TIMEOUT;

/// A longer head is answered with 431.
const LARGEST_HEAD: usize = 64 << 10;

pub(crate) type Body = BoxBody<Bytes, hyper::Error>;

pub(crate) type Response = hyper::Response<Body>;

pub(crate) fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed()
}

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// What it means if a client ends its input while its request is open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EndOfInput {
    /// A plain client, such as `nc`, may close its half and then read the answer.
    MayBeAHalfClose,
    /// A TLS client has gone, and so its request is given up.
    HangsUp,
}

/// Answers each request on `client` with `handle`.
pub(crate) async fn serve<Handled: Future<Output = Result<Response, Denial>> + Send + 'static>(
    client: impl Stream,
    end_of_input: EndOfInput,
    handle: impl Fn(Request<Body>) -> Handled + Send,
) {
    let service = service_fn(move |request: Request<Incoming>| {
        let handled = handle(request.map(BodyExt::boxed));
        async { Ok::<_, Infallible>(handled.await.unwrap_or_else(Response::from)) }
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(STEP_TIMEOUT).max_header_size(LARGEST_HEAD);
    server.preserve_header_case(true).auto_date_header(false);
    server.half_close(end_of_input == EndOfInput::MayBeAHalfClose);
    // A client that hangs up or sends nonsense loses only its own connection.
    let _ = server.serve_connection(TokioIo::new(client), service).with_upgrades().await;
}

impl From<Denial> for Response {
    fn from(Denial { status, text }: Denial) -> Self {
        let mut response = Self::new(whole(format!("{text}\n")));
        *response.status_mut() = status;
        let plain = HeaderValue::from_static("text/plain; charset=utf-8");
        response.headers_mut().insert(header::CONTENT_TYPE, plain);
        // Few clients show the body of a refused CONNECT. Many show this.
        if let Ok(reason) = ReasonPhrase::try_from(text) {
            response.extensions_mut().insert(reason);
        }
        response
    }
}

/// A server answers such a request with its headers, and so with any credential in them. Some ignore a method's case.
pub(crate) fn is_trace<B>(request: &Request<B>) -> bool {
    request.method().as_str().eq_ignore_ascii_case("TRACE")
}

pub(crate) fn path_of(request: &Request<Body>) -> String {
    request.uri().path_and_query().map_or("/", |path| path.as_str()).into()
}
