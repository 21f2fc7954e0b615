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
mod view;

pub use cursor::{Cursor, for_each_item, items, members, value_at};
pub use error::{Unreadable, read};
pub use fill::{Fill, Members, Slot, Spelled, deserialize};
#[cfg(test)]
pub use paths::{Paths, paths_under};
pub use splice::{Edit, splice};
pub(crate) use view::view;
pub use view::{Pairs, Text, TextSet};
