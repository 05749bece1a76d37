//! The options of a format, which its reader or writer takes out one by one.

use std::collections::BTreeMap;

use datafusion_common::{Result, plan_datafusion_err, plan_err};
use itertools::Itertools;

pub struct Options {
    /// Each as it was written, and its value, by its name in lower case and without underscores.
    given: BTreeMap<String, (String, String)>,
    /// Those that were asked for, to list beside one that was not.
    known: Vec<&'static str>,
}

fn key_of(name: &str) -> String {
    name.to_lowercase().replace('_', "")
}

impl Options {
    /// Of two with one name, the later counts.
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { given: pairs.into_iter().map(|pair| (key_of(&pair.0), pair)).collect(), known: Vec::new() }
    }

    /// The option with these `names`. If several are given, the first of the names counts.
    pub fn take(&mut self, names: &[&'static str]) -> Option<String> {
        self.known.extend(names.first());
        names
            .iter()
            .filter_map(|name| self.given.remove(&key_of(name)))
            .collect_vec()
            .into_iter()
            .next()
            .map(|it| it.1)
    }

    pub(crate) fn parsed<T: std::str::FromStr>(
        &mut self,
        names: &[&'static str],
        form: &str,
    ) -> Result<Option<T>> {
        let parse = |text: String| {
            text.to_lowercase()
                .parse()
                .map_err(|_| plan_datafusion_err!("{} must be {form}, not '{text}'", names[0]))
        };
        self.take(names).map(parse).transpose()
    }

    pub fn flag(&mut self, names: &[&'static str]) -> Result<Option<bool>> {
        self.parsed(names, "true or false")
    }

    pub(crate) fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(text) = self.take(&[name]) else { return Ok(None) };
        match choices.iter().find(|it| it.0.eq_ignore_ascii_case(&text)) {
            Some(chosen) => Ok(Some(chosen.1)),
            None => plan_err!("{name} must be {}, not '{text}'", choices.iter().map(|it| it.0).join(" or ")),
        }
    }

    /// One character of ASCII, or none if the option is empty.
    pub(crate) fn character(&mut self, name: &'static str) -> Result<Option<Option<u8>>> {
        match self.take(&[name]).as_deref().map(str::as_bytes) {
            None => Ok(None),
            Some([] | [0]) => Ok(Some(None)),
            Some(&[byte]) if !b"\r\n".contains(&byte) => Ok(Some(Some(byte))),
            Some(_) => plan_err!("{name} must be one character"),
        }
    }

    pub(crate) fn delimiter(&mut self) -> Result<Option<String>> {
        match self.take(&["delimiter", "delim", "sep"]).map(|it| it.replace("\\t", "\t")) {
            Some(text) if text.is_empty() || text.contains(['\r', '\n']) => {
                plan_err!("delimiter can be neither empty nor the end of a line")
            }
            other => Ok(other),
        }
    }

    /// Refuses the options that nobody has taken. `what` is their owner.
    pub fn finish(self, what: &str) -> Result<()> {
        let Some((unknown, _)) = self.given.values().next() else { return Ok(()) };
        plan_err!(
            "{what} has no option {unknown}; its options are: {}",
            self.known.iter().unique().join(", ")
        )
    }
}
