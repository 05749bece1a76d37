//! Spark's functions on dates that no library has.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{DatePart, date_part};
use arrow::datatypes::{DataType, Int32Type};
use datafusion::logical_expr::ScalarUDF;

use super::{Typing, function};

/// Each function's part of the date, and what Spark adds to Arrow's count.
const PARTS: [(&str, DatePart, i32); 8] = [
    ("year", DatePart::Year, 0),
    ("quarter", DatePart::Quarter, 0),
    ("month", DatePart::Month, 0),
    ("weekofyear", DatePart::WeekISO, 0),
    ("day", DatePart::Day, 0),
    ("dayofmonth", DatePart::Day, 0),
    ("dayofweek", DatePart::DayOfWeekSunday0, 1),
    ("dayofyear", DatePart::DayOfYear, 0),
];

pub(super) fn all() -> Vec<Arc<ScalarUDF>> {
    let part = |(name, part, offset)| {
        function(name, part_types, move |call| {
            let parts = date_part(&call.args[0].to_array(call.number_rows)?, part)?;
            Ok((Arc::new(parts.as_primitive::<Int32Type>().unary::<_, Int32Type>(|it| it + offset))
                as ArrayRef)
                .into())
        })
    };
    PARTS.map(part).into()
}

fn part_types(given: &[DataType]) -> Typing {
    match given {
        [DataType::Date32 | DataType::Timestamp(..)] => Some((given.to_vec(), DataType::Int32)),
        [other] if other.is_string() || other.is_null() => Some((vec![DataType::Date32], DataType::Int32)),
        _ => None,
    }
}
