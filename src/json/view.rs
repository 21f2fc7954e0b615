//! The building blocks of borrowed views.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};

/// Declares structs that read some keys of a JSON object and skip the rest.
///
/// These follow the API server where `derive(Deserialize)` would not: `null` means absent, the last of two
/// equal keys wins, and an array is not an object. They also compile to half the code.
macro_rules! view {
    ($($(#[$meta:meta])* struct $name:ident $(<$a:lifetime>)? { $($key:literal $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default)]
        pub struct $name$(<$a>)? { $(pub $field: $type,)* }

        #[cfg(test)]
        impl$(<$a>)? $crate::json::Paths for $name$(<$a>)? {
            fn paths() -> Vec<String> {
                [$($crate::json::paths_under::<$type>($key),)*].concat()
            }
        }

        impl<'de $(: $a, $a)?> serde::Deserialize<'de> for $name$(<$a>)? {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                struct Fields<T>(std::marker::PhantomData<T>);

                impl<'de $(: $a, $a)?> serde::de::Visitor<'de> for Fields<$name$(<$a>)?> {
                    type Value = $name$(<$a>)?;

                    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                        f.write_str("an object")
                    }

                    fn visit_map<M: serde::de::MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                        let mut out = $name::default();
                        while let Some(key) = map.next_key::<$crate::json::Text>()? {
                            match &*key {
                                $($key => out.$field = map.next_value::<Option<_>>()?.unwrap_or_default(),)*
                                _ => drop(map.next_value::<serde::de::IgnoredAny>()?),
                            }
                        }
                        Ok(out)
                    }
                }

                input.deserialize_map(Fields::<Self>(std::marker::PhantomData))
            }
        }
    )*};
}
pub(crate) use view;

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
    fn from(mut members: Vec<Text<'a>>) -> Self {
        members.sort_unstable();
        Self(members)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for TextSet<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Vec::deserialize(input).map(Self::from)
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

impl<'de: 'a, 'a, V: Deserialize<'de> + Default> Deserialize<'de> for Pairs<'a, V> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Collect<V>(PhantomData<V>);

        impl<'de, V: Deserialize<'de> + Default> Visitor<'de> for Collect<V> {
            type Value = Vec<(Text<'de>, V)>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                let mut pairs = Vec::with_capacity(8);
                while let Some((key, value)) = map.next_entry::<Text, Option<V>>()? {
                    pairs.push((key, value.unwrap_or_default()));
                }
                Ok(pairs)
            }
        }

        input.deserialize_map(Collect(PhantomData)).map(|pairs| Self(pairs))
    }
}
