//! Name patterns in which `*` stands for any run of characters.

/// Whether all of `text` matches `pattern`.
pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let between = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    // Taking each piece at its first occurrence leaves the most for the others, so nothing is ever retried.
    between.and_then(|rest| middle.split('*').try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

pub fn any_matches(patterns: &[impl AsRef<str>], text: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern.as_ref(), text))
}

#[cfg(test)]
mod tests {
    use wasm_bindgen_test::wasm_bindgen_test;

    #[wasm_bindgen_test(unsupported = test)]
    fn only_the_star_is_special() {
        for (pattern, text, expected) in [
            ("kube-*", "kube-system", true),
            ("kube-*", "my-kube-system", false),
            ("*", "", true),
            ("*-ci-*", "team-ci-7", true),
            ("a*a", "a", false),
            ("a*b*b*c", "abc", false),
            ("a**c", "abc", true),
            ("a.c", "abc", false),
            ("a?c", "abc", false),
        ] {
            assert_eq!(super::matches(pattern, text), expected, "{pattern} on {text}");
        }
    }
}
