//! Gathers keys from a stream of columns, in memory of a few times a budget.

use arrow::array::Array;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

use crate::bitmap::Bitmap;
use crate::domain::{Key, KeyColumn};
use crate::keys::{AnySet, Keys, invalid};
use crate::set::KeySet;

/// The most keys that are remembered in order to drop their repeats.
const RECENT: usize = 1 << 14;

#[derive(Debug)]
pub struct KeyCollector {
    keys: Keys,
    budget: usize,
    /// Integers go here while they lie close together, which spares sorting them.
    dense: Bitmap,
    rows: usize,
    integers: Unsorted<i64>,
    wide: Unsorted<i128>,
    strings: Unsorted<Vec<u8>>,
}

/// Keys as they came, without most repeats, which would be costly to sort.
#[derive(Debug, Default)]
struct Unsorted<K> {
    keys: Vec<K>,
    bytes: usize,
    /// By hash, the position in `keys` of the latest such key.
    recent: Vec<u32>,
}

impl Keys {
    /// Exactly the values of `column`.
    pub fn of(column: &dyn Array) -> Result<Self, ArrowError> {
        let mut collector = KeyCollector::new(column.data_type(), usize::MAX)?;
        collector.insert(column)?;
        Ok(collector.finish())
    }
}

impl KeyCollector {
    pub fn new(kind: &DataType, budget: usize) -> Result<Self, ArrowError> {
        let set = match KeyColumn::of(&arrow::array::new_empty_array(kind)) {
            Some(KeyColumn::Integers(_)) => AnySet::Integers(KeySet::Exact(Vec::new())),
            Some(KeyColumn::Wide(_)) => AnySet::Wide(KeySet::Exact(Vec::new())),
            Some(KeyColumn::Strings(_)) => AnySet::Strings(KeySet::Exact(Vec::new())),
            None => return Err(invalid(format!("a filter cannot hold keys of type {kind}"))),
        };
        let keys = Keys { set, dense: None, has_null: false };
        Ok(Self {
            keys,
            budget,
            dense: Bitmap::default(),
            rows: 0,
            integers: Unsorted::default(),
            wide: Unsorted::default(),
            strings: Unsorted::default(),
        })
    }

    pub fn insert(&mut self, column: &dyn Array) -> Result<(), ArrowError> {
        match (KeyColumn::of(column), &self.keys.set) {
            (Some(KeyColumn::Integers(values)), AnySet::Integers(_)) => {
                let valid =
                    column.nulls().map(|it| it.valid_indices().map(|row| values[row]).collect::<Vec<_>>());
                self.rows += column.len();
                if !self.dense.add(valid.as_deref().unwrap_or(&values), self.rows) {
                    self.integers.add(column, |row| &values[row])
                }
            }
            (Some(KeyColumn::Wide(values)), AnySet::Wide(_)) => self.wide.add(column, |row| &values[row]),
            (Some(KeyColumn::Strings(values)), AnySet::Strings(_)) => {
                self.strings.add(column, |row| values[row])
            }
            _ => return Err(invalid(format!("keys of type {} do not fit this filter", column.data_type()))),
        }
        self.keys.has_null |= column.null_count() > 0;
        if self.integers.bytes + self.wide.bytes + self.strings.bytes > self.budget {
            self.flush();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Keys {
        self.flush();
        self.dense.trim();
        self.keys.unite(Some(self.dense).filter(|it| !it.words.is_empty()));
        self.keys.shrink(self.budget, true);
        self.keys
    }

    fn flush(&mut self) {
        match &mut self.keys.set {
            AnySet::Integers(set) => set.extend(std::mem::take(&mut self.integers).keys),
            AnySet::Wide(set) => set.extend(std::mem::take(&mut self.wide).keys),
            AnySet::Strings(set) => set.extend(std::mem::take(&mut self.strings).keys),
        }
        self.keys.unite(None);
        self.keys.shrink(self.budget, true);
    }
}

impl<K: Key> Unsorted<K> {
    fn add<'a>(&mut self, column: &dyn Array, value: impl Fn(usize) -> &'a K::View)
    where
        K::View: 'a,
    {
        let slots = (4 * (self.keys.len() + column.len())).next_power_of_two().min(RECENT);
        self.recent.resize(slots, 0);
        let nulls = column.nulls();
        for value in (0..column.len()).filter(|&row| nulls.is_none_or(|it| it.is_valid(row))).map(value) {
            let latest = &mut self.recent[(K::hash(value) >> 32) as usize & (slots - 1)];
            if self.keys.get(*latest as usize).is_none_or(|key| key.borrow() != value) {
                *latest = self.keys.len() as u32;
                let key = value.to_owned();
                self.bytes += key.bytes();
                self.keys.push(key);
            }
        }
    }
}
