//! Grouping by value.

use crate::predicates::Id;

/// The indices of `ids`, grouped by equal id and in the order of the ids. Each `None` is a group of its own.
pub fn groups(ids: impl Iterator<Item = Option<Id>>) -> Vec<Vec<usize>> {
    let (mut keyed, mut groups) = (Vec::new(), Vec::new());
    for (index, id) in ids.enumerate() {
        match id {
            Some(id) => keyed.push((id, index)),
            None => groups.push(vec![index]),
        }
    }
    keyed.sort_unstable();
    groups.extend(keyed.chunk_by(|a, b| a.0 == b.0).map(|group| group.iter().map(|(_, index)| *index).collect()));
    groups
}

pub fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut distinct = Vec::new();
    for name in names {
        if !distinct.contains(&name) {
            distinct.push(name);
        }
    }
    distinct
}

/// The entry for `key` in a list that is kept sorted. A map would cost the module its code once more for each type.
pub fn entry<K: Ord + Copy, V: Default>(list: &mut Vec<(K, V)>, key: K) -> Option<&mut V> {
    let at = list.partition_point(|(other, _)| *other < key);
    if list.get(at).is_none_or(|(other, _)| *other != key) {
        list.insert(at, (key, V::default()));
    }
    list.get_mut(at).map(|(_, value)| value)
}

/// The value of `key` in a list that [`entry`] made.
pub fn find<K: Ord + Copy, V>(list: &[(K, V)], key: K) -> Option<&V> {
    list.get(list.binary_search_by_key(&key, |(key, _)| *key).ok()?).map(|(_, value)| value)
}
