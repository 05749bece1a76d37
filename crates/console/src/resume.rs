//! What to leave out of a script after runs that have failed or were cancelled half-way.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::Deserialize;
use weir_coordinator::Reach;

/// Past this many, the writes of earlier runs are forgotten.
const MAX_WRITES: usize = 20_000;

/// A statement, whatever its spaces and comments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint(u64);

impl Fingerprint {
    pub(crate) fn of(sql: &str) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(weir_spark_sql::normalized(sql)))
    }
}

/// What such runs have done.
#[derive(Default)]
pub(crate) struct Unfinished {
    /// How often each write has committed in them.
    writes: HashMap<Fingerprint, usize>,
    /// The statements of the latest, up to the last that took effect. It is empty once another has changed something.
    latest: Vec<Fingerprint>,
}

/// What the user has said about writes that have committed before.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Repeat {
    Skip,
    All,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Decision {
    /// The script has nothing to do with those runs.
    Unrelated,
    /// It goes on after so many statements.
    Continue(usize),
    /// It starts over, without the writes at these positions.
    Restart(Vec<usize>),
    /// These have committed, but may be meant to run again.
    Ask(Vec<usize>),
}

impl Unfinished {
    pub(crate) fn decide(&self, script: &[Fingerprint], choice: Option<Repeat>) -> Decision {
        let mut writes = self.writes.clone();
        let mut is_repeated =
            |it| writes.get_mut(it).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
        let repeated: Vec<_> = (0..script.len()).filter(|&at| is_repeated(&script[at])).collect();
        let done = self.latest.len();
        match choice {
            Some(Repeat::All) => Decision::Restart(Vec::new()),
            Some(Repeat::Skip) => Decision::Restart(repeated),
            None if done > 0 && script.starts_with(&self.latest) && repeated.iter().all(|at| *at < done) => {
                Decision::Continue(done)
            }
            None if repeated.is_empty() => Decision::Unrelated,
            None => Decision::Ask(repeated),
        }
    }

    /// Something has changed, so no script goes on without asking.
    pub(crate) fn disturb(&mut self) {
        self.latest.clear();
    }

    /// A run has ended early. Each statement before that comes with what it may change, and with whether it ran.
    pub(crate) fn break_off(&mut self, done: &[(Fingerprint, Reach, bool)]) {
        if self.writes.len() > MAX_WRITES {
            self.writes.clear();
        }
        for (write, ..) in done.iter().filter(|it| it.1 == Reach::Storage && it.2) {
            *self.writes.entry(*write).or_default() += 1;
        }
        if let Some(last) = done.iter().rposition(|it| it.1 != Reach::Nothing) {
            self.latest = done[..=last].iter().map(|it| it.0).collect();
        }
    }

    /// `script` has run to its end.
    pub(crate) fn complete(&mut self, script: &[Fingerprint]) {
        for statement in script {
            self.writes.remove(statement);
        }
        self.disturb();
    }
}

#[cfg(test)]
mod tests {
    use super::Decision::*;
    use super::*;

    /// After the runs that are `done`. Statements that start with `w` write, and those with `s` change the session.
    fn decide(done: &[&str], script: &str, choice: Option<Repeat>) -> Decision {
        let reach = |sql: &str| match &sql[..1] {
            "w" => Reach::Storage,
            "s" => Reach::Session,
            _ => Reach::Nothing,
        };
        let mut unfinished = Unfinished::default();
        for run in done {
            unfinished.break_off(
                &run.split(' ').map(|sql| (Fingerprint::of(sql), reach(sql), true)).collect::<Vec<_>>(),
            );
        }
        unfinished.decide(&script.split(' ').map(Fingerprint::of).collect::<Vec<_>>(), choice)
    }

    #[test]
    fn only_a_plain_continuation_is_skipped_unasked() {
        assert_eq!(decide(&["w1 s1 q1"], "W1/**/ s1 q1 w2", None), Continue(2));
        assert_eq!(decide(&["w1 w1", "q1"], "w1 w1 w1", None), Continue(2));
        assert_eq!(decide(&["w1 w2"], "w9 w2 w3", None), Ask(vec![1]));
        assert_eq!(decide(&["w1 w2"], "w1", None), Ask(vec![0]));
        assert_eq!(decide(&["s1 w1", "s2"], "s1 w1 w1", None), Ask(vec![1]));
        assert_eq!(decide(&["w1", "w2"], "w2 w1", None), Ask(vec![0, 1]));
        assert_eq!(decide(&["w1", "w2"], "s1 w1 w2 w1", Some(Repeat::Skip)), Restart(vec![1, 2]));
        assert_eq!(decide(&["w1"], "w1 w2", Some(Repeat::All)), Restart(vec![]));
        assert_eq!(decide(&["s1 w1"], "s1 q1", None), Unrelated);
    }
}
