//! Staying with a session from its start to its end.

use std::sync::Arc;
use std::time::Duration;

use pinfold_sandbox::Order;
use pinfold_sys::lock;
use tokio::task::JoinSet;

use super::edited_settings::EditedSettings;
use super::monitor::Monitor;
use super::turns::{Following, TurnSource};
use super::{Resources, Session, ask_socket, desktop, editor, ending, host_questions};
use crate::blocking::blocking;
use crate::diagnostics::OrLog;
use crate::job::{Cause, Exit, GRACE};

impl Session {
    /// Returns once its end is on record and its clients have been let go, with the size of its transcript.
    ///
    /// Nothing here returns early: whatever happens, the auto-run files are checked.
    pub(crate) async fn supervise(
        self: &Arc<Self>,
        mut resources: Resources,
        turns: TurnSource,
    ) -> u64 {
        let monitor = Monitor::start(self.clone());
        let following = Following::start(self.clone(), turns);
        let servers = self.start_serving(&mut resources);
        let settings = self.agent.map(|_| {
            let session = self.clone();
            tokio::task::spawn_blocking(move || EditedSettings::open(&session))
        });
        let exit = self.until_over().await;
        // The cause is fixed now: a client that goes while the end is written did not bring it on.
        let cause = self.job.cause();
        if !exit.is_over || lock(&self.limits.limiter).is_some() {
            let session = self.clone();
            blocking(move || {
                session.check_limits();
                session.job.init.kill();
                *lock(&session.limits.limiter) = None;
            })
            .await;
        }
        self.egress.close();
        drop(servers);
        let follower = following.stop().await;
        if let Some(opening) = settings
            && let Ok(Some(settings)) = opening.await
        {
            // The copies are in memory, so this does not block.
            settings.notices(self).into_iter().for_each(|notice| self.job.tell(notice));
        }
        ending::conclude(self, resources, exit.status, cause, monitor, follower).await
    }

    /// The tasks that it returns end when that is dropped. The others end with the session's job.
    fn start_serving(self: &Arc<Self>, resources: &mut Resources) -> JoinSet<()> {
        if let Some(prompt) = resources.trust_prompt {
            tokio::spawn(self.clone().watch_for_the_trust_prompt(prompt));
        }
        let mut servers = JoinSet::new();
        if self.agent.is_some() {
            servers.spawn(self.clone().survey_before_each_line());
        }
        if let Some(conversations) = resources.conversations.clone() {
            servers.spawn(super::conversations::keep_carrying_out(conversations));
        }
        if let Some(connections) = resources.waiting_connections.take() {
            servers.spawn(host_questions::serve(self.clone(), connections));
        }
        if let Some(listener) = resources.ask_listener.take() {
            let serving = ask_socket::serve(self.clone(), listener);
            servers.spawn(async { serving.await.or_log("serve `pinfold ask`").unwrap_or(()) });
        }
        if let Some((gate, listener)) = self.gate.clone().zip(resources.gate_listener.take()) {
            servers.spawn(gate.serve(listener));
        }
        if let Some((listener, variables)) = resources.desktop_listener.take() {
            let serving = desktop::serve(self.clone(), listener, variables);
            servers.spawn(async {
                serving.await.or_log("serve the desktop's stand-ins").unwrap_or(())
            });
        }
        if let Some((listener, editors)) = resources.editor_listener.take() {
            let serving = editor::serve(self.clone(), listener, editors);
            servers.spawn(async { serving.await.or_log("serve the editor").unwrap_or(()) });
        }
        servers
    }

    async fn until_over(&self) -> Exit {
        let out_of_time = async {
            if let Some(timeout) = self.limits.asked.timeout {
                tokio::time::sleep(timeout.0).await;
                self.job.end(Cause::Timeout, GRACE);
            }
            std::future::pending().await
        };
        tokio::select! {
            exit = self.job.supervise(Order::Terminate) => exit,
            never = out_of_time => never,
        }
    }

    /// Does what would only have delayed the client. `recorded` is the size of the session's transcript.
    pub(crate) async fn clean_up(self: Arc<Self>, recorded: u64) {
        let (records, services) = (self.records.clone(), self.services.clone());
        let (init, plan) = (self.job.init.clone(), self.plan());
        let has_checkpoints = lock(&self.record).start.checkpoints.is_some();
        drop(self);
        // The client is told of the end meanwhile.
        tokio::time::sleep(Duration::from_millis(1)).await;
        init.dismiss();
        drop(init);
        if let Ok(launcher) = &services.launcher {
            launcher.make_spare(&plan);
        }
        blocking(move || records.tidy(recorded, has_checkpoints))
            .await
            .or_log("remove old checkpoints");
    }
}
