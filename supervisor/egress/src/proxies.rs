//! A company's proxy, as Claude reads the caller's variables.

use std::net::IpAddr;
use std::sync::Arc;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use pinfold_policy::network::Destination;

#[derive(Clone)]
pub struct Proxies(Arc<Variables>);

struct Variables {
    http: String,
    https: String,
    all: String,
    /// The entries of `NO_PROXY`: a name with all below it, an address or a range, and perhaps one port.
    exceptions: Vec<(String, Option<u16>)>,
}

pub(crate) struct Proxy {
    pub(crate) intercept: Intercept,
    /// It is named only for the other scheme. Claude then uses it, and most other programs do not.
    pub(crate) is_a_fallback: bool,
}

impl Proxies {
    pub fn new(variable: impl Fn(&str) -> Option<String>) -> Self {
        let either = |name: &str| {
            variable(&name.to_lowercase()).or_else(|| variable(name)).unwrap_or_default()
        };
        let [http, https, all] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(either);
        let listed = either("NO_PROXY").to_ascii_lowercase().replace(',', " ");
        let exceptions = listed.split_whitespace().map(exception).collect();
        Self(Arc::new(Variables { http, https, all, exceptions }))
    }

    pub(crate) fn for_destination(
        &self,
        destination: &Destination,
        is_plain: bool,
    ) -> Option<Proxy> {
        let Variables { http, https, all, exceptions } = &*self.0;
        let (own, other) = if is_plain { (http, https) } else { (https, http) };
        let named = [own, all, other].into_iter().find(|proxy| !proxy.is_empty())?;
        let for_the_port =
            exceptions.iter().filter(|(_, port)| port.is_none_or(|it| it == destination.port));
        let hosts: Vec<&str> = for_the_port.map(|(host, _)| host.as_str()).collect();
        if hosts.contains(&"*") || destination.host.addresses().iter().any(IpAddr::is_loopback) {
            return None;
        }
        let matcher = Matcher::builder().all(named).no(hosts.join(",")).build();
        let intercept = matcher.intercept(&format!("https://{destination}").parse().ok()?)?;
        Some(Proxy { intercept, is_a_fallback: own.is_empty() && all.is_empty() })
    }
}

fn exception(entry: &str) -> (String, Option<u16>) {
    // The end of a bare IPv6 address is no port.
    let split =
        entry.rsplit_once(':').filter(|(host, _)| host.ends_with(']') || !host.contains(':'));
    let with_port = split.and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
    let (host, port) = with_port.unwrap_or((entry, None));
    (host.trim_start_matches("*.").trim_matches(['.', '[', ']']).into(), port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_are_read_as_claude_reads_them() {
        for (listed, destination, is_direct) in [
            ("x api.example.com", "api.example.com:8443", true),
            ("*.example.com", "api.example.com:8443", true),
            ("*.example.com", "example.com:443", true),
            ("EXAMPLE.com", "api.example.com:443", true),
            (".example.com:8443", "api.example.com:8443", true),
            ("api.example.com:443", "api.example.com:8443", false),
            ("*example.com", "api.example.com:443", false),
            ("ample.com", "example.com:443", false),
            ("x,*", "10.0.0.1:443", true),
            ("10.0.0.0/8", "10.0.0.1:443", true),
            ("fd00::1", "[fd00::1]:443", true),
            ("[fd00::1]:443", "[fd00::1]:443", true),
        ] {
            let proxies = Proxies::new(|name| match name {
                "HTTPS_PROXY" => Some("proxy.example.org:3128".into()),
                "NO_PROXY" => Some(listed.into()),
                _ => None,
            });
            let proxy =
                proxies.for_destination(&Destination::parse(destination, 443).unwrap(), false);
            assert_eq!(proxy.is_none(), is_direct, "{listed} {destination}");
        }
    }
}
