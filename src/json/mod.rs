//! JSON without a tree: borrowed views for reading, splices for writing.
//!
//! The module runs in a fresh instance under a deadline, so it reads only the fields it needs. It never
//! re-encodes what it does not change, which is how fields that it has never heard of survive.

mod error;
mod items;
mod splice;
mod view;

pub use error::{Unreadable, read};
pub use items::for_each_item;
pub use splice::{Edit, splice, value_at};
pub(crate) use view::view;
pub use view::{Pairs, Text, TextSet};
