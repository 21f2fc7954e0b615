//! JSON without a tree: borrowed views for reading, splices for writing.
//!
//! The module runs in a fresh instance under a deadline, so it reads only the fields it needs. It never
//! re-encodes what it does not change, which is how fields that it has never heard of survive.

mod cursor;
mod error;
mod fill;
#[cfg(test)]
mod paths;
mod skim;
mod splice;
mod views;

pub use cursor::value_at;
pub(crate) use cursor::{Cursor, for_each_item, items, members};
pub use error::{Unreadable, read};
pub(crate) use fill::Items;
pub use fill::{Fill, Members, Slot, Spelled, deserialize};
#[cfg(test)]
pub(crate) use paths::{Paths, paths_under};
pub use splice::{Edit, splice, text};
pub use views::Text;
pub(crate) use views::{Pairs, TextSet};

pub use crate::view;
