//! The messages of `weir.proto`. They pass between processes of one version, and are never stored.

tonic::include_proto!("weir.v1");
