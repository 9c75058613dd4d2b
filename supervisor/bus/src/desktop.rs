//! Asking the user something with a notification, by `org.freedesktop.Notifications`.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::StreamExt;
use zbus::connection::Builder;
use zbus::message::Type;
use zbus::{Connection, MatchRule, Message, MessageStream, Variant};

const SERVICE: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";

/// Enough for the bus to start a notification server.
const BUS_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Desktop(Connection);

impl Desktop {
    /// `address` is a session bus's. Other kinds of address run a program or leave the machine.
    pub async fn connect(address: &str) -> Option<Self> {
        let local = address.split(';').find(|one| one.starts_with("unix:"))?;
        let connected = tokio::time::timeout(
            BUS_TIMEOUT,
            Builder::address(local).method_timeout(BUS_TIMEOUT).build(),
        );
        connected.await.ok()?.ok().map(Self)
    }

    /// Returns the key of the button that was pressed, if one is before the question is `moot`.
    /// Each button is a key and a label.
    pub async fn ask(
        &self,
        summary: &str,
        body: &str,
        buttons: &[[&str; 2]],
        moot: impl Future,
    ) -> Option<String> {
        let rule = MatchRule::builder().msg_type(Type::Signal).interface(SERVICE).build().ok()?;
        let mut signals = MessageStream::for_match_rule(rule, &self.0, None).await.ok()?;
        let body = body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let hints = HashMap::<&str, Variant<'_>>::new();
        let shown = self
            .call(
                "Notify",
                &(
                    "Pinfold",
                    0_u32,
                    "dialog-question",
                    summary,
                    body,
                    buttons.as_flattened(),
                    hints,
                    -1_i32,
                ),
            )
            .await?;
        let id: u32 = shown.body().deserialize().ok()?;
        let answer = async {
            while let Some(Ok(signal)) = signals.next().await {
                // Any client of the bus can send such a signal.
                if signal.header().sender() != shown.header().sender() {
                    continue;
                }
                match (signal.header().member().map(|member| member.as_str()), signal.body()) {
                    (Some("ActionInvoked"), body) => match body.deserialize::<(u32, String)>() {
                        Ok((which, key)) if which == id => return Some(key),
                        _ => {}
                    },
                    (Some("NotificationClosed"), body)
                        if body.deserialize::<(u32, u32)>().is_ok_and(|(which, _)| which == id) =>
                    {
                        break;
                    }
                    _ => {}
                }
            }
            None
        };
        tokio::select! {
            answer = answer => answer,
            _ = moot => self.call("CloseNotification", &id).await.and(None),
        }
    }

    async fn call(
        &self,
        method: &str,
        body: &(impl serde::Serialize + zbus::DynamicType),
    ) -> Option<Message> {
        self.0.call_method(Some(SERVICE), PATH, Some(SERVICE), method, body).await.ok()
    }
}
