//! Variants as JSON, spelled as Spark spells them.

use arrow::array::{Array, StringViewArray, StringViewBuilder};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::NaiveDateTime;
use datafusion_common::Result;
use parquet_variant::Variant;
use weir_delta::Zone;
use weir_delta::text::java_float;

use super::column::nodes_of;
use super::node::{Content, Node};
use crate::json_text::{write_name, write_string};

pub(crate) fn json_of(variants: &dyn Array, zone: Zone) -> Result<StringViewArray> {
    let mut texts = StringViewBuilder::new();
    for node in nodes_of(variants) {
        match node {
            Some(node) => texts.try_append_value(json_text(node, zone)?)?,
            None => texts.append_null(),
        }
    }
    Ok(texts.finish())
}

pub(super) fn json_text(node: Node, zone: Zone) -> Result<String> {
    let mut text = String::new();
    write(node, zone, &mut text).map(|()| text)
}

fn write(node: Node, zone: Zone, out: &mut String) -> Result<()> {
    match node.content()? {
        Content::Object(members) => {
            out.push('{');
            for (key, value) in members.entries()? {
                write_name(key, out);
                write(value, zone, out)?;
            }
            out.push('}');
        }
        Content::Array(items) => {
            out.push('[');
            for (at, item) in items.values()?.into_iter().enumerate() {
                out.push_str(if at == 0 { "" } else { "," });
                write(item, zone, out)?;
            }
            out.push(']');
        }
        Content::Scalar(value) => match spelled(&value, zone) {
            (text, true) => write_string(&text, out),
            (text, false) => out.push_str(&text),
        },
    }
    Ok(())
}

/// The text of a scalar, and whether JSON has it in quotes.
pub(super) fn spelled(value: &Variant, zone: Zone) -> (String, bool) {
    let trimmed = |text: String| text.trim_end_matches('0').trim_end_matches('.').to_owned();
    let local = |time: NaiveDateTime| trimmed(time.format("%Y-%m-%d %H:%M:%S%.9f").to_string());
    let text = match value {
        Variant::Null => return ("null".into(), false),
        Variant::BooleanTrue | Variant::BooleanFalse => {
            return ((*value == Variant::BooleanTrue).to_string(), false);
        }
        Variant::Float(number) => return (java_float(*number), !number.is_finite()),
        Variant::Double(number) => return (java_float(*number), !number.is_finite()),
        _ if let Some(number) = integer_of(value) => return (number.to_string(), false),
        _ if let Some((units, scale)) = decimal_of(value) => {
            let digits = format!("{:0>1$}", units.unsigned_abs(), usize::from(scale) + 1);
            let (whole, fraction) = digits.split_at(digits.len() - usize::from(scale));
            let (sign, point) = (if units < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" });
            return (format!("{sign}{whole}{point}{fraction}"), false);
        }
        Variant::Date(day) => day.to_string(),
        Variant::Time(time) => trimmed(time.format("%H:%M:%S%.9f").to_string()),
        Variant::TimestampMicros(moment) | Variant::TimestampNanos(moment) => {
            let moment = moment.with_timezone(&zone);
            // Spark cuts off the seconds of an offset, which the library would round.
            format!("{}{:.6}", local(moment.naive_local()), moment.format("%::z").to_string())
        }
        Variant::TimestampNtzMicros(time) | Variant::TimestampNtzNanos(time) => local(*time),
        Variant::Binary(bytes) => BASE64_STANDARD.encode(bytes),
        Variant::Uuid(id) => id.to_string(),
        other => other.as_string().unwrap_or_default().into(),
    };
    (text, true)
}

pub(super) fn integer_of(value: &Variant) -> Option<i64> {
    match *value {
        Variant::Int8(it) => Some(it.into()),
        Variant::Int16(it) => Some(it.into()),
        Variant::Int32(it) => Some(it.into()),
        Variant::Int64(it) => Some(it),
        _ => None,
    }
}

/// The units and the scale of a decimal. As in Spark, it has no zeros at the end of its fraction.
pub(super) fn decimal_of(value: &Variant) -> Option<(i128, u8)> {
    let (mut units, mut scale) = match value {
        Variant::Decimal4(it) => (it.integer().into(), it.scale()),
        Variant::Decimal8(it) => (it.integer().into(), it.scale()),
        Variant::Decimal16(it) => (it.integer(), it.scale()),
        _ => return None,
    };
    while scale > 0 && units % 10 == 0 {
        (units, scale) = (units / 10, scale - 1);
    }
    Some((units, scale))
}
