//! Why a connection or a request does not go on.

use hyper::StatusCode;

/// The text is written so that the model can pass it on to its user.
#[derive(Debug)]
pub(crate) struct Denial {
    pub(crate) status: StatusCode,
    pub(crate) text: String,
}

impl Denial {
    pub(crate) fn forbidden(text: impl std::fmt::Display) -> Self {
        Self { status: StatusCode::FORBIDDEN, text: format!("pinfold: {text}") }
    }

    pub(crate) fn unreachable(text: impl std::fmt::Display) -> Self {
        Self { status: StatusCode::BAD_GATEWAY, text: format!("pinfold: {text}") }
    }

    pub(crate) fn malformed(text: impl std::fmt::Display) -> Self {
        Self { status: StatusCode::BAD_REQUEST, text: format!("pinfold: {text}") }
    }
}
