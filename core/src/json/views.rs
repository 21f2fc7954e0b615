//! The building blocks of borrowed views.

use std::{borrow::Cow, collections::BinaryHeap, fmt, ops::Deref};

use serde::de::{Deserialize, Deserializer, Visitor};

use super::fill::{self, Fill, Items, Members, Slot};

/// Declares structs that read some keys of a JSON object and skip the rest.
///
/// These follow the API server where `derive(Deserialize)` would not: `null` means absent, the last of two
/// equal keys wins, and an array is not an object.
#[macro_export]
macro_rules! view {
    ($($(#[$meta:meta])* struct $name:ident $(<$a:lifetime>)? { $($key:literal $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default)]
        pub struct $name$(<$a>)? { $(#[doc = $key] pub $field: $type,)* }

        $crate::view_paths!($name $(<$a>)? { $($key $type,)* });

        impl<'a> $crate::json::Fill<'a> for $name$(<$a>)? {
            fn slot(&mut self) -> $crate::json::Slot<'_, 'a> {
                $crate::json::Slot::Object(self)
            }
        }

        impl<'a> $crate::json::Members<'a> for $name$(<$a>)? {
            fn member(&mut self, key: $crate::json::Text<'a>) -> Option<&mut dyn $crate::json::Fill<'a>> {
                match &*key {
                    $($key => Some(&mut self.$field),)*
                    _ => None,
                }
            }
        }

        impl<'a> serde::Deserialize<'a> for $name$(<$a>)? {
            fn deserialize<D: serde::Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
                $crate::json::deserialize(input)
            }
        }
    )*};
}

/// Only this crate's own tests ask a view for its keys.
#[cfg(not(test))]
#[doc(hidden)]
#[macro_export]
macro_rules! view_paths {
    ($($view:tt)*) => {};
}

/// A string that points into the input unless it had escapes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Text<'a>(Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl PartialEq<&str> for Text<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self(Cow::Borrowed(text))
    }
}

impl From<String> for Text<'_> {
    fn from(text: String) -> Self {
        Self(Cow::Owned(text))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Borrow;

        impl<'de> Visitor<'de> for Borrow {
            type Value = Text<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(text.into())
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(text.to_owned().into())
            }
        }

        input.deserialize_str(Borrow)
    }
}

/// A list of strings, sorted so that a long one is quick to search.
#[derive(Clone, Debug, Default)]
pub struct TextSet<'a>(Vec<Text<'a>>);

impl TextSet<'_> {
    pub fn has(&self, text: &str) -> bool {
        self.0.binary_search_by(|member| (**member).cmp(text)).is_ok()
    }
}

impl<'a> Deref for TextSet<'a> {
    type Target = [Text<'a>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a> From<Vec<Text<'a>>> for TextSet<'a> {
    /// A heap sorts in a fraction of the code that one more kind of `sort` would add to the module.
    fn from(members: Vec<Text<'a>>) -> Self {
        Self(BinaryHeap::from(members).into_sorted_vec())
    }
}

impl<'a> Fill<'a> for TextSet<'a> {
    fn slot(&mut self) -> Slot<'_, 'a> {
        Slot::List(self)
    }
}

impl<'a> Items<'a> for TextSet<'a> {
    fn add(&mut self) -> Slot<'_, 'a> {
        self.0.add()
    }

    fn finish(&mut self) {
        *self = std::mem::take(&mut self.0).into();
    }
}

/// A small JSON object with arbitrary keys, such as labels, in the order written.
#[derive(Clone, Debug)]
pub struct Pairs<'a, V = Text<'a>>(pub Vec<(Text<'a>, V)>);

impl<V> Pairs<'_, V> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, key: &str) -> Option<&V> {
        // Label names share long prefixes, so their last byte tells them apart soonest.
        let is_key =
            |name: &str| name.len() == key.len() && name.as_bytes().last() == key.as_bytes().last() && name == key;
        self.0.iter().rev().find(|(name, _)| is_key(name)).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &V)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }
}

impl Pairs<'_> {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key).map(|value| &**value)
    }

    /// Whether every pair of `wanted` is among these.
    pub fn include(&self, wanted: &Pairs) -> bool {
        wanted.iter().all(|(key, value)| self.text(key) == Some(value))
    }
}

impl<V> Default for Pairs<'_, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'a, V: Fill<'a> + Default> Fill<'a> for Pairs<'a, V> {
    fn slot(&mut self) -> Slot<'_, 'a> {
        Slot::Object(self)
    }
}

impl<'a, V: Fill<'a> + Default> Members<'a> for Pairs<'a, V> {
    fn member(&mut self, key: Text<'a>) -> Option<&mut dyn Fill<'a>> {
        Some(&mut self.0.push_mut((key, V::default())).1)
    }
}

impl<'a, V: Fill<'a> + Default> Deserialize<'a> for Pairs<'a, V> {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        fill::deserialize(input)
    }
}
