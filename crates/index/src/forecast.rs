//! Says from the hits of a sample of the keys whether looking up all of them would skip anything.

/// An index is of no use once the keys lie in these fractions of both the files and the blocks. Pages are
/// larger than blocks, so with a third of the blocks few pages are spared.
const MOST_FILES: f64 = 0.75;
const MOST_BLOCKS: f64 = 0.35;

/// What is to be read without the index.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extent {
    pub(crate) files: u64,
    pub(crate) blocks: u64,
    pub(crate) bytes: u64,
}

impl Extent {
    pub(crate) fn is_mostly(&self, files: f64, blocks: f64) -> bool {
        files > MOST_FILES * self.files as f64 && blocks > MOST_BLOCKS * self.blocks as f64
    }

    /// Whether keys would hit most of it, if one in `step` of them has these `hits` in each file that they hit.
    pub(crate) fn would_be_mostly_hit(&self, hits: &[usize], step: usize) -> bool {
        let with = |count: usize| hits.iter().filter(|&&it| it == count).count() as f64;
        // Chao's estimate of the files that the keys are drawn from: many that were hit once speak of many more.
        let unseen = with(1) * (with(1) - 1.0).max(0.0) / (2.0 * (with(2) + 1.0));
        let files = (hits.len() as f64 + unseen).min(self.files as f64).max(1.0);
        let all = (hits.iter().sum::<usize>() * step) as f64;
        let hit = |places: f64| places * (1.0 - (-all / places).exp());
        self.is_mostly(hit(files), hit(self.blocks.max(1) as f64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_is_left_alone_only_where_it_would_skip_little() {
        let table = Extent { files: 200, blocks: 20_000, bytes: 0 };
        let scattered = [vec![1; 70], vec![2; 45], vec![3; 32]].concat();
        let cases = [
            ("new keys", vec![], 1000, false),
            ("many keys of three files", vec![85; 3], 1000, false),
            ("two thousand keys anywhere", scattered.clone(), 8, false),
            ("fifty thousand keys anywhere", scattered, 200, true),
        ];
        for (what, hits, step, expected) in cases {
            assert_eq!(table.would_be_mostly_hit(&hits, step), expected, "{what}");
        }
    }
}
