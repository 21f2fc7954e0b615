//! The keys that a view reads, for the test that holds them against Kubernetes' own types.

use serde::de::IgnoredAny;
use serde_json::{Value, value::RawValue};

use super::{Pairs, Text, TextSet};

pub trait Paths {
    /// Dotted, as in a field mask.
    fn paths() -> Vec<String> {
        Vec::new()
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! view_paths {
    ($name:ident $(<$a:lifetime>)? { $($key:literal $type:ty,)* }) => {
        impl$(<$a>)? $crate::json::Paths for $name$(<$a>)? {
            fn paths() -> Vec<String> {
                [$($crate::json::paths_under::<$type>($key),)*].concat()
            }
        }
    };
}

pub fn paths_under<T: Paths>(key: &str) -> Vec<String> {
    T::paths().iter().map(|below| format!("{key}.{below}")).chain([key.to_owned()]).collect()
}

impl<T: Paths> Paths for Vec<T> {
    fn paths() -> Vec<String> {
        T::paths()
    }
}

impl<T: Paths> Paths for Option<T> {
    fn paths() -> Vec<String> {
        T::paths()
    }
}

impl<V> Paths for Pairs<'_, V> {}
impl Paths for Text<'_> {}
impl Paths for TextSet<'_> {}
impl Paths for &RawValue {}
impl Paths for Value {}
impl Paths for IgnoredAny {}
impl Paths for bool {}
impl Paths for i32 {}
impl Paths for i64 {}
