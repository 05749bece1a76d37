//! What other commits have done to the files of a version.

use std::collections::HashMap;

use datafusion::common::Result;
use weir_delta::Snapshot;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    Kept,
    /// It has another deletion vector, and this position in the later version.
    Masked(usize),
    Removed,
}

pub(crate) struct Difference {
    /// For each file of the earlier version.
    pub(crate) fates: Vec<Fate>,
    /// The files that only the later version has.
    pub(crate) added: Vec<usize>,
}

impl Difference {
    pub(crate) fn between(earlier: &Snapshot, later: &Snapshot) -> Result<Self> {
        let (old, new) = (&earlier.files, &later.files);
        let places: HashMap<&str, usize> = (0..new.len()).map(|file| (new.path(file), file)).collect();
        let (mut fates, mut is_known) = (Vec::new(), vec![false; new.len()]);
        for file in 0..old.len() {
            let Some(&place) = places.get(old.path(file)) else {
                fates.push(Fate::Removed);
                continue;
            };
            is_known[place] = true;
            let is_same = old.deleted_rows(file) + new.deleted_rows(place) == 0
                || old.add_without_stats(file)?.deletion_vector
                    == new.add_without_stats(place)?.deletion_vector;
            fates.push(if is_same { Fate::Kept } else { Fate::Masked(place) });
        }
        Ok(Self { fates, added: (0..new.len()).filter(|&file| !is_known[file]).collect() })
    }
}
