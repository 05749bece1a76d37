//! Spark's and Databricks' settings that change nothing in Weir, but that scripts may set.

use itertools::Itertools;

/// Settings that only tune Spark itself. They are accepted, and have no effect. A final dot stands
/// for a family.
const IGNORED: &[&str] = &[
    "spark.databricks.adaptive.",
    "spark.databricks.delta.merge.enableLowShuffle",
    "spark.databricks.delta.vacuum.parallelDelete.",
    "spark.databricks.io.cache.",
    "spark.databricks.photon.",
    "spark.default.parallelism",
    "spark.fabric.resourceProfile",
    "spark.microsoft.delta.merge.lowShuffle.enabled",
    "spark.native.enabled",
    "spark.sql.adaptive.",
    "spark.sql.autoBroadcastJoinThreshold",
    "spark.sql.broadcastTimeout",
    "spark.sql.cbo.",
    "spark.sql.codegen.",
    "spark.sql.datetime.java8API.enabled",
    "spark.sql.debug.maxToStringFields",
    "spark.sql.execution.arrow.",
    "spark.sql.files.openCostInBytes",
    "spark.sql.hive.convertMetastoreParquet",
    "spark.sql.inMemoryColumnarStorage.",
    "spark.sql.join.preferSortMergeJoin",
    "spark.sql.optimizer.",
    "spark.sql.parquet.enableVectorizedReader",
    "spark.sql.parquet.vorder.",
    "spark.sql.shuffle.partitions",
    "use_cached_result",
];

/// Settings that would change what Weir does, each with the value that Weir works by. The first that fits counts.
const FIXED: &[(&str, &str)] = &[
    ("hive.exec.dynamic.partition", "true"),
    ("hive.exec.dynamic.partition.mode", "nonstrict"),
    ("legacy_time_parser_policy", "CORRECTED"),
    ("spark.databricks.delta.commitValidation.enabled", "true"),
    ("spark.databricks.delta.formatCheck.enabled", "true"),
    ("spark.databricks.delta.merge.repartitionBeforeWrite.enabled", "true"),
    ("spark.databricks.delta.properties.defaults.appendOnly", "false"),
    ("spark.databricks.delta.properties.defaults.columnMapping.mode", "none"),
    ("spark.databricks.delta.properties.defaults.enableChangeDataFeed", "false"),
    ("spark.databricks.delta.properties.defaults.enableDeletionVectors", "false"),
    ("spark.databricks.delta.properties.defaults.enableRowTracking", "false"),
    ("spark.databricks.delta.properties.defaults.enableTypeWidening", "false"),
    ("spark.databricks.delta.replaceWhere.constraintCheck.enabled", "true"),
    ("spark.databricks.delta.replaceWhere.dataColumns.enabled", "true"),
    ("spark.databricks.delta.stalenessLimit", "0"),
    ("spark.databricks.delta.stats.collect", "true"),
    ("spark.databricks.delta.stats.skipping", "true"),
    ("spark.sql.ansi.enforceReservedKeywords", "false"),
    ("spark.sql.ansi.relationPrecedence", "false"),
    ("spark.sql.avro.datetimeRebaseModeInRead", "CORRECTED"),
    ("spark.sql.avro.datetimeRebaseModeInWrite", "CORRECTED"),
    ("spark.sql.caseSensitive", "false"),
    ("spark.sql.charAsVarchar", "false"),
    ("spark.sql.chunkBase64String.enabled", "true"),
    ("spark.sql.crossJoin.enabled", "true"),
    ("spark.sql.decimalOperations.allowPrecisionLoss", "true"),
    ("spark.sql.defaultColumn.enabled", "true"),
    ("spark.sql.files.ignoreCorruptFiles", "false"),
    ("spark.sql.files.ignoreMissingFiles", "false"),
    ("spark.sql.files.maxRecordsPerFile", "0"),
    ("spark.sql.function.concatBinaryAsString", "false"),
    ("spark.sql.function.eltOutputAsString", "false"),
    ("spark.sql.groupByAliases", "true"),
    ("spark.sql.groupByOrdinal", "true"),
    ("spark.sql.jsonGenerator.ignoreNullFields", "true"),
    ("spark.sql.legacy.avro.", "CORRECTED"),
    ("spark.sql.legacy.ctePrecedencePolicy", "CORRECTED"),
    ("spark.sql.legacy.parquet.datetimeRebaseModeInRead", "CORRECTED"),
    ("spark.sql.legacy.parquet.datetimeRebaseModeInWrite", "CORRECTED"),
    ("spark.sql.legacy.parquet.int96RebaseModeInRead", "CORRECTED"),
    ("spark.sql.legacy.parquet.int96RebaseModeInWrite", "CORRECTED"),
    ("spark.sql.legacy.timeParserPolicy", "CORRECTED"),
    ("spark.sql.legacy.", "false"),
    ("spark.sql.mapKeyDedupPolicy", "EXCEPTION"),
    ("spark.sql.orderByOrdinal", "true"),
    ("spark.sql.parquet.binaryAsString", "false"),
    ("spark.sql.parquet.compression.codec", "snappy"),
    ("spark.sql.parquet.datetimeRebaseModeInRead", "CORRECTED"),
    ("spark.sql.parquet.datetimeRebaseModeInWrite", "CORRECTED"),
    ("spark.sql.parquet.filterPushdown", "true"),
    ("spark.sql.parquet.int96AsTimestamp", "true"),
    ("spark.sql.parquet.int96RebaseModeInRead", "CORRECTED"),
    ("spark.sql.parquet.int96RebaseModeInWrite", "CORRECTED"),
    ("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS"),
    ("spark.sql.parquet.writeLegacyFormat", "false"),
    ("spark.sql.parser.escapedStringLiterals", "false"),
    ("spark.sql.parser.quotedRegexColumnNames", "false"),
    ("spark.sql.readSideCharPadding", "true"),
    ("spark.sql.sources.default", "delta"),
    ("spark.sql.sources.partitionColumnTypeInference.enabled", "true"),
    ("spark.sql.timestampType", "TIMESTAMP_LTZ"),
];

/// Databricks SQL's and Fabric's names for settings that Weir has.
const ALIASES: [(&str, &str); 5] = [
    ("ansi_mode", "spark.sql.ansi.enabled"),
    ("spark.microsoft.delta.optimizeWrite.binSize", "spark.databricks.delta.optimizeWrite.binSize"),
    ("spark.microsoft.delta.optimizeWrite.enabled", "spark.databricks.delta.optimizeWrite.enabled"),
    ("statement_timeout", "weir.statement.timeoutSeconds"),
    ("timezone", "spark.sql.session.timeZone"),
];

fn covers(pattern: &str, name: &str) -> bool {
    pattern.eq_ignore_ascii_case(name)
        || (pattern.ends_with('.') && name.to_lowercase().starts_with(&pattern.to_lowercase()))
}

pub(super) fn is_ignored(name: &str) -> bool {
    IGNORED.iter().any(|it| covers(it, name))
}

pub(super) fn fixed_value(name: &str) -> Option<&'static str> {
    FIXED.iter().find(|it| covers(it.0, name)).map(|it| it.1)
}

/// The name under which the setting `name` is declared, if it has another.
pub(super) fn declared_name(name: &str) -> &str {
    ALIASES.iter().find(|it| covers(it.0, name)).map_or(name, |it| it.1)
}

/// As Markdown.
pub(super) fn manual() -> String {
    let shown = |name: &str| format!("`{name}{}`", if name.ends_with('.') { "*" } else { "" });
    let fixed = FIXED.iter().map(|it| (it.1, it.0)).into_group_map().into_iter().sorted();
    format!(
        "These only tune Spark, and are accepted without effect: {}.\n\n\
         These are other names: {}.\n\n\
         These are accepted with the value that Weir works by, and with no other:\n\n| Value | Settings |\n|---|---|\n{}",
        IGNORED.iter().map(|name| shown(name)).join(", "),
        ALIASES.iter().map(|(alias, name)| format!("`{alias}` for `{name}`")).join(", "),
        fixed
            .map(|(value, names)| format!("| `{value}` | {} |\n", names.into_iter().map(shown).join(", ")))
            .join(""),
    )
}
