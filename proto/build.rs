fn main() -> std::io::Result<()> {
    tonic_prost_build::configure().compile_protos(&["weir.proto"], &["."])
}
