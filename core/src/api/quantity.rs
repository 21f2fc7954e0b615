//! Resource quantities, such as `500m`, `1.5Gi` and `12e6`.

use crate::json::{Fill, Slot, Spelled};

/// A quantity that is not negative, rounded up as the scheduler rounds it. Too large a value saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quantity {
    thousandths: i64,
    whole: i64,
}

impl Quantity {
    /// More than any node has.
    pub const UNLIMITED: Self = Self { thousandths: i64::MAX, whole: i64::MAX };

    /// The amount in the unit that the scheduler compares: millicores for CPU, whole units for the rest.
    pub fn of(self, resource: &str) -> i64 {
        if resource == "cpu" { self.thousandths } else { self.whole }
    }

    /// For a plain number, such as a ratio.
    pub fn thousandths(self) -> i64 {
        self.thousandths
    }

    /// `None` if Kubernetes would refuse it, or it is negative.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_ascii();
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let digits = unsigned.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'.').count();
        let (number, suffix) = unsigned.split_at_checked(digits)?;
        let (mantissa, exponent) = decimal(number)?;
        let (binary, power) = scale(suffix)?;
        if text.starts_with('-') && mantissa != 0 {
            return None;
        }
        let value = u128::from(mantissa) << binary;
        let exponent = exponent.saturating_add(power);
        Some(Self { thousandths: round_up(value, exponent.saturating_add(3)), whole: round_up(value, exponent) })
    }

    /// Writes an amount of `resource`, as [`Self::of`] gives it, the way people do.
    pub fn display(resource: &str, amount: i64) -> String {
        if resource == "cpu" {
            return if amount % 1000 == 0 { (amount / 1000).to_string() } else { format!("{amount}m") };
        }
        if !["memory", "storage", "hugepages-"].iter().any(|bytes| resource.contains(bytes)) {
            return amount.to_string();
        }
        match amount {
            0..0x10_0000 => amount.to_string(),
            _ if amount % (1 << 30) == 0 => format!("{}Gi", amount >> 30),
            _ => format!("{}Mi", amount >> 20),
        }
    }
}

/// `number` as a mantissa and a power of ten. Digits past the nineteenth only round up.
fn decimal(number: &str) -> Option<(u64, i32)> {
    let (mut mantissa, mut exponent) = (0_u64, 0_i32);
    let (mut in_fraction, mut inexact) = (false, false);
    for byte in number.bytes() {
        match byte {
            b'.' if in_fraction => return None,
            b'.' => in_fraction = true,
            _ if mantissa < 1_000_000_000_000_000_000 => {
                mantissa = mantissa * 10 + u64::from(byte - b'0');
                exponent = exponent.saturating_sub(in_fraction.into());
            }
            _ => {
                inexact |= byte != b'0';
                exponent = exponent.saturating_add((!in_fraction).into());
            }
        }
    }
    (number.len() > usize::from(in_fraction)).then_some((mantissa + u64::from(inexact), exponent))
}

/// The power of two and the power of ten that `suffix` stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    Some(match suffix {
        "" => (0, 0),
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    })
}

fn round_up(value: u128, exponent: i32) -> i64 {
    // Nearly all quantities take this way. On wasm32, wide or checked multiplication is slow.
    match (i64::try_from(value), exponent) {
        (Ok(value), 0) => return value,
        (Ok(value), 3) if value < i64::MAX / 1000 => return value * 1000,
        _ => {}
    }
    let scaled = match 10_u128.checked_pow(exponent.unsigned_abs()) {
        _ if value == 0 => 0,
        Some(factor) if exponent >= 0 => value.saturating_mul(factor),
        Some(factor) => value.div_ceil(factor),
        None if exponent >= 0 => u128::MAX,
        None => 1,
    };
    i64::try_from(scaled).unwrap_or(i64::MAX)
}

impl<'a> Fill<'a> for Quantity {
    fn slot(&mut self) -> Slot<'_, 'a> {
        Slot::Spelled(self)
    }
}

impl Spelled for Quantity {
    fn expecting(&self) -> &'static str {
        "a quantity such as 500m or 2Gi"
    }

    fn read(&mut self, text: &str) -> Option<()> {
        Self::parse(text).map(|quantity| *self = quantity)
    }
}

#[cfg(test)]
mod tests {
    use wasm_bindgen_test::wasm_bindgen_test;

    use super::Quantity;

    #[wasm_bindgen_test(unsupported = test)]
    fn every_spelling_gives_the_schedulers_amount() {
        const MAX: i64 = i64::MAX;
        for (text, thousandths, whole) in [
            ("0", 0, 0),
            ("-0", 0, 0),
            ("+2", 2000, 2),
            ("500m", 500, 1),
            (".5", 500, 1),
            ("5.", 5000, 5),
            ("100u", 1, 1),
            ("1500000n", 2, 1),
            ("1k", 1_000_000, 1000),
            ("1.5Ki", 1_536_000, 1536),
            ("129M", 129_000_000_000, 129_000_000),
            ("129e6", 129_000_000_000, 129_000_000),
            ("1E3", 1_000_000, 1000),
            ("12e-1", 1200, 2),
            ("1E", MAX, 1_000_000_000_000_000_000),
            ("7Ei", MAX, 7 << 60),
            ("8Ei", MAX, MAX),
            ("1e2147483647", MAX, MAX),
            ("0e999", 0, 0),
            ("1e-2147483648", 1, 1),
            ("99999999999999999999999999", MAX, MAX),
            ("1.00000000000000000000000001", 1001, 2),
        ] {
            assert_eq!(Quantity::parse(text), Some(Quantity { thousandths, whole }), "{text}");
        }
    }

    #[wasm_bindgen_test(unsupported = test)]
    fn other_text_is_no_quantity() {
        for text in ["", ".", "Gi", "1GB", "1gi", "1K", "1 Gi", "1.2.3", "-1", "1e", "1e1.5", "１"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
