//! The certificate with which the worker identifies the user to a route's host. Its key stays outside.

use std::ffi::OsString;
use std::path::PathBuf;

use pinfold_policy::profile::ClientCertificate;
use pinfold_policy::{Refusal, Variables};

use crate::routes::{PlannedCertificate, Sources};

impl Sources<'_, '_> {
    /// `None` if the user has named none.
    pub(crate) fn client_certificate(
        &self,
        variables: &ClientCertificate,
    ) -> Result<Option<PlannedCertificate>, Refusal> {
        let (certificate, key) =
            match (self.named_file(&variables.certificate)?, self.named_file(&variables.key)?) {
                (Some(certificate), Some(key)) => (certificate, key),
                (None, None) => return Ok(None),
                _ => {
                    let cause = format!(
                        "only one of {} and {} is set",
                        variables.certificate, variables.key
                    );
                    return Err(Refusal::new(cause, "set both; they may name the same file"));
                }
            };
        let passphrase = variables.passphrase.as_ref().and_then(|name| self.settings.get(name));
        let decrypt = |passphrase: String| {
            let words = ["openssl", "pkey", "-passin", "env:PASSPHRASE", "-in"].map(OsString::from);
            let words = words.into_iter().chain([key.clone().into()]).collect();
            self.command_with(words, Variables::from([("PASSPHRASE".into(), passphrase.into())]))
        };
        let decryption = passphrase.map(decrypt).transpose()?;
        Ok(Some(PlannedCertificate { certificate, key, decryption }))
    }

    fn named_file(&self, variable: &str) -> Result<Option<PathBuf>, Refusal> {
        let Some(named) = self.settings.get(variable) else { return Ok(None) };
        let path = self.view.caller.directory.join(named);
        let (why, fix) = match self.view.fs_cache.resolve(&path) {
            Ok(found) if !self.view.is_tainted(&found) => return Ok(Some(found.real)),
            Ok(_) => ("the session could change it".into(), "move it out of the workspace"),
            Err(error) => (error.to_string(), "correct the path, or unset the variable"),
        };
        Err(Refusal::new(
            format!("cannot use {} ({variable}): {why}", self.view.caller.show(&path)),
            fix,
        ))
    }
}
