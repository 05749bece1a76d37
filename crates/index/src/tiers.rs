//! Chooses the segments of an index to merge.

use itertools::Itertools;

/// A merge reads a piece of every part for each part that it writes, so its requests grow with the square of this.
pub const MAX_SEGMENT_ENTRIES: u64 = 1 << 29;
/// After a write, segments of like size are merged once a look-up would read so many of their parts.
const FAN_IN: u64 = 16;
/// Below this, all sizes are alike.
const SMALL_ENTRIES: u64 = 1 << 14;
/// A merge of up to this many takes seconds.
const QUICK_ENTRIES: u64 = 1 << 26;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion {
    Write,
    Optimize,
    /// No key of a file that has left the table may stay.
    Erase,
}

/// What counts of a segment that still covers some file.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub entries: u64,
    pub depth: usize,
    /// The fraction of its files that have left the table.
    pub dead: f64,
}

/// Positions in `segments`. Each group becomes one segment.
pub fn groups_to_merge(segments: &[Standing], occasion: Occasion) -> Vec<Vec<usize>> {
    let by_size = (0..segments.len()).sorted_by_key(|&at| segments[at].entries).collect_vec();
    let entries = |group: &[usize]| group.iter().map(|&at| segments[at].entries).fold(0, u64::saturating_add);
    let depth = |group: &[usize]| group.iter().map(|&at| segments[at].depth as u64).sum::<u64>();
    let chosen: Vec<usize> = match occasion {
        Occasion::Write => {
            let tier = |at: usize| (segments[at].entries / SMALL_ENTRIES).max(1).ilog(FAN_IN);
            let tiers = by_size.chunk_by(|&a, &b| tier(a) == tier(b));
            return tiers
                .filter(|it| depth(it) >= FAN_IN && entries(it) <= QUICK_ENTRIES)
                .map_into()
                .collect();
        }
        Occasion::Erase => by_size.into_iter().filter(|&at| segments[at].dead > 0.0).collect(),
        Occasion::Optimize => {
            // A large segment waits until the smaller ones together are a quarter of its size.
            let is_due = |&(place, &at): &(usize, &usize)| {
                let Standing { entries: own, depth, dead } = segments[at];
                let is_outweighed = own <= MAX_SEGMENT_ENTRIES / 2 && own / 4 <= entries(&by_size[..place]);
                own <= QUICK_ENTRIES || is_outweighed || depth > 1 || dead > 0.2
            };
            by_size.iter().enumerate().filter(is_due).map(|it| *it.1).collect()
        }
    };
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for at in chosen {
        match groups.last_mut() {
            Some(group) if entries(group).saturating_add(segments[at].entries) <= MAX_SEGMENT_ENTRIES => {
                group.push(at)
            }
            _ => groups.push(vec![at]),
        }
    }
    groups.retain(|group| depth(group) > 1 || segments[group[0]].dead > 0.0);
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clean(entries: u64) -> Standing {
        Standing { entries, depth: 1, dead: 0.0 }
    }

    #[test]
    fn a_merge_is_paid_for_by_what_it_saves() {
        use Occasion::*;
        let (large, worn) = (clean(200_000_000), Standing { dead: 0.01, ..clean(200_000_000) });
        let many = |count: usize| [vec![large], vec![clean(1000); count]].concat();
        let cases: [(Vec<Standing>, Occasion, Vec<Vec<usize>>); 8] = [
            (many(15), Write, vec![]),
            (many(16), Write, vec![(1..=16).collect()]),
            (many(2), Optimize, vec![vec![1, 2]]),
            (vec![clean(5)], Optimize, vec![]),
            (vec![Standing { depth: 2, ..large }], Optimize, vec![vec![0]]),
            (vec![large, clean(60_000_000)], Optimize, vec![vec![1, 0]]),
            (vec![worn, clean(5)], Optimize, vec![]),
            (vec![worn, clean(5), worn, worn], Erase, vec![vec![0, 2], vec![3]]),
        ];
        for (segments, occasion, expected) in cases {
            assert_eq!(groups_to_merge(&segments, occasion), expected, "{occasion:?} of {segments:?}");
        }
    }
}
