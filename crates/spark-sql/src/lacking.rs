//! What Spark has and Weir lacks, so that it is refused as that and not as a slip.

const FUNCTIONS: &str = "collate collation collations count_min_sketch counter_diff current_path current_time \
    from_avro from_protobuf from_xml histogram_numeric input_file_block_length input_file_block_start \
    java_method localtime make_time measure python_worker_logs reflect schema_of_avro \
    schema_of_xml session_window spark_partition_id sql_keywords time time_diff time_trunc timestamp_nanos to_avro \
    to_protobuf to_time to_xml try_reflect try_to_time unix_nanos window window_time";
/// How the names begin of those for sketches, XML, geometry and `TIME`.
const FAMILIES: [&str; 9] =
    ["approx_top_k", "hll_", "kll_", "st_", "theta_", "time_from_", "time_to_", "tuple_", "xpath"];

pub(crate) fn is_function(name: &str) -> bool {
    FUNCTIONS.split(' ').any(|it| it == name)
        || FAMILIES.iter().any(|it| name.starts_with(it))
        || (name.split('_').any(|it| it == "variant")
            && weir_spark_functions::reference::declaration(name).is_none())
}
