//! Writes the strings and the punctuation of JSON.

use std::fmt::Write;

/// Writes a comma, unless an array or an object has just been opened.
pub(crate) fn separate(out: &mut String) {
    if !out.ends_with(['[', '{']) {
        out.push(',');
    }
}

/// With the comma before it, if it needs one, and the colon after it.
pub fn write_name(name: &str, out: &mut String) {
    separate(out);
    write_string(name, out);
    out.push(':');
}

pub fn write_string(text: &str, out: &mut String) {
    out.push('"');
    for next in text.chars() {
        match next {
            '"' | '\\' => out.extend(['\\', next]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            ..' ' => {
                let _ = write!(out, "\\u{:04X}", u32::from(next));
            }
            _ => out.push(next),
        }
    }
    out.push('"');
}
