//! Following one request to the model and its answer as they stream by.
//!
//! Nothing is gathered, and text passes at once. Only the part that would let the agent run its first tool
//! waits, until the worker has a checkpoint.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http_body_util::BodyExt;
use hyper::body::{Body as _, Bytes, Frame, SizeHint};
use hyper::header::{self, HeaderMap};
use hyper::{Method, Request, StatusCode};
use pinfold_model::{Answer, Format, Results, Stage};
use tokio::sync::oneshot;

use crate::http::{Body, Response};
use crate::observer::{Observer, Traffic};

pub(crate) struct Exchange {
    observer: Arc<Observer>,
    number: u64,
    format: Option<Format>,
}

/// It reports the request when it is dropped, which is when the body has been sent.
struct RequestReader {
    observer: Arc<Observer>,
    /// `None` if the request cannot be read. It is then taken to have every result.
    results: Option<Results>,
}

struct AnswerBody {
    body: Body,
    exchange: Exchange,
    /// `None` after the end.
    answer: Option<Answer>,
    is_broken: bool,
    reported: Stage,
    held: Option<Held>,
}

/// A part of an answer that waits for the worker. With no frame, it is the end.
struct Held {
    /// `None` if the worker will never let it pass.
    proceed: Option<oneshot::Receiver<()>>,
    frame: Option<Frame<Bytes>>,
}

impl Exchange {
    /// `None` if the request does not ask the model for an answer.
    pub(crate) fn begin(observer: &Arc<Observer>, request: &mut Request<Body>) -> Option<Self> {
        let path = request.uri().path();
        let is_a_post = request.method() == Method::POST;
        let format = Format::of(path).filter(|_| is_a_post);
        // Until the agent is seen to speak a known format, any request may be its way of asking.
        let may_ask = (is_a_post || request.headers().contains_key(header::UPGRADE))
            && !path.starts_with("/api/")
            && !observer.has_understood_a_request();
        if format.is_none() && !may_ask {
            return None;
        }
        request.headers_mut().remove(header::ACCEPT_ENCODING);
        let readable = format.filter(|_| !is_encoded(request.headers()));
        let mut reader = RequestReader {
            observer: observer.clone(),
            results: readable.map(|format| Results::new(format, observer.open_calls())),
        };
        let read = std::mem::take(request.body_mut()).map_frame(move |frame| {
            reader.read(&frame);
            frame
        });
        *request.body_mut() = read.boxed();
        let number = format.map_or(0, |_| observer.number_an_answer());
        Some(Self { observer: observer.clone(), number, format })
    }

    pub(crate) async fn follow(self, response: Response) -> Response {
        let status = response.status();
        if !status.is_success() && status != StatusCode::SWITCHING_PROTOCOLS {
            return response;
        }
        let readable = self.format.filter(|_| !is_encoded(response.headers()));
        let is_opaque = readable.is_none() || self.observer.acts_on_text;
        if is_opaque && self.ask_to_proceed(true).await.is_err() {
            // The session is ending, and its connections are about to be closed.
            return std::future::pending().await;
        }
        let Some(format) = readable else { return response };
        let content_type = response.headers().get(header::CONTENT_TYPE);
        let answer =
            Answer::new(format, content_type.and_then(|it| it.to_str().ok()).unwrap_or(""));
        let reported = if is_opaque { Stage::MayAct } else { Stage::Text };
        let answer = Some(answer);
        response.map(|body| {
            AnswerBody { body, exchange: self, answer, is_broken: false, reported, held: None }
                .boxed()
        })
    }

    fn ask_to_proceed(&self, is_opaque: bool) -> oneshot::Receiver<()> {
        let (proceed, receiver) = oneshot::channel();
        self.observer.report(Traffic::MayAct { answer: self.number, is_opaque, proceed });
        receiver
    }
}

impl RequestReader {
    fn read(&mut self, frame: &Frame<Bytes>) {
        if let Some((results, bytes)) = self.results.as_mut().zip(frame.data_ref()) {
            results.read(bytes);
        }
    }
}

impl Drop for RequestReader {
    fn drop(&mut self) {
        let offers_tools = self.results.as_ref().is_some_and(Results::offers_tools);
        let results = self.results.take().map(Results::finish);
        let results = results.unwrap_or_else(|| self.observer.open_calls());
        self.observer.note_request(results, offers_tools);
    }
}

impl AnswerBody {
    /// Reads the next part, or the end. Returns what that must wait for, if anything.
    fn read(&mut self, frame: Option<&Frame<Bytes>>) -> Option<oneshot::Receiver<()>> {
        let answer = self.answer.as_mut()?;
        let mut calls = frame.and_then(Frame::data_ref).map_or(Vec::new(), |it| answer.read(it));
        let mut stage = answer.stage();
        self.is_broken |= answer.has_failed();
        // A client that knows the length does not wait for the end.
        if frame.is_none() || self.body.is_end_stream() {
            calls.extend(self.answer.take()?.finish());
        }
        if !calls.is_empty() {
            stage = Stage::MayAct;
        }
        let Exchange { observer, number, .. } = &self.exchange;
        let mut proceed = None;
        if stage > self.reported {
            self.reported = stage;
            match stage {
                Stage::MayAct => proceed = Some(self.exchange.ask_to_proceed(false)),
                _ => observer.report(Traffic::CallBegun),
            }
        }
        for call in calls {
            observer.note_call(*number, call);
        }
        proceed
    }
}

impl hyper::body::Body for AnswerBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        loop {
            if let Some(held) = &mut self.held {
                let Some(proceed) = &mut held.proceed else { return Poll::Pending };
                if ready!(Pin::new(proceed).poll(context)).is_err() {
                    held.proceed = None;
                    continue;
                }
                return Poll::Ready(self.held.take().and_then(|held| held.frame).map(Ok));
            }
            let frame = ready!(Pin::new(&mut self.body).poll_frame(context)).transpose();
            let frame = frame.inspect_err(|_| self.is_broken = true)?;
            match self.read(frame.as_ref()) {
                None => return Poll::Ready(frame.map(Ok)),
                proceed => self.held = Some(Held { proceed, frame }),
            }
        }
    }

    fn size_hint(&self) -> SizeHint {
        if self.held.is_some() { SizeHint::default() } else { self.body.size_hint() }
    }
}

impl Drop for AnswerBody {
    fn drop(&mut self) {
        if self.reported == Stage::MayAct {
            let ended = Traffic::Ended { answer: self.exchange.number, is_broken: self.is_broken };
            self.exchange.observer.report(ended);
        } else {
            self.exchange.observer.report(Traffic::Spoke);
        }
    }
}

fn is_encoded(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity")
}
