//! The size policy: one target in bytes on disk, for writes and compactions alike.

use datafusion::common::{Result, plan_err};

use crate::properties::{Properties, keys};

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
const UNITS: [&str; 6] = ["", "k", "m", "g", "t", "p"];

/// The sizes that one write or compaction works to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizes {
    pub target: u64,
    /// Smaller files are worth compacting.
    pub minimum: u64,
    /// Whether the table chose the target, and not the session.
    pub is_from_table: bool,
}

impl Sizes {
    /// The table's fixed target comes first, then its adaptive one, then the session's sizes.
    pub fn choose(table: &Properties, session_target: u64, session_minimum: Option<u64>) -> Result<Self> {
        Ok(match table.size(keys::TARGET)?.or(table.size(keys::ADAPTIVE_TARGET)?) {
            Some(target) => Self { target: target.max(1), minimum: target / 2, is_from_table: true },
            None => Self {
                target: session_target.max(1),
                minimum: session_minimum.unwrap_or(session_target / 2),
                is_from_table: false,
            },
        })
    }
}

/// The adaptive target to store for a table of `table_bytes`, or `None` to leave `stored` as it is.
///
/// A change of metadata fails other writers, so small moves are not stored.
pub fn adaptive_target(
    table_bytes: u64,
    stored: Option<u64>,
    bounds: (u64, u64),
    stop_at_max: bool,
) -> Option<u64> {
    let (min, max) = bounds;
    let (small, large) = (10 * GIB, 10 * 1024 * GIB);
    let share = (table_bytes.clamp(small, large) - small) as f64 / (large - small) as f64;
    let target = ((128.0 + share * (1024.0 - 128.0)).round() as u64 * MIB).max(min).min(max);
    let Some(stored) = stored else { return Some(target) };
    let has_moved = target.abs_diff(stored) >= stored / 20 || target == min || target == max;
    (target != stored && has_moved && !(stop_at_max && stored == max)).then_some(target)
}

/// Reads a byte string such as `128m`, for the setting `name`. A bare number counts `bare_unit` bytes.
pub fn parse_size(name: &str, text: &str, bare_unit: u64) -> Result<u64> {
    let lower = text.trim().to_lowercase();
    let (digits, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
    let scale = match unit.trim() {
        "" => Some(bare_unit),
        unit => {
            let letter = unit
                .strip_suffix("ib")
                .filter(|it| !it.is_empty())
                .or(unit.strip_suffix('b'))
                .unwrap_or(unit);
            UNITS.iter().position(|known| *known == letter).map(|power| 1 << (10 * power))
        }
    };
    match digits.parse::<u64>().ok().zip(scale).and_then(|(count, scale)| count.checked_mul(scale)) {
        Some(bytes) if bytes < 1 << 60 => Ok(bytes),
        _ => plan_err!("{name} must be a size such as 134217728b, 1024k, 128m or 1g, not '{text}'"),
    }
}

/// The shortest byte string for `bytes`.
pub fn format_size(bytes: u64) -> String {
    match (bytes.trailing_zeros() as usize / 10).min(UNITS.len() - 1) {
        power if power == 0 || bytes == 0 => format!("{bytes}b"),
        power => format!("{}{}", bytes >> (10 * power), UNITS[power]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_strings() {
        for text in ["1073741824b", "1048576K", "1024m", "1g", "1024 MB", "1GiB", "1073741824"] {
            assert_eq!(parse_size("x", text, 1).unwrap(), GIB, "{text}");
        }
        for text in ["", "m", "-1", "1.5g", "1x", "1ib", "99999999999t"] {
            assert!(parse_size("x", text, 1).is_err(), "{text}");
        }
        assert_eq!(parse_size("x", "2", MIB).unwrap(), 2 * MIB);
        assert_eq!([0, 1000, 576 * MIB, GIB].map(format_size), ["0b", "1000b", "576m", "1g"]);
    }

    #[test]
    fn the_adaptive_target_rises_with_the_table_and_ignores_small_moves() {
        let target = |gib, stored: Option<u64>, stop| {
            adaptive_target(gib * GIB, stored.map(|it| it * MIB), (128 * MIB, GIB), stop).map(|it| it / MIB)
        };
        assert_eq!([1, 5 * 1024, 20 * 1024].map(|gib| target(gib, None, true)), [128, 576, 1024].map(Some));
        assert_eq!(target(5 * 1024, Some(560), true), None);
        assert_eq!(target(5 * 1024, Some(500), true), Some(576));
        assert_eq!(target(20 * 1024, Some(1020), true), Some(1024));
        assert_eq!(target(1, Some(1024), true), None);
        assert_eq!(target(1, Some(1024), false), Some(128));
    }
}
