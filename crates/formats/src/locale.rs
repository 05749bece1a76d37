//! Numbers and the names of months, as a country writes them.

use std::borrow::Cow;

use datafusion_common::{Result, plan_err};
use itertools::Itertools;
use pure_rust_locales::{POSIX, locale_match};

pub(crate) struct Locale {
    point: &'static str,
    groups: &'static str,
    months: [&'static [&'static str]; 2],
}

impl Locale {
    /// `tag` is such as `de-DE` or `de`.
    pub(crate) fn named(tag: &str) -> Result<Self> {
        let (language, country) = match tag.split_once(['-', '_']) {
            Some(both) => both,
            None if ["en", "us"].contains(&&*tag.to_lowercase()) => ("en", "US"),
            None => (tag, tag),
        };
        let name = format!("{}_{}", language.to_lowercase(), country.to_uppercase());
        let Ok(locale) = pure_rust_locales::Locale::try_from(&*name) else {
            return plan_err!("there is no locale {tag}; give a language and a country, as in 'de-DE'");
        };
        Ok(Self {
            point: locale_match!(locale => LC_NUMERIC::DECIMAL_POINT),
            groups: locale_match!(locale => LC_NUMERIC::THOUSANDS_SEP),
            months: [locale_match!(locale => LC_TIME::MON), locale_match!(locale => LC_TIME::ABMON)],
        })
    }

    /// A number with a point, and without its marks of thousands. Those must stand between groups of three.
    pub(crate) fn number(&self, text: &str) -> Option<String> {
        let (whole, decimals) = text.split_once(self.point).map_or((text, None), |(a, b)| (a, Some(b)));
        let is_mark = |c: char| match self.groups.chars().next() {
            Some(mark) if mark.is_whitespace() => c.is_whitespace(),
            Some('’') => c == '’' || c == '\'',
            mark => mark == Some(c),
        };
        let groups = whole.split(is_mark).collect_vec();
        let first = groups[0].trim_start_matches(['+', '-']);
        let is_grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && groups[1..].iter().all(|it| it.len() == 3 && it.bytes().all(|it| it.is_ascii_digit()));
        ((groups.len() == 1 || is_grouped) && !groups[0].contains('.'))
            .then(|| [groups.concat().as_str()].into_iter().chain(decimals).join("."))
    }

    /// `text` with the name of its month in English, as `pattern` expects it.
    pub(crate) fn in_english<'a>(&self, text: &'a str, pattern: &str) -> Cow<'a, str> {
        let english = if pattern.contains("MMMM") { POSIX::LC_TIME::MON } else { POSIX::LC_TIME::ABMON };
        let month_of = |word: &str| {
            let is_it = |name: &&str| name.trim_end_matches('.').to_lowercase() == word.to_lowercase();
            self.months.iter().find_map(|names| english.get(names.iter().position(is_it)?))
        };
        let mut words = text.split(|c: char| !c.is_alphabetic()).filter(|it| !it.is_empty());
        let Some((word, month)) = words.find_map(|word| Some((word, month_of(word)?))) else {
            return text.into();
        };
        let dotted = format!("{word}.");
        let is_shortened = text.contains(&dotted) && !pattern.contains("MMM.");
        text.replacen(if is_shortened { &dotted } else { word }, month, 1).into()
    }
}
