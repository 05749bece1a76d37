//! Gives the build a name by its sources. The messages between a cluster's processes may change with any of them.

use std::hash::Hasher;
use std::path::Path;
use std::{fs, io};

const SOURCES: [&str; 5] = ["../Cargo.lock", "../coordinator", "../crates", "../proto", "../worker"];

fn main() -> io::Result<()> {
    let mut hasher = twox_hash::XxHash3_64::new();
    for path in SOURCES {
        println!("cargo::rerun-if-changed={path}");
        add(Path::new(path), &mut hasher)?;
    }
    println!("cargo::rustc-env=WEIR_BUILD={}+{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish());
    Ok(())
}

fn add(path: &Path, hasher: &mut impl Hasher) -> io::Result<()> {
    if path.is_dir() {
        let mut entries = fs::read_dir(path)?.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()?;
        entries.sort();
        entries.iter().try_for_each(|it| add(it, hasher))?;
    } else if path.extension().is_some_and(|it| it == "rs" || it == "proto" || it == "lock") {
        hasher.write(&fs::read(path)?);
    }
    Ok(())
}
