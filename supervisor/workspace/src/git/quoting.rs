//! Writing a file's name so that a shell, or git, takes it for nothing but that name.

use std::path::Path;

/// One word for a POSIX shell.
pub(super) fn shell_word(path: &Path) -> Vec<u8> {
    let parts: Vec<&[u8]> =
        path.as_os_str().as_encoded_bytes().split(|&byte| byte == b'\'').collect();
    [b"'", &*parts.join(&br"'\''"[..]), b"'"].concat()
}

/// One of git's wildcard patterns, on one line, that matches `path`.
pub(super) fn glob(path: &Path) -> Vec<u8> {
    let mut pattern = Vec::new();
    for &byte in path.as_os_str().as_encoded_bytes() {
        match byte {
            // An ignore file has no way to write a line end, so its class has to do.
            b'\n' | b'\r' => pattern.extend(b"[[:cntrl:]]"),
            // Git drops a space at the end of a line unless it is escaped.
            b'*' | b'?' | b'[' | b'\\' | b' ' => pattern.extend([b'\\', byte]),
            _ => pattern.push(byte),
        }
    }
    pattern
}

/// A pattern in double quotes, as an attributes file takes one that has white space in it.
pub(super) fn c_string(pattern: &[u8]) -> String {
    let mut quoted = String::from('"');
    for &byte in pattern {
        if byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\') {
            quoted.push(byte.into());
        } else {
            quoted.push_str(&format!("\\{byte:03o}"));
        }
    }
    quoted + "\""
}
