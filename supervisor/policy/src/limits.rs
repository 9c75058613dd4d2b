//! How much a session may use, and for how long.

use std::fmt::{self, Display};
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::profile::Profile;
use crate::{Origin, Refusal};

/// With less memory than this, the kernel kills the session's init before it can say what happened.
const LEAST_MEMORY: Size = Size(4 << 20);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub memory: Option<Size>,
    pub pids: Option<NonZeroU32>,
    pub cpus: Option<Cpus>,
    pub timeout: Option<Span>,
}

impl Limits {
    /// Returns the limits that were `typed`, and the profile's where none was.
    pub fn choose(typed: Self, profile: &Profile) -> Result<Self, Refusal> {
        let chosen = typed.or(Self::of(profile));
        if chosen.timeout.is_some_and(|timeout| timeout.0.is_zero()) {
            return Err(Refusal::new(
                "nothing can run in a timeout of 0",
                "for no timeout, leave it out",
            ));
        }
        match chosen.memory.filter(|memory| *memory < LEAST_MEMORY) {
            Some(memory) => Err(Refusal::new(
                format!("no program can start in {} bytes of memory", memory.0),
                format!("give at least {LEAST_MEMORY}, with its unit, such as 512M or 8G"),
            )),
            None => Ok(chosen),
        }
    }

    pub(crate) fn of(profile: &Profile) -> Self {
        profile
            .each(|file| [file.limits])
            .fold(Self::default(), |earlier, (later, _)| later.or(earlier))
    }

    /// Returns the limits that loosen none of `other`.
    pub(crate) fn no_more_than(self, other: Self) -> Self {
        fn within<T: Ord>(own: Option<T>, other: Option<T>) -> Option<T> {
            own.filter(|own| other.is_none_or(|other| *own <= other))
        }
        Self {
            memory: within(self.memory, other.memory),
            pids: within(self.pids, other.pids),
            cpus: within(self.cpus, other.cpus),
            timeout: within(self.timeout, other.timeout),
        }
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            memory: self.memory.or(other.memory),
            pids: self.pids.or(other.pids),
            cpus: self.cpus.or(other.cpus),
            timeout: self.timeout.or(other.timeout),
        }
    }

    /// Names the limits that need the kernel's help.
    pub fn of_the_kernel(&self) -> Vec<String> {
        let memory = self.memory.map(|size| format!("the memory limit of {size}"));
        let pids = self.pids.map(|count| format!("the limit of {count} processes"));
        let cpus = self.cpus.map(|cpus| format!("the limit of {cpus} CPUs"));
        [memory, pids, cpus].into_iter().flatten().collect()
    }

    /// The last file of `profile` that sets a limit which needs the kernel's help.
    pub fn origin(profile: &Profile) -> Option<&Origin> {
        profile.last(|file| file.limits.of_the_kernel().pop()).map(|(_, origin)| origin)
    }
}

/// An amount of memory or disk. Every unit is a power of 1024, however it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

const UNITS: [&str; 5] = ["", "K", "M", "G", "T"];

impl Size {
    /// For a measured size, which is seldom a whole number of any unit.
    pub fn roughly(self) -> String {
        let power = (self.0.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
        let number = self.0 as f64 / 1024_f64.powi(power as i32);
        match power {
            0 => format!("{number} bytes"),
            _ => format!("{number:.*}{}", usize::from(number < 10.0), UNITS[power]),
        }
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let upper = text.trim().to_uppercase();
        let digits = upper.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(upper.len());
        let (number, unit) = upper.split_at(digits);
        let power = UNITS.iter().position(|letter| {
            let rest = unit.trim_start().strip_prefix(letter);
            matches!(rest, Some("" | "B"))
                || (!letter.is_empty() && matches!(rest, Some("I" | "IB")))
        });
        (number.parse::<f64>().ok().zip(power))
            .map(|(number, power)| number * 1024_f64.powi(power as i32))
            .filter(|bytes| (1.0..u64::MAX as f64).contains(bytes))
            .map(|bytes| Self(bytes as u64))
            .ok_or_else(|| format!("{text:?} is not a size, such as \"8G\" or \"512 MiB\""))
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.trailing_zeros() as usize / 10).min(UNITS.len() - 1);
        write!(f, "{}{}", self.0 >> (10 * power), UNITS[power])
    }
}

/// A length of time. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

/// Adding more than this to the present could overflow a clock.
const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 60 * 60);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = match text.trim().parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            // In capitals, `M` would be months.
            Err(_) => humantime::parse_duration(&text.trim().to_lowercase()).ok(),
        };
        span.filter(|span| *span <= LONGEST).map(Self).ok_or_else(|| {
            format!("{text:?} is not a length of time, such as \"90s\", \"1h30m\" or \"30d\"")
        })
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DAY: u64 = 24 * 60 * 60;
        let days = self.0.as_secs() / DAY;
        let seconds = self.0.as_secs() % DAY;
        let rest = humantime::format_duration(Duration::new(seconds, self.0.subsec_nanos()));
        match (days, rest.get_ref().is_zero()) {
            (0, _) => write!(f, "{rest}"),
            (_, true) => write!(f, "{days}d"),
            (_, false) => write!(f, "{days}d {rest}"),
        }
    }
}

/// So many processors' worth of time, in hundredths: the least share that the kernel schedules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cpus(u32);

impl Cpus {
    pub fn hundredths(self) -> u32 {
        self.0
    }
}

impl FromStr for Cpus {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        (text.trim().parse::<f64>().ok().filter(|cpus| (0.01..=100_000.0).contains(cpus)))
            .map(|cpus| Self((cpus * 100.0).round() as u32))
            .ok_or_else(|| format!("{text:?} is not a number of CPUs, such as 2 or 0.5"))
    }
}

impl Display for Cpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", f64::from(self.0) / 100.0)
    }
}

/// Reads a value that may be written as a string or as a number.
fn string_or_number<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    from: D,
) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a number, or a string such as \"8G\" or \"30m\"")]
    enum Written {
        Text(String),
        Whole(i64),
        Fraction(f64),
    }
    let text = match Written::deserialize(from)? {
        Written::Text(text) => text,
        Written::Whole(number) => number.to_string(),
        Written::Fraction(number) => number.to_string(),
    };
    text.parse().map_err(serde::de::Error::custom)
}

macro_rules! written_as_text {
    ($($name:ident),*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                string_or_number(from)
            }
        }
    )*};
}

written_as_text!(Size, Span, Cpus);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_however_they_are_written() {
        for text in ["8G", "8g", "8GB", "8 GiB", " 8 gb ", "8Gi", "8192M", "8589934592"] {
            assert_eq!(text.parse(), Ok(Size(8 << 30)), "{text}");
        }
        assert_eq!("1.5G".parse::<Size>().unwrap().to_string(), "1536M");
    }

    #[test]
    fn what_is_not_a_size_is_refused() {
        for text in ["", "G", "0", "-1G", "8,5G", "8 gigs", "8iB", "99999999999T", "1.2.3"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn times_are_read_however_they_are_written() {
        for text in ["5400", "90m", "90M", "1.5h", "1h30m", " 1 hour 30 min "] {
            assert_eq!(text.parse::<Span>().unwrap().to_string(), "1h 30m", "{text}");
        }
        for text in ["45d", "45d 1h", "500ms"] {
            assert_eq!(text.parse::<Span>().unwrap().to_string(), text);
        }
        for text in ["", "-1", "nan", "inf", "1e300", "soon", "5 x", "999999999999d"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn cpus_may_be_a_fraction() {
        assert_eq!(["2", "0.5"].map(|text| text.parse()), [Ok(Cpus(200)), Ok(Cpus(50))]);
        for text in ["0", "0.001", "-1", "nan", "two"] {
            assert!(text.parse::<Cpus>().is_err(), "{text}");
        }
    }
}
