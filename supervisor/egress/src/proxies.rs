//! A company's proxy, as Claude reads the caller's variables.

use std::net::IpAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::Matcher;
use percent_encoding::percent_decode_str;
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
    /// An error says why the URL is of no use. Going round the proxy instead is not what the user chose.
    pub(crate) url: Result<ProxyUrl, &'static str>,
    /// It is named only for the other scheme. Claude then uses it, and most other programs do not.
    pub(crate) is_a_fallback: bool,
}

pub(crate) struct ProxyUrl {
    pub(crate) address: Destination,
    /// The value of `Proxy-Authorization`.
    pub(crate) login: Option<HeaderValue>,
}

impl ProxyUrl {
    /// A login is taken as people type it, with an `@` or a domain's backslash that is not escaped. No error
    /// quotes the URL, which may have a password.
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
        if !scheme.eq_ignore_ascii_case("http") {
            return Err("pinfold can use only an http:// proxy");
        }
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let address = Destination::parse(rest.split('/').next().unwrap_or(rest), 80)
            .map_err(|_| "the proxy's URL must be http://[USER:PASSWORD@]HOST[:PORT]")?;
        Ok(Self { address, login: basic(login) })
    }
}

fn basic(login: &str) -> Option<HeaderValue> {
    if login.is_empty() {
        return None;
    }
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decoded: Vec<u8> = percent_decode_str(&format!("{user}:{password}")).collect();
    let mut value =
        HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(decoded))).ok()?;
    value.set_sensitive(true);
    Some(value)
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

    /// Each proxy that the worker may connect to.
    pub fn addresses(&self) -> Vec<Destination> {
        let Variables { http, https, all, .. } = &*self.0;
        let urls = [http, https, all].into_iter().filter_map(|url| ProxyUrl::parse(url).ok());
        urls.map(|url| url.address).collect()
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
        // Only its matching of exceptions is used, so any proxy will do.
        let matcher = Matcher::builder().all("proxy.invalid").no(hosts.join(",")).build();
        matcher.intercept(&format!("https://{destination}").parse().ok()?)?;
        Some(Proxy { url: ProxyUrl::parse(named), is_a_fallback: own.is_empty() && all.is_empty() })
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
    fn a_url_is_read_as_people_type_it() {
        for (text, address, login) in [
            ("proxy", "proxy:80", ""),
            ("HTTP://[fd00::1]:3128/ ", "[fd00::1]:3128", ""),
            (r"http://CORP\me:a^b@proxy:8080", "proxy:8080", r"CORP\me:a^b"),
            ("http://me@example.com:a%40b:c@proxy:8080", "proxy:8080", "me@example.com:a@b:c"),
            ("me@proxy:8080", "proxy:8080", "me:"),
        ] {
            let url = ProxyUrl::parse(text).unwrap();
            assert_eq!(url.address.to_string(), address);
            let sent = url.login.map(|it| BASE64_STANDARD.decode(&it.as_bytes()[6..]).unwrap());
            assert_eq!(sent.unwrap_or_default(), login.as_bytes(), "{text}");
        }
        for text in ["socks://proxy:1080", "http://proxy:port", "http://", " "] {
            assert!(ProxyUrl::parse(text).is_err(), "{text}");
        }
    }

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
