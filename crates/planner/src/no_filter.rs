//! Why a join gives no filter to a scan below it.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd)]
pub enum NoFilterReason {
    SwitchedOff,
    Recursive,
    KeptSide,
    BuildSide,
    NoKey,
    HiddenKey,
    TooManyKeys,
}

impl fmt::Display for NoFilterReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SwitchedOff => "Pruning is switched off: set weir.dynamicFilePruning = true.",
            Self::Recursive => "The joins of a recursive query run many times, so they make no filter.",
            Self::KeptSide => {
                "This kind of join (outer, anti, or a test for a match) must keep the rows of this table \
                 that have no match."
            }
            Self::BuildSide => "This table is on the smaller side of the join, which is read first.",
            Self::NoKey => "The join has no equality between a column of this table and the other side.",
            Self::HiddenKey => {
                "The join key is hidden by an expression, a limit or an aggregate: join on the plain column."
            }
            Self::TooManyKeys => "The other side of the join has too many keys for a filter to pay.",
        })
    }
}
