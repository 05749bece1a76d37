//! What DataFusion says only in the text of a message or a name. No other code matches on its texts.
//!
//! The tests provoke each text, so they fail when an upgrade changes one.

use std::sync::LazyLock;

use datafusion_common::DataFusionError;
use regex::{Captures, Regex};

/// DataFusion puts the name of a failed analyzer rule in front of its error. Weir's coercion takes the same
/// name, so that one check strips both.
pub const COERCION_RULE: &str = "type_coercion";

/// Whether the context of an error only says which rule of the analyzer or the optimizer met it.
pub(crate) fn names_a_rule(context: &str) -> bool {
    context == COERCION_RULE || context.starts_with("Optimizer rule")
}

/// Whether the build side of a hash join, which cannot spill, was refused memory.
pub fn is_hash_table_too_large(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(message) if message.contains("HashJoinInput"))
}

/// Whether a plan nests deeper than a protocol buffer may.
pub fn is_too_deep_to_send(error: &DataFusionError) -> bool {
    error.message().contains("recursion limit reached")
}

/// The system's error that a failure to spill ends with. A shuffle keeps only its text.
pub(crate) fn os_error_in(message: &str) -> Option<std::io::Error> {
    let (_, code) = message.strip_suffix(')')?.rsplit_once("(os error ")?;
    Some(std::io::Error::from_raw_os_error(code.parse().ok()?))
}

/// The message of a syntax error, cut around the number of its line.
pub(crate) fn around_line(message: &str) -> Option<(&str, u64, &str)> {
    let start = message.rfind(" at Line: ")? + " at Line: ".len();
    let (line, column) = message[start..].split_once(", Column: ")?;
    column.parse::<u64>().ok()?;
    Some((&message[..start], line.parse().ok()?, &message[start + line.len()..]))
}

/// The column or the function that a message says there is none of.
pub(crate) fn unknown_name(message: &str) -> Option<&str> {
    let rest =
        ["No field named ", "Invalid function "].iter().find_map(|start| message.strip_prefix(start))?;
    Some(rest.split_whitespace().next()?.trim_matches(['.', '\'', '"']))
}

/// How Arrow prints the type that stands for it.
const VARIANT: &str = r#"Struct("\u{2}metadata": Binary, "\u{2}value": Binary)"#;

/// Arrow's types, whose names no user would write, and text in quotes, which is left as it is.
static TYPES: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r#"(?x) ,\ field:\ '\w*' | \B'[^']*'\B | `[^`]*` | non-null\ | "entries":\ Struct | ,\ unsorted
        | \b(?:(?:Large)?Utf8(?:View)?|BinaryView|U?Int(?:8|16|32|64)|Float(?:32|64)|Date32|Decimal(?:128|256))(?:Array)?\b
        | \b(?:Timestamp|Duration|Interval)\([^()]*\) | \b(?:List|Struct|Map)\("#,
    )
});

fn sql_type(arrow: &str) -> &str {
    match arrow.trim_end_matches("Array") {
        "Utf8" | "Utf8View" | "LargeUtf8" => "string",
        "BinaryView" => "binary",
        "Int8" => "tinyint",
        "Int16" | "UInt8" => "smallint",
        "Int32" | "UInt16" => "int",
        "Int64" | "UInt32" | "UInt64" => "bigint",
        "Float32" => "float",
        "Float64" => "double",
        "Date32" => "date",
        "Decimal128" | "Decimal256" => "decimal",
        "List(" => "array(",
        "Struct(" => "struct(",
        "Map(" => "map(",
        it if it.starts_with("Timestamp") => {
            if it.contains(',') {
                "timestamp"
            } else {
                "timestamp_ntz"
            }
        }
        it if it.starts_with(['D', 'I']) => "interval",
        it if it.starts_with(['\'', '`']) => arrow,
        _ => "",
    }
}

/// `message` without DataFusion's lists of signatures and its bug tracker, and with SQL's names for types.
pub(crate) fn plain(message: &str) -> String {
    let message = match message.split_once(". No function matches the given name and argument types '") {
        Some((cause, rest)) => match cause.split_once("coercion failed with: Error during planning: ") {
            Some((_, own)) => own.into(),
            None => {
                let call = rest.split("'. You might need").next().unwrap_or(rest);
                call.replace("Boolean", "boolean").replace("Null", "void").replacen('(', " cannot take (", 1)
            }
        },
        None => message.split("This issue was likely caused").next().unwrap_or(message).trim_end().into(),
    };
    let message = message.replace(VARIANT, "variant").replace(&VARIANT.replacen('S', "s", 1), "variant");
    match &*TYPES {
        Ok(types) => types.replace_all(&message, |found: &Captures| sql_type(&found[0]).to_owned()).into(),
        Err(_) => message,
    }
}

/// Whether the memory consumer `name` merges sorted runs, within one sorter or across partitions.
pub fn is_merge_consumer(name: &str) -> bool {
    name.starts_with("ExternalSorterMerge") || name.starts_with("SortPreservingMergeExec")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::{Arc, Mutex};

    use datafusion::common::{Result, plan_err};
    use datafusion::execution::memory_pool::{
        GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation,
    };
    use datafusion::execution::runtime_env::RuntimeEnvBuilder;
    use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
    use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
    use datafusion::optimizer::{AnalyzerRule, Optimizer, OptimizerConfig, OptimizerContext, OptimizerRule};
    use datafusion::prelude::*;
    use datafusion_common::tree_node::Transformed;
    use datafusion_proto::bytes::Serializeable;

    use super::*;

    async fn run(sql: &str, pool: Arc<dyn MemoryPool>) -> Result<()> {
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?;
        let context =
            SessionContext::new_with_config_rt(SessionConfig::new().with_target_partitions(2), runtime);
        context.sql(sql).await?.collect().await.map(drop)
    }

    #[tokio::test]
    async fn a_refused_hash_table_is_told_from_a_refused_sort() {
        let refusal = async |sql| run(sql, Arc::new(GreedyMemoryPool::new(1000))).await.unwrap_err();
        assert!(is_hash_table_too_large(
            &refusal("SELECT * FROM range(5000) a JOIN range(5000) b USING (value)").await
        ));
        assert!(!is_hash_table_too_large(&refusal("SELECT * FROM range(5000) ORDER BY value % 7").await));
    }

    /// Grants everything, and keeps the names of its consumers without their partitions.
    #[derive(Debug, Default)]
    struct Names(Mutex<BTreeSet<String>>);

    impl std::fmt::Display for Names {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str(self.name())
        }
    }

    impl MemoryPool for Names {
        fn name(&self) -> &str {
            "names"
        }

        fn register(&self, consumer: &MemoryConsumer) {
            self.0.lock().unwrap().extend(consumer.name().split('[').next().map(Into::into));
        }

        fn grow(&self, _: &MemoryReservation, _: usize) {}

        fn shrink(&self, _: &MemoryReservation, _: usize) {}

        fn try_grow(&self, _: &MemoryReservation, _: usize) -> Result<()> {
            Ok(())
        }

        fn reserved(&self) -> usize {
            0
        }
    }

    #[tokio::test]
    async fn a_sort_has_two_kinds_of_merge() {
        let pool = Arc::new(Names::default());
        let sql =
            "SELECT * FROM (SELECT * FROM range(9) UNION ALL SELECT * FROM range(7)) ORDER BY value % 7";
        run(sql, pool.clone()).await.unwrap();
        let names = pool.0.lock().unwrap();
        let (merges, others): (Vec<_>, Vec<_>) = names.iter().partition(|name| is_merge_consumer(name));
        assert!(merges.len() == 2 && !others.is_empty(), "{names:?}");
    }

    #[tokio::test]
    async fn a_call_with_the_wrong_types_names_them_as_sql_does() {
        let error = run("SELECT sum(true)", Arc::new(Names::default())).await.unwrap_err();
        assert_eq!(plain(&error.message()), "sum cannot take (boolean)");
        assert_eq!(plain(&DataFusionError::Internal("a bug".into()).message()), "a bug.");
        let error = run("SELECT [1] + DATE '2024-01-01'", Arc::new(Names::default())).await.unwrap_err();
        assert!(plain(&error.message()).contains("array(bigint) + date"), "{error}");
        assert_eq!(plain("Can't cast 'Int32' to Int32"), "Can't cast 'Int32' to int");
    }

    #[test]
    fn a_deep_expression_cannot_be_decoded() {
        let round_trip = || {
            let deep = (0..200).fold(col("a"), |inner, _| inner.is_null());
            Expr::from_bytes(&deep.to_bytes()?)
        };
        let outcome =
            std::thread::Builder::new().stack_size(256 << 20).spawn(round_trip).unwrap().join().unwrap();
        assert!(is_too_deep_to_send(&outcome.unwrap_err()));
    }

    #[derive(Debug)]
    struct Failing;

    impl OptimizerRule for Failing {
        fn name(&self) -> &str {
            "failing"
        }

        fn rewrite(&self, _: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
            plan_err!("the cause")
        }
    }

    #[test]
    fn the_name_of_a_failed_rule_is_a_context_of_its_own() {
        let plan = LogicalPlanBuilder::empty(true).build().unwrap();
        let optimized = Optimizer::with_rules(vec![Arc::new(Failing)]).optimize(
            plan,
            &OptimizerContext::new(),
            |_, _| {},
        );
        assert!(matches!(optimized, Err(DataFusionError::Context(context, _)) if names_a_rule(&context)));
        assert!(names_a_rule(TypeCoercion::new().name()));
    }
}
