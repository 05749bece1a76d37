//! Generated columns, identity columns and defaults, as a column's metadata declares them.

use datafusion_common::{Result, plan_err};

use super::Column;

pub const GENERATION: &str = "delta.generationExpression";
const DEFAULT: &str = "CURRENT_DEFAULT";
const START: &str = "delta.identity.start";
const STEP: &str = "delta.identity.step";
const ALLOWS_EXPLICIT_INSERT: &str = "delta.identity.allowExplicitInsert";
pub(super) const HIGH_WATER_MARK: &str = "delta.identity.highWaterMark";

impl Column {
    /// The SQL that computes the column, if it is a generated one.
    pub fn generation(&self) -> Option<&str> {
        self.metadata_str(GENERATION)
    }

    /// The SQL of the value that a new row gets where a statement gives none.
    pub fn default_value(&self) -> Option<&str> {
        self.metadata_str(DEFAULT)
    }

    pub fn set_default_value(&mut self, sql: Option<String>) {
        match sql {
            Some(sql) => self.metadata.insert(DEFAULT.into(), sql.into()),
            None => self.metadata.remove(DEFAULT),
        };
    }

    /// Whether the table computes the column where a statement leaves it out.
    pub fn is_derived(&self) -> bool {
        self.generation().is_some() || Identity::of(self).is_some()
    }
}

pub struct Identity {
    pub start: i128,
    /// The number of the next row.
    pub next: i128,
    pub step: i64,
    pub allows_explicit_insert: bool,
}

impl Identity {
    pub fn declare(column: &mut Column, start: i64, step: i64, allows_explicit_insert: bool) -> Result<()> {
        if step == 0 || column.kind.to_string() != "bigint" {
            return plan_err!(
                "the identity column {} must be a BIGINT, and its step cannot be 0",
                column.name
            );
        }
        column.metadata.extend([
            (START.into(), start.into()),
            (STEP.into(), step.into()),
            (ALLOWS_EXPLICIT_INSERT.into(), allows_explicit_insert.into()),
        ]);
        Ok(())
    }

    pub fn of(column: &Column) -> Option<Self> {
        let number = |key| column.metadata.get(key)?.as_i64();
        let (start, step) = (i128::from(number(START)?), number(STEP).filter(|step| *step != 0)?);
        // The first number of the series that lies past the high-water mark.
        let taken = number(HIGH_WATER_MARK).map_or(0, |mark| {
            ((i128::from(mark) - start) * i128::from(step.signum())).div_euclid(i128::from(step).abs()) + 1
        });
        let allows_explicit_insert =
            column.metadata.get(ALLOWS_EXPLICIT_INSERT).is_some_and(|it| *it == true);
        Some(Self { start, next: start + taken.max(0) * i128::from(step), step, allows_explicit_insert })
    }

    /// Records `last` as the last number that was handed out.
    pub fn set_high_water_mark(column: &mut Column, last: i64) {
        column.metadata.insert(HIGH_WATER_MARK.into(), last.into());
    }

    /// Gives `column` the high-water mark of `later`, so that no number is handed out twice.
    pub fn keep_high_water_mark(column: &mut Column, later: &Column) {
        column
            .metadata
            .extend(later.metadata.get(HIGH_WATER_MARK).map(|mark| (HIGH_WATER_MARK.into(), mark.clone())));
    }
}
