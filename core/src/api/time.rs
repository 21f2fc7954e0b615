//! Times, read without a date library for the sake of the module's size.

/// The seconds since 1970 of `2026-03-02T09:00:00Z`, or of Go's `2026-03-02 10:00:00.5 +0100 CET`.
pub fn seconds(time: &str) -> Option<i64> {
    let mut numbers = time.split(|it: char| !it.is_ascii_digit()).filter_map(|it| it.parse::<u16>().ok());
    let mut next = || numbers.next().map(i64::from);
    // Years that start in March end with their leap day.
    let months = next()? * 12 + next()? - 3;
    let (year, month) = (months / 12, months % 12);
    let day = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + next()? - 719_469;
    let local = [24, 60, 60].iter().try_fold(day, |sum, each| Some(sum * each + next()?))?;
    let offset = time.split(' ').find(|it| it.starts_with(['+', '-'])).and_then(|it| it.parse::<i64>().ok());
    Some(local - offset.map_or(0, |it| it % 10_000 / 100 * 3600 + it % 100 * 60))
}

#[cfg(test)]
mod tests {
    use wasm_bindgen_test::wasm_bindgen_test;

    #[wasm_bindgen_test(unsupported = test)]
    fn it_agrees_with_unix_time() {
        for (time, seconds) in [
            ("1970-01-01T00:00:00Z", Some(0)),
            ("2024-02-29T23:59:59.999999Z", Some(1_709_251_199)),
            ("2024-03-01T00:00:00Z", Some(1_709_251_200)),
            ("2100-12-31T12:00:00Z", Some(4_133_937_600)),
            ("2024-02-29 18:30:00.5 -0530 X", Some(1_709_251_200)),
            ("2024-03-01", None),
        ] {
            assert_eq!(super::seconds(time), seconds, "{time}");
        }
    }
}
