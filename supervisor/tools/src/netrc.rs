//! `.netrc`, in which pip, uv and Go look for a host's login.

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Machine {
    pub(crate) name: String,
    pub(crate) login: String,
    pub(crate) password: String,
}

/// The `default` entry is left out: it would send one password to any registry.
pub(crate) fn parse(text: &str) -> Vec<Machine> {
    let mut machines: Vec<Machine> = Vec::new();
    let mut words = words(text).into_iter();
    while let Some(word) = words.next() {
        match (word.as_str(), machines.last_mut()) {
            ("machine", _) => {
                let name = words.next().unwrap_or_default().to_ascii_lowercase();
                machines.push(Machine { name, ..Machine::default() });
            }
            ("default", _) => machines.push(Machine::default()),
            ("login" | "user", Some(machine)) => machine.login = words.next().unwrap_or_default(),
            ("password", Some(machine)) => machine.password = words.next().unwrap_or_default(),
            ("account", _) => drop(words.next()),
            _ => {}
        }
    }
    machines.retain(|machine| !machine.name.is_empty() && !machine.password.is_empty());
    machines
}

/// The words, without comments and macros. A macro runs to the next empty line.
fn words(text: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut is_in_a_macro = false;
    for line in text.lines().map(str::trim) {
        is_in_a_macro = (is_in_a_macro && !line.is_empty()) || line.starts_with("macdef ");
        let mut rest = if is_in_a_macro { "" } else { line };
        // A password may start with the mark of a comment.
        while !rest.is_empty()
            && (!rest.starts_with('#') || words.last().is_some_and(|word| word == "password"))
        {
            let (word, after) = first_word(rest);
            words.push(word);
            rest = after.trim_start();
        }
    }
    words
}

fn first_word(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        return (word.into(), rest);
    };
    let mut word = String::new();
    let mut characters = quoted.chars();
    while let Some(character) = characters.next().filter(|character| *character != '"') {
        word.extend(if character == '\\' { characters.next() } else { Some(character) });
    }
    (word, characters.as_str())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_named_machines_are_read() {
        let text = "# machine old login a password b\r\nmachine A.example.com\r\n login me\r\n password \"a \\\"b\"\r\n\
            macdef init\nmachine macro password x\n\nmachine b.example.com login you password #1 # c\ndefault login any password z";
        let found: Vec<String> = super::parse(text)
            .iter()
            .map(|it| format!("{}|{}|{}", it.name, it.login, it.password))
            .collect();
        assert_eq!(found, ["a.example.com|me|a \"b", "b.example.com|you|#1"]);
    }
}
