//! Commands for people to paste.

use crate::terminal::plain;

/// `text` as one word of a POSIX shell, on one line.
pub fn word(text: &str) -> String {
    let is_bare = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:@,".contains(c));
    if is_bare { text.into() } else { format!("'{}'", plain(text).replace('\'', r"'\''")) }
}

/// `text` as a comment. At its prompt zsh has none by default, so nothing in it may quote, expand or start a command.
pub fn comment(text: &str) -> String {
    let inert = |c: char| match c {
        '\'' | '"' | '`' => '’',
        ';' => ',',
        _ if c.is_alphanumeric() || " _-./:@,%".contains(c) => c,
        _ => '?',
    };
    format!("# {}", text.chars().map(inert).collect::<String>())
}
