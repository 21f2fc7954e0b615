//! Typed access to one place in the settings, with errors that name the key and what is allowed.

use std::fmt;

use serde_json::Value;

use crate::{finding::shown, json};

/// Why settings were refused. The text names the key and what is allowed there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidSettings(pub(crate) String);

impl fmt::Display for InvalidSettings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for InvalidSettings {}

pub type Parsed<T> = Result<T, InvalidSettings>;

/// A value and the way to it. `null` reads as absent, as an empty YAML key does.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    parent: Option<&'a Place<'a>>,
    step: Step<'a>,
    pub value: &'a Value,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

impl<'a> Place<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { parent: None, step: Step::Key("settings"), value }
    }

    pub fn at(&'a self, key: &'a str) -> Self {
        Self { parent: Some(self), step: Step::Key(key), value: self.value.get(key).unwrap_or(&Value::Null) }
    }

    fn path(&self) -> String {
        let above = self.parent.filter(|parent| parent.parent.is_some()).map(Place::path);
        match (above, self.step) {
            (Some(above), Step::Key(key)) => format!("{above}.{}", shown(key)),
            (None, Step::Key(key)) => shown(key).to_string(),
            (above, Step::Index(index)) => format!("{}[{index}]", above.unwrap_or_default()),
        }
    }

    pub fn invalid(&self, allowed: &str) -> InvalidSettings {
        let found = match self.value {
            Value::Null => "it is missing".into(),
            Value::String(text) => format!("found the text {}", shown(text)),
            Value::Array(items) => format!("found a list of {}", items.len()),
            Value::Object(_) => "found an object".into(),
            scalar => format!("found {}", json::text(scalar)),
        };
        InvalidSettings(format!("{} must be {allowed}; {found}", self.path()))
    }

    /// Checks that this is an object, or absent, with no other keys than `allowed`.
    pub fn with_keys(self, allowed: &[&str]) -> Parsed<Self> {
        match self.value {
            Value::Null => Ok(self),
            Value::Object(members) => match members.keys().find(|key| !allowed.contains(&key.as_str())) {
                None => Ok(self),
                Some(key) => Err(InvalidSettings(format!(
                    "unknown key {}; the keys allowed there are {}",
                    self.at(key).path(),
                    allowed.join(", ")
                ))),
            },
            _ => Err(self.invalid(&format!("an object with any of the keys {}", allowed.join(", ")))),
        }
    }

    /// Reads the value with `read`, or gives `default` if there is none.
    pub fn or<T>(self, default: T, read: impl FnOnce(Self) -> Parsed<T>) -> Parsed<T> {
        if self.value.is_null() { Ok(default) } else { read(self) }
    }

    pub fn flag(self, default: bool) -> Parsed<bool> {
        self.or(default, |place| place.value.as_bool().ok_or_else(|| place.invalid("true or false")))
    }

    pub fn number(self, least: i32) -> Parsed<i32> {
        let number = self.value.as_i64().and_then(|number| i32::try_from(number).ok());
        let allowed = || self.invalid(&format!("a whole number from {least} to {}", i32::MAX));
        number.filter(|number| *number >= least).ok_or_else(allowed)
    }

    #[inline(never)]
    pub fn text(self, allowed: &str, valid: fn(&str) -> bool) -> Parsed<String> {
        self.value.as_str().filter(|text| valid(text)).map(str::to_owned).ok_or_else(|| self.invalid(allowed))
    }

    pub fn choice<T: Copy>(self, options: &[(&str, T)]) -> Parsed<T> {
        let found = options.iter().find(|(name, _)| self.value.as_str() == Some(name));
        found.map(|(_, value)| *value).ok_or_else(|| self.not_among(&mut options.iter().map(|(name, _)| *name)))
    }

    fn not_among(&self, names: &mut dyn Iterator<Item = &str>) -> InvalidSettings {
        self.invalid(&format!("one of {}", Vec::from_iter(names).join(", ")))
    }

    /// As [`Self::choice`], with the first option as the default.
    pub fn choice_or_first<T: Copy>(self, options: &[(&str, T)]) -> Parsed<T> {
        match options.first() {
            Some((_, first)) if self.value.is_null() => Ok(*first),
            _ => self.choice(options),
        }
    }

    pub fn list<T>(self, read: impl Fn(Place) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut all = Vec::new();
        self.each(false, &mut |_, item| read(item).map(|it| all.push(it))).map(|()| all)
    }

    /// Reads an object whose keys are the user's own.
    pub fn entries<T>(self, read: impl Fn(&str, Place) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut all = Vec::new();
        self.each(true, &mut |key, member| read(key, member).map(|it| all.push(it))).map(|()| all)
    }

    /// Not generic, so that the module has this once.
    fn each(&self, is_object: bool, visit: &mut dyn FnMut(&str, Place) -> Parsed<()>) -> Parsed<()> {
        match (self.value, is_object) {
            (Value::Null, _) => Ok(()),
            (Value::Object(members), true) => members.keys().try_for_each(|key| visit(key, self.at(key))),
            (Value::Array(items), false) => (0..).zip(items).try_for_each(|(index, value)| {
                visit("", Place { parent: Some(self), step: Step::Index(index), value })
            }),
            _ => Err(self.invalid(if is_object { "an object" } else { "a list" })),
        }
    }
}
