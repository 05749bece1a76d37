//! Finds names in any letter case, and quickly if they come in the same order as before.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub(crate) struct Names {
    list: Vec<String>,
    places: HashMap<String, usize>,
    /// For each name, the one that was asked for after it the last time.
    successors: Vec<usize>,
    latest: usize,
}

impl Names {
    pub(crate) fn list(&self) -> &[String] {
        &self.list
    }

    pub(crate) fn find(&mut self, name: &str) -> Option<usize> {
        let likely = self.successors.get_mut(self.latest)?;
        if self.list[*likely] != name {
            *likely = *self.places.get(name).or_else(|| self.places.get(&name.to_lowercase()))?;
        }
        self.latest = *likely;
        Some(self.latest)
    }

    /// Adds a name at the end.
    pub(crate) fn push(&mut self, name: &str) {
        self.places.entry(name.to_lowercase()).or_insert(self.list.len());
        self.list.push(name.into());
        self.successors.push(0);
    }
}

impl<T: AsRef<str>> FromIterator<T> for Names {
    fn from_iter<I: IntoIterator<Item = T>>(list: I) -> Self {
        let mut names = Self::default();
        list.into_iter().for_each(|name| names.push(name.as_ref()));
        names
    }
}

impl From<Vec<String>> for Names {
    fn from(list: Vec<String>) -> Self {
        list.iter().collect()
    }
}

impl From<Names> for Vec<String> {
    fn from(names: Names) -> Self {
        names.list
    }
}
