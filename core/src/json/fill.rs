//! One reader for all views.
//!
//! Code that is generic over each view, as `derive(Deserialize)` writes it, would be a fifth of the module. So a view
//! only says where each key's value goes, and this walks the JSON.

use std::fmt;

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Unexpected, Visitor,
};
use serde_json::{Value, value::RawValue};

use super::Text;

/// Something that a JSON value can be read into.
#[doc(hidden)]
pub trait Fill<'a>: Clear {
    fn slot(&mut self) -> Slot<'_, 'a>;
}

pub trait Clear {
    fn clear(&mut self);
}

impl<T: Default> Clear for T {
    fn clear(&mut self) {
        *self = T::default();
    }
}

#[doc(hidden)]
pub enum Slot<'s, 'a> {
    Text(&'s mut Text<'a>),
    Flag(&'s mut bool),
    Small(&'s mut i32),
    Large(&'s mut i64),
    Spelled(&'s mut dyn Spelled),
    Any(&'s mut Value),
    Raw(&'s mut Option<&'a RawValue>),
    Object(&'s mut dyn Members<'a>),
    List(&'s mut dyn Items<'a>),
    Skip,
}

/// A value that may be written as a string or as a number.
#[doc(hidden)]
pub trait Spelled {
    fn expecting(&self) -> &'static str;
    fn read(&mut self, text: &str) -> Option<()>;
}

#[doc(hidden)]
pub trait Members<'a> {
    /// `None` skips the value.
    fn member(&mut self, key: Text<'a>) -> Option<&mut dyn Fill<'a>>;
}

#[doc(hidden)]
pub trait Items<'a> {
    fn add(&mut self) -> Slot<'_, 'a>;
    fn finish(&mut self) {}
}

macro_rules! scalars {
    ($($type:ty => $slot:ident,)*) => {$(
        impl<'a> Fill<'a> for $type {
            fn slot(&mut self) -> Slot<'_, 'a> {
                Slot::$slot(self)
            }
        }
    )*};
}

scalars! {
    Text<'a> => Text,
    bool => Flag,
    i32 => Small,
    i64 => Large,
    Value => Any,
    Option<&'a RawValue> => Raw,
}

impl<'a> Fill<'a> for IgnoredAny {
    fn slot(&mut self) -> Slot<'_, 'a> {
        Slot::Skip
    }
}

impl<'a, T: Fill<'a> + Default> Fill<'a> for Option<T> {
    fn slot(&mut self) -> Slot<'_, 'a> {
        self.get_or_insert_default().slot()
    }
}

impl<'a, T: Fill<'a> + Default> Fill<'a> for Vec<T> {
    fn slot(&mut self) -> Slot<'_, 'a> {
        Slot::List(self)
    }
}

impl<'a, T: Fill<'a> + Default> Items<'a> for Vec<T> {
    fn add(&mut self) -> Slot<'_, 'a> {
        self.push_mut(T::default()).slot()
    }
}

/// What a view's `Deserialize` comes to.
pub fn deserialize<'a, T: Fill<'a> + Default, D: Deserializer<'a>>(input: D) -> Result<T, D::Error> {
    let mut view = T::default();
    view.slot().deserialize(input).map(|()| view)
}

impl<'a> DeserializeSeed<'a> for Slot<'_, 'a> {
    type Value = ();

    #[inline(never)]
    fn deserialize<D: Deserializer<'a>>(self, input: D) -> Result<(), D::Error> {
        match self {
            Self::Text(text) => *text = Text::deserialize(input)?,
            Self::Flag(flag) => *flag = bool::deserialize(input)?,
            Self::Small(number) => *number = i32::deserialize(input)?,
            Self::Large(number) => *number = i64::deserialize(input)?,
            Self::Spelled(value) => input.deserialize_any(value)?,
            Self::Any(value) => *value = Value::deserialize(input)?,
            Self::Raw(raw) => *raw = Some(<&RawValue>::deserialize(input)?),
            Self::Object(members) => input.deserialize_map(members)?,
            Self::List(items) => input.deserialize_seq(items)?,
            Self::Skip => drop(IgnoredAny::deserialize(input)?),
        }
        Ok(())
    }
}

impl<'a> Visitor<'a> for &mut dyn Members<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(key) = map.next_key()? {
            match self.member(key) {
                Some(member) => map.next_value_seed(Member(member))?,
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

/// As for the API server, `null` means absent, and the last of two equal keys wins.
struct Member<'m, 'a>(&'m mut dyn Fill<'a>);

impl<'a> DeserializeSeed<'a> for Member<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, input: D) -> Result<(), D::Error> {
        self.0.clear();
        input.deserialize_option(self)
    }
}

impl<'a> Visitor<'a> for Member<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'a>>(self, input: D) -> Result<(), D::Error> {
        self.0.slot().deserialize(input)
    }
}

impl<'a> Visitor<'a> for &mut dyn Items<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut list: S) -> Result<(), S::Error> {
        while list.next_element_seed(Item(self))?.is_some() {}
        self.finish();
        Ok(())
    }
}

/// Adds its item only once there is known to be one.
struct Item<'i, 'a>(&'i mut dyn Items<'a>);

impl<'a> DeserializeSeed<'a> for Item<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, input: D) -> Result<(), D::Error> {
        self.0.add().deserialize(input)
    }
}

impl Visitor<'_> for &mut dyn Spelled {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(Spelled::expecting(&**self))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.read(text).ok_or_else(|| E::invalid_value(Unexpected::Other("text"), &self))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        self.visit_str(&super::text(&number.into()))
    }
}
