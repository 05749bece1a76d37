//! The declarations of Spark's functions: their names, signatures and meanings.
//!
//! A call is checked against them before it is planned. `SHOW FUNCTIONS`, `DESCRIBE FUNCTION` and the manual's
//! page come from them, and so do the calls that the tests ask Spark.
//!
//! In a family's file, a function is one or more signatures, and then an indented line that says what it does.
//! A parameter in brackets is optional, and one that ends in `..` repeats.

mod implicit;

use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;

pub use self::implicit::Conversion;

pub const WINDOWS: &str = "Windows";
const FAMILIES: [(&str, &str); 11] = [
    ("Numbers", include_str!("numbers.txt")),
    ("Strings", include_str!("strings.txt")),
    ("Bytes and hashes", include_str!("bytes.txt")),
    ("Dates and times", include_str!("dates.txt")),
    ("Conditions, casts and the session", include_str!("conditions.txt")),
    ("Arrays, maps and structs", include_str!("collections.txt")),
    ("JSON and CSV", include_str!("records.txt")),
    ("Variants", include_str!("variants.txt")),
    ("Aggregates", include_str!("aggregates.txt")),
    (WINDOWS, include_str!("windows.txt")),
    ("Generators", include_str!("generators.txt")),
];

#[derive(Debug)]
pub struct Declaration {
    pub names: Vec<&'static str>,
    pub family: &'static str,
    pub signatures: Vec<Signature>,
    pub summary: &'static str,
}

#[derive(Debug)]
pub struct Signature {
    pub parameters: Vec<Parameter>,
    pub result: &'static str,
    /// The parameters as they are declared.
    text: &'static str,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: &'static str,
    /// The types, and the classes of types, that it takes. A value of another type is cast to the first that can be.
    pub kinds: Vec<&'static str>,
    /// As SQL. It stands in if a later argument is given by its name.
    pub default: Option<&'static str>,
    is_optional: bool,
    repeats: bool,
}

static DECLARATIONS: LazyLock<Vec<Declaration>> = LazyLock::new(|| {
    let (mut all, mut signatures, mut names) = (Vec::new(), Vec::new(), "");
    for (family, line) in FAMILIES.iter().flat_map(|(family, text)| text.lines().map(move |it| (*family, it)))
    {
        if let Some(summary) = line.strip_prefix("    ") {
            let (names, signatures) = (names.split('|').collect(), std::mem::take(&mut signatures));
            all.push(Declaration { names, family, signatures, summary });
        } else if let Some((own, rest)) = line.split_once('(')
            && let Some((text, result)) = rest.split_once(") -> ")
        {
            let parameters = text.split(", ").filter_map(Parameter::read).collect();
            signatures.push(Signature { parameters, result, text });
            names = own;
        }
    }
    all
});

static BY_NAME: LazyLock<HashMap<&str, &Declaration>> = LazyLock::new(|| {
    DECLARATIONS.iter().flat_map(|it| it.names.iter().map(move |name| (*name, it))).collect()
});

/// `name` is in lower case.
pub fn declaration(name: &str) -> Option<&'static Declaration> {
    BY_NAME.get(name).copied()
}

pub fn names() -> impl Iterator<Item = &'static str> {
    BY_NAME.keys().copied().sorted()
}

/// A table of each family, as Markdown.
pub fn manual() -> String {
    let row = |it: &Declaration| {
        let usage = it.usage(it.names[0]).map(|line| format!("`{}`", line.replace('|', "\\|"))).join("<br>");
        let others = it.names[1..].iter().map(|name| format!("`{name}`")).join(", ");
        format!(
            "| {usage} | {}{} |\n",
            it.summary,
            if others.is_empty() { others } else { format!(" Also {others}.") }
        )
    };
    let table = |(family, _): &(&str, _)| {
        let rows = DECLARATIONS.iter().filter(|it| it.family == *family).map(row).join("");
        format!("## {family}\n\n| Function | Result |\n|---|---|\n{rows}")
    };
    FAMILIES.iter().map(table).join("\n")
}

impl Declaration {
    /// A line for each signature.
    pub fn usage(&self, name: &str) -> impl Iterator<Item = String> {
        self.signatures.iter().map(move |it| format!("{name}({}) -> {}", it.text, it.result))
    }

    /// The signatures that take `count` arguments.
    pub fn taking(&self, count: usize) -> impl Iterator<Item = &Signature> {
        self.signatures.iter().filter(move |it| {
            let least = it.parameters.iter().filter(|it| !it.is_optional).count();
            count >= least && (count <= it.parameters.len() || it.parameters.iter().any(|it| it.repeats))
        })
    }

    /// What the argument `at` of a call with `count` is, in each signature that takes so many.
    pub fn parameters_at(&self, at: usize, count: usize) -> Vec<&Parameter> {
        self.taking(count).filter_map(|it| it.parameters.get(at).or(it.parameters.last())).collect()
    }
}

impl Parameter {
    fn read(text: &'static str) -> Option<Self> {
        let (name, rest) = text.trim_matches(['[', ']']).split_once(' ')?;
        let (kinds, default) = rest.split_once(" = ").map_or((rest, None), |(kinds, it)| (kinds, Some(it)));
        Some(Self {
            name,
            kinds: kinds.trim_end_matches('.').split('|').collect(),
            default,
            is_optional: text.starts_with('['),
            repeats: kinds.ends_with(".."),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_read_and_no_name_comes_twice() {
        let lines: usize = FAMILIES.iter().map(|it| it.1.lines().count()).sum();
        assert_eq!(DECLARATIONS.iter().map(|it| it.signatures.len() + 1).sum::<usize>(), lines);
        assert_eq!(DECLARATIONS.iter().map(|it| it.names.len()).sum::<usize>(), BY_NAME.len());
    }

    #[test]
    fn a_call_has_as_many_arguments_as_a_signature() {
        let counts =
            |name| (0..6).filter(|it| declaration(name).unwrap().taking(*it).count() > 0).collect_vec();
        assert_eq!(counts("lpad"), [2, 3]);
        assert_eq!(counts("log"), [1, 2]);
        assert_eq!(counts("greatest"), [2, 3, 4, 5]);
        assert_eq!(counts("concat"), [0, 1, 2, 3, 4, 5]);
    }
}
