//! What to leave out of a script after a run of it has failed or was cancelled half-way.

use serde::Deserialize;
use weir_coordinator::Reach;

/// The statements that finished in such a run.
pub(crate) struct Unfinished {
    pub(crate) done: Vec<(String, Reach)>,
    /// Whether other statements have changed something since, or much time has passed.
    pub(crate) is_stale: bool,
}

/// What the user has said about writes that have committed before.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Repeat {
    Skip,
    All,
}

/// Each has the positions of statements.
#[derive(Debug, PartialEq)]
pub(crate) enum Decision {
    /// The script has nothing to do with that run.
    Unrelated,
    Skip(Vec<usize>),
    /// These have committed, but may be meant to run again.
    Ask(Vec<usize>),
}

impl Unfinished {
    pub(crate) fn decide(&self, script: &[&str], choice: Option<Repeat>) -> Decision {
        let effects = self.done.iter().rposition(|it| it.1 != Reach::Nothing).map_or(0, |last| last + 1);
        let goes_on = script.len() >= effects
            && self.done[..effects].iter().zip(script).all(|(done, sql)| done.0 == *sql);
        let mut writes = itertools::Itertools::counts(
            self.done.iter().filter(|it| it.1 == Reach::Storage).map(|it| &*it.0),
        );
        let mut is_repeated =
            |sql: &str| writes.get_mut(sql).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
        let repeated: Vec<_> = (0..script.len()).filter(|&at| is_repeated(script[at])).collect();
        match choice {
            Some(Repeat::All) => Decision::Skip(Vec::new()),
            _ if goes_on && !self.is_stale => Decision::Skip((0..effects).collect()),
            _ if repeated.is_empty() => Decision::Unrelated,
            Some(Repeat::Skip) => Decision::Skip(repeated),
            None => Decision::Ask(repeated),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Decision::*;
    use super::*;

    /// Statements that start with `w` write, and those with `s` change the session.
    fn decide(done: &str, is_stale: bool, script: &str, choice: Option<Repeat>) -> Decision {
        let reach = |sql: &str| match &sql[..1] {
            "w" => Reach::Storage,
            "s" => Reach::Session,
            _ => Reach::Nothing,
        };
        let done = done.split(' ').map(|sql| (sql.into(), reach(sql))).collect();
        Unfinished { done, is_stale }.decide(&script.split(' ').collect::<Vec<_>>(), choice)
    }

    #[test]
    fn only_a_plain_continuation_is_skipped_unasked() {
        assert_eq!(decide("w1 s1 q1", false, "w1 s1 q1 w2", None), Skip(vec![0, 1]));
        assert_eq!(decide("w1 w1", false, "w1 w1 w1", None), Skip(vec![0, 1]));
        assert_eq!(decide("w1 w2", false, "w9 w2 w3", None), Ask(vec![1]));
        assert_eq!(decide("w1 w2", false, "w1", None), Ask(vec![0]));
        assert_eq!(decide("s1 w1", true, "s1 w1 w1", None), Ask(vec![1]));
        assert_eq!(decide("s1 w1", true, "s1 w1 w1", Some(Repeat::Skip)), Skip(vec![1]));
        assert_eq!(decide("w1", false, "w1 w2", Some(Repeat::All)), Skip(vec![]));
        assert_eq!(decide("s1 w1", false, "s1 q1", None), Unrelated);
    }
}
