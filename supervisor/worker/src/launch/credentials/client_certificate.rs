//! A client's certificates and its key, as one secret in PEM.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_egress::{Secret, check_identity};
use pinfold_planner::PlannedCertificate;
use pinfold_policy::secrets::certificates;
use pinfold_policy::{FsCache, Refusal};
use pinfold_workspace::HostFiles;

use super::renewal::CommandSecret;
use crate::host_command::RepeatedCommands;

struct Identity {
    certificate: PathBuf,
    key: PathBuf,
    decrypted: Option<CommandSecret>,
}

/// Reads it once now, so that a fault shows before the session starts.
pub(super) fn load(
    planned: &PlannedCertificate,
    commands: &mut RepeatedCommands,
) -> Result<Arc<dyn Secret>, Refusal> {
    let identity = Identity {
        certificate: planned.certificate.clone(),
        key: planned.key.clone(),
        decrypted: planned
            .decryption
            .as_ref()
            .map(|it| CommandSecret::when_needed(commands.add(it))),
    };
    identity.fetch(None).and_then(|pem| check_identity(&pem)).map_err(|error| {
        Refusal::new(
            format!("cannot use the client certificate {}: {error}", planned.certificate.display()),
            "check that both files are PEM and belong together; a key with a passphrase needs that variable, and openssl",
        )
    })?;
    Ok(Arc::new(identity))
}

impl Secret for Identity {
    fn at_hand(&self) -> Option<String> {
        None
    }

    fn fetch(&self, _: Option<&str>) -> io::Result<String> {
        let read = |path: &Path| FsCache::new(&HostFiles).read(path);
        let chain = certificates(&read(&self.certificate)?);
        let key = match &self.decrypted {
            Some(command) => command.fetch(None)?,
            None => String::from_utf8_lossy(&read(&self.key)?).into_owned(),
        };
        // The key's file may hold the certificates too, and they must not be sent twice.
        let own_block = key.split("-----BEGIN").find(|block| block.contains("PRIVATE KEY-----"));
        Ok(format!("{chain}-----BEGIN{}", own_block.unwrap_or_default()))
    }
}
