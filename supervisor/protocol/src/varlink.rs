//! Varlink's messages: one JSON object each, ended by a NUL.

use pinfold_policy::Refusal;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CallFlags, Failure, Method};

/// The most that a worker reads of one request.
pub const LARGEST_REQUEST: usize = 1 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Call<P = Value> {
    pub method: String,
    #[serde(default)]
    pub parameters: P,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub oneway: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub upgrade: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub more: bool,
}

impl Call {
    /// The parameters. In Varlink, a null is the same as leaving one out.
    pub fn read<M: Method>(mut self) -> Result<M, Failure> {
        if M::MANNER.upgrade != self.upgrade || (M::MANNER.upgrade && self.oneway) {
            return Err(Failure::InvalidParameter { parameter: "upgrade".into() });
        }
        if M::MANNER.more && (!self.more || self.oneway) {
            return Err(Failure::ExpectedMore {});
        }
        drop_nulls(&mut self.parameters);
        serde_json::from_value(self.parameters)
            .map_err(|error| Failure::InvalidParameter { parameter: error.to_string() })
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Null => *value = Value::Object(Default::default()),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// A reply, or with `error` a [`Failure`].
#[derive(Serialize, Deserialize)]
pub struct Reply<P> {
    pub parameters: P,
    /// Whether another follows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
    #[serde(skip_serializing)]
    error: Option<IgnoredAny>,
}

pub fn too_large() -> Refusal {
    Refusal::new(
        "the request is larger than 1 MiB",
        "shorten the arguments or the environment; pass long input on standard input",
    )
}

pub fn call<M: Method>(parameters: &M) -> Vec<u8> {
    let CallFlags { upgrade, more } = M::MANNER;
    message(&Call { method: M::NAME.into(), parameters, oneway: false, upgrade, more })
}

pub fn reply(parameters: &impl Serialize, continues: bool) -> Vec<u8> {
    message(&Reply { parameters, continues, error: None })
}

pub fn failure(failure: &Failure) -> Vec<u8> {
    message(failure)
}

/// Reads one message, with its NUL. `None` if it is neither a reply of this type nor a failure.
pub fn read_reply<T: DeserializeOwned>(message: &[u8]) -> Option<Result<Reply<T>, Failure>> {
    let json = message.strip_suffix(&[0])?;
    match serde_json::from_slice::<Reply<T>>(json) {
        Ok(reply) if reply.error.is_none() => Some(Ok(reply)),
        _ => serde_json::from_slice(json).ok().map(Err),
    }
}

fn message(value: &impl Serialize) -> Vec<u8> {
    // Only a map with keys that are not strings could fail, and the interface has none.
    let mut bytes = serde_json::to_vec(value).unwrap_or_default();
    bytes.push(0);
    bytes
}
