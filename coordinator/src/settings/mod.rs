//! Settings. Each is declared once here; parsing, `SET`, `--help` and the docs page come from that.

mod foreign;

use std::collections::HashMap;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use weir_delta::{GIB, MIB, format_size, parse_size};
use weir_spark_sql::DoubleQuotes;

/// The setting and its value for a session in which a person types Spark's SQL.
pub const TYPED_BY_HAND: (&str, &str) = ("weir.doubleQuotes.likely", "string");

const OPT: &str = "spark.databricks.optimizer.";
const DB: &str = "spark.databricks.delta.";
const MS: &str = "spark.microsoft.delta.";
const SPARK: &str = "spark.sql.";
const WEIR: &str = "weir.";

#[derive(Clone, Copy, Debug)]
enum Kind {
    Flag,
    Count,
    /// A whole number from the first to the second.
    Between(u64, u64),
    Number,
    /// The least and the most bytes, and the bytes that a bare number counts.
    Size(u64, u64, u64),
    OneOf(&'static [&'static str]),
    Zone,
    Text,
}

const SIZE: Kind = Kind::Size(1, u64::MAX, 1);
const ADAPTIVE_BOUND: Kind = Kind::Size(128 * MIB, GIB, 1);

struct Declaration {
    setting: Setting,
    prefix: &'static str,
    name: &'static str,
    kind: Kind,
    /// Empty if the setting is unset by default.
    default: &'static str,
    meaning: &'static str,
}

macro_rules! settings {
    ($($setting:ident: $prefix:ident $name:literal, $kind:expr, $default:literal, $meaning:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Setting { $($setting),* }

        const DECLARATIONS: &[Declaration] = &[$(Declaration {
            setting: Setting::$setting, prefix: $prefix, name: $name, kind: $kind, default: $default, meaning: $meaning,
        }),*];
    };
}

settings! {
    Pruning: OPT "dynamicFilePruning", Kind::Flag, "true", "False turns off every filter that is derived from a join.";
    PruningBytes: OPT "deltaTableSizeThreshold", Kind::Size(0, u64::MAX, 1), "0", "No file of a smaller table is skipped by a runtime filter.";
    PruningFiles: OPT "deltaTableFilesThreshold", Kind::Count, "10", "Likewise for a table with fewer files.";
    PruningWait: WEIR "dynamicFilePruning.waitMillis", Kind::Count, "30000", "How long a scan waits for its filters. A later filter applies to what is left.";
    Indexes: WEIR "index.enabled", Kind::Flag, "true", "False keeps scans and checks for conflicts from using indexes. Writes still keep them up.";
    BroadcastBytes: WEIR "join.broadcastThreshold", Kind::Size(0, u64::MAX, 1), "64m", "A join whose build side is estimated above this is shuffled.";
    Partitions: WEIR "task.partitions", Kind::Between(1, 1024), "", "The partitions that each task runs side by side. Unset, it is up to one for each core. A cluster uses at least 2.";
    LargeRows: WEIR "optimizer.largeRows", Kind::Count, "50000", "From about this many rows on, repeated subqueries are computed once and aggregates begin below joins, where that pays. 0 does so wherever it is valid.";
    Optimizer: WEIR "optimizer.enabled", Kind::Flag, "true", "False keeps only the rewrites that a plan cannot run without. It is slow, and shows whether the others change a result.";
    OptimizeWrite: DB "optimizeWrite.enabled", Kind::Flag, "", "If set, decides for every write whether rows are shuffled into full files.";
    OptimizePartitioned: MS "optimizeWrite.partitioned.enabled", Kind::Flag, "true", "Optimized write for partitioned tables, where neither the setting above nor the table decides.";
    BinSize: DB "optimizeWrite.binSize", Kind::Size(1, u64::MAX, MIB), "128m", "Target file size of a write. A bare number is MiB.";
    AutoCompact: DB "autoCompact.enabled", Kind::OneOf(&["true", "false", "auto", "legacy"]), "", "If set, decides for every write whether the partitions that it touched are compacted.";
    AutoCompactTarget: DB "autoCompact.maxFileSize", SIZE, "128m", "Target file size of auto compaction.";
    AutoCompactMinimum: DB "autoCompact.minFileSize", SIZE, "", "Files below this are small. Unset, it is half the target.";
    AutoCompactFiles: DB "autoCompact.minNumFiles", Kind::Count, "50", "A written partition is compacted once it has this many small files.";
    OptimizeTarget: DB "optimize.maxFileSize", SIZE, "1g", "Target file size of `OPTIMIZE`.";
    OptimizeMinimum: DB "optimize.minFileSize", SIZE, "", "`OPTIMIZE` rewrites files below this. Unset, it is half the target.";
    DeletedRatio: DB "optimize.maxDeletedRowsRatio", Kind::Number, "0.05", "It also rewrites files with a larger share of deleted rows.";
    OptimizeBatch: DB "optimize.batchSize", SIZE, "10g", "`OPTIMIZE` commits after rewriting about this much.";
    RetentionCheck: DB "retentionDurationCheck.enabled", Kind::Flag, "true", "`VACUUM` refuses a retention below the table's own.";
    Fast: MS "optimize.fast.enabled", Kind::Flag, "false", "`OPTIMIZE` compacts only bins that are worth it. Not for clustering or auto compaction.";
    FastFiles: MS "optimize.fast.minNumFiles", Kind::Count, "50", "A bin with this many files is worth it.";
    FastCoefficient: MS "optimize.fast.parquetCoefficient", Kind::Number, "1.3", "So is one whose bytes reach the minimum file size times this.";
    FileLevelTarget: MS "optimize.fileLevelTarget.enabled", Kind::Flag, "false", "Leave alone a file that reached half of the target that it was written for.";
    Adaptive: MS "targetFileSize.adaptive.enabled", Kind::Flag, "false", "Derive a table's target file size from its size.";
    AdaptiveMinimum: MS "targetFileSize.adaptive.minFileSize", ADAPTIVE_BOUND, "128m", "The least adaptive target, from 128m to 1g.";
    AdaptiveMaximum: MS "targetFileSize.adaptive.maxFileSize", ADAPTIVE_BOUND, "1024m", "The greatest adaptive target, from 128m to 1g.";
    AdaptiveStop: MS "targetFileSize.adaptive.stopAtMaxSize", Kind::Flag, "true", "Once at the maximum, the adaptive target is not evaluated again.";
    ConflictRetries: WEIR "conflict.maxRetries", Kind::Count, "20", "How often a statement runs again after a conflict with another commit.";
    Timeout: WEIR "statement.timeoutSeconds", Kind::Count, "0",
        "A statement that takes longer, its wait in the queue included, is stopped. 0 is no limit.";
    Idle: WEIR "statement.idleSeconds", Kind::Count, "600",
        "A query whose client takes no rows for this long is stopped. 0 is no limit.";
    AutoMerge: DB "schema.autoMerge.enabled", Kind::Flag, "false",
        "`MERGE` and `INSERT` add the columns that their source has and the table lacks.";
    AppId: DB "write.txnAppId", Kind::Text, "",
        "With `txnVersion`, makes a write do nothing if the table has seen this application at that version or a later one.";
    AppVersion: DB "write.txnVersion", Kind::Count, "", "See `txnAppId`.";
    AppVersionReset: DB "write.txnVersion.autoReset.enabled", Kind::Flag, "false", "Unset `txnVersion` after each write.";
    UserMetadata: DB "commitInfo.userMetadata", Kind::Text, "", "A note that each commit carries into `DESCRIBE HISTORY`.";
    OverwriteMode: SPARK "sources.partitionOverwriteMode", Kind::OneOf(&["static", "dynamic"]), "static", "With `dynamic`, `INSERT OVERWRITE` replaces only the partitions that it writes to.";
    PieceBytes: SPARK "files.maxPartitionBytes", Kind::Size(1, u64::MAX, 1), "16m", "The size of the pieces that text files are shared out in.";
    TimeZone: SPARK "session.timeZone", Kind::Zone, "UTC", "The zone that timestamps are read and shown in.";
    QuotedNames: SPARK "ansi.doubleQuotedIdentifiers", Kind::Flag, "", "Whether double quotes enclose a name. If false, they enclose a string. Unset, the next setting decides.";
    LikelyQuoted: WEIR "doubleQuotes.likely", Kind::OneOf(&["name", "string"]), "name", "What double quotes enclose where that is not in doubt. The shell and the console set `string`.";
    Substitute: SPARK "variable.substitute", Kind::Flag, "true", "Whether `${name}` stands for a variable.";
    StoreAssignment: SPARK "storeAssignmentPolicy", Kind::OneOf(&["ANSI"]), "ANSI", "A value that does not fit its column is an error.";
    Ansi: SPARK "ansi.enabled", Kind::OneOf(&["true"]), "true", "Weir always works as Spark does in ANSI mode.";
}

/// The values that differ from the declared defaults.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    values: HashMap<Setting, String>,
    ignored: HashMap<String, String>,
}

impl Settings {
    /// Sets `name`, which is matched in any letter case and under its short form.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match find(name)? {
            Some(declared) => self.values.insert(declared.setting, declared.check(name, value.trim())?),
            None => match foreign::fixed_value(name) {
                Some(fixed) if fixed.eq_ignore_ascii_case(value.trim()) => None,
                Some(fixed) => {
                    return plan_err!("{name} must be {fixed}, which is how Weir works, not '{value}'");
                }
                None => self.ignored.insert(name.to_lowercase(), value.into()),
            },
        };
        Ok(())
    }

    /// The table of settings, as Markdown.
    pub fn manual() -> String {
        let row = |it: &Declaration| {
            let default = if it.default.is_empty() { "unset".into() } else { format!("`{}`", it.default) };
            format!("| `{}` | {default} | {} |\n", it.full_name(), it.meaning)
        };
        format!(
            "| Setting | Default | Meaning |\n|---|---|---|\n{}\n{}",
            DECLARATIONS.iter().map(row).collect::<String>(),
            foreign::manual(),
        )
    }

    pub(crate) fn reset(&mut self, name: &str, defaults: &Self) -> Result<()> {
        match find(name)? {
            Some(declared) => self.values.insert(declared.setting, defaults.text(declared.setting).into()),
            None => self.ignored.remove(&name.to_lowercase()),
        };
        Ok(())
    }

    /// The value of `name`, unless it is unset.
    pub(crate) fn show(&self, name: &str) -> Result<Option<&str>> {
        Ok(match find(name)? {
            Some(declared) => Some(self.text(declared.setting)).filter(|text| !text.is_empty()),
            None => foreign::fixed_value(name).or(self.ignored.get(&name.to_lowercase()).map(String::as_str)),
        })
    }

    /// The name, value and meaning of every setting.
    pub(crate) fn list(&self) -> impl Iterator<Item = (String, Option<&str>, &'static str)> {
        DECLARATIONS
            .iter()
            .map(|it| (it.full_name(), Some(self.text(it.setting)).filter(|it| !it.is_empty()), it.meaning))
    }

    pub(crate) fn text_bytes(&self) -> usize {
        self.values.values().chain(self.ignored.keys()).chain(self.ignored.values()).map(String::len).sum()
    }

    pub(crate) fn text(&self, setting: Setting) -> &str {
        self.values.get(&setting).map_or(DECLARATIONS[setting as usize].default, String::as_str)
    }

    pub(crate) fn flag(&self, setting: Setting) -> Option<bool> {
        Some(self.text(setting)).filter(|text| !text.is_empty()).map(|text| text != "false")
    }

    pub(crate) fn expect_strings_in_double_quotes(&mut self) {
        self.values.insert(Setting::LikelyQuoted, TYPED_BY_HAND.1.into());
    }

    pub(crate) fn double_quotes(&self) -> DoubleQuotes {
        match self.flag(Setting::QuotedNames) {
            Some(are_names) => DoubleQuotes::settled(are_names),
            None if self.text(Setting::LikelyQuoted) == "string" => DoubleQuotes::LikelyStrings,
            None => DoubleQuotes::LikelyNames,
        }
    }

    pub(crate) fn is_on(&self, setting: Setting) -> bool {
        self.flag(setting) == Some(true)
    }

    /// A size in bytes or a count, unless the setting is unset.
    pub(crate) fn optional(&self, setting: Setting) -> Option<u64> {
        parse_size("", self.text(setting), 1).ok()
    }

    pub(crate) fn amount(&self, setting: Setting) -> u64 {
        self.optional(setting).unwrap_or(0)
    }

    pub(crate) fn number(&self, setting: Setting) -> f64 {
        self.text(setting).parse().unwrap_or(0.0)
    }
}

impl Setting {
    pub(crate) fn short_name(self) -> String {
        format!("{WEIR}{}", DECLARATIONS[self as usize].name)
    }
}

impl Declaration {
    fn full_name(&self) -> String {
        format!("{}{}", self.prefix, self.name)
    }

    /// The form in which a good `value` is kept.
    fn check(&self, name: &str, value: &str) -> Result<String> {
        let refuse = |forms: &str| plan_err!("{name} must be {forms}, not '{value}'");
        let one_of = |forms: &[&str]| match forms.iter().find(|form| form.eq_ignore_ascii_case(value)) {
            Some(form) => Ok(form.to_string()),
            None => refuse(&forms.join(" or ")),
        };
        match self.kind {
            Kind::Flag => one_of(&["true", "false"]),
            Kind::OneOf(forms) => one_of(forms),
            Kind::Count if !value.parse().is_ok_and(|count: u64| count < 1 << 60) => {
                refuse("a whole number from 0 up")
            }
            Kind::Between(least, most)
                if !value.parse().is_ok_and(|count| (least..=most).contains(&count)) =>
            {
                refuse(&format!("a whole number from {least} to {most}"))
            }
            Kind::Count | Kind::Between(..) => Ok(value.trim_start_matches('+').into()),
            Kind::Number if !value.parse().is_ok_and(|it: f64| it.is_finite() && it >= 0.0) => {
                refuse("a number from 0 up")
            }
            Kind::Zone if value.eq_ignore_ascii_case("utc") || value == "Z" => Ok("UTC".into()),
            Kind::Zone if value.parse::<arrow::array::timezone::Tz>().is_err() => {
                refuse("a time zone such as UTC, Europe/Oslo or +02:00")
            }
            Kind::Size(least, most, bare_unit) => match parse_size(name, value, bare_unit)? {
                bytes if bytes < least || bytes > most => match most {
                    u64::MAX => refuse("above zero"),
                    _ => refuse(&format!("from {} to {}", format_size(least), format_size(most))),
                },
                bytes if bare_unit > 1 && value.parse::<u64>().is_ok() => Ok(format_size(bytes)),
                _ => Ok(value.into()),
            },
            Kind::Number | Kind::Zone | Kind::Text => Ok(value.into()),
        }
    }
}

/// The declaration of `name`, or `None` if it changes nothing.
fn find(name: &str) -> Result<Option<&'static Declaration>> {
    let name = foreign::declared_name(name);
    let spellings =
        || DECLARATIONS.iter().flat_map(|it| [(it.full_name(), it), (format!("{WEIR}{}", it.name), it)]);
    if let Some((_, declared)) = spellings().find(|(spelling, _)| spelling.eq_ignore_ascii_case(name)) {
        return Ok(Some(declared));
    }
    if foreign::is_ignored(name) || foreign::fixed_value(name).is_some() {
        return Ok(None);
    }
    let start: String = name.to_lowercase().chars().take(200).collect();
    let nearest = spellings()
        .map(|it| it.0)
        .min_by_key(|spelling| strsim::levenshtein(&spelling.to_lowercase(), &start));
    Err(plan_datafusion_err!("there is no setting {name}; the nearest is {}", nearest.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_a_good_value() {
        for declared in DECLARATIONS.iter().filter(|it| !it.default.is_empty()) {
            assert_eq!(declared.check(declared.name, declared.default).unwrap(), declared.default);
        }
    }

    #[test]
    fn the_docs_page_is_current() {
        let page = include_str!("../../../docs/settings.md");
        assert!(
            page.contains(&Settings::manual()),
            "put the output of `weir settings` into docs/settings.md"
        );
    }
}
