//! Stops with a message on a processor that lacks the instructions that this binary was built with.

use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::io::Write;

/// The loader runs this before the constructors of other crates, any of which may use those instructions.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static CHECK: extern "C" fn() = check;

/// In the order of their leaves: FMA, MOVBE, POPCNT, the system's support for AVX, AVX and F16C; BMI1, AVX2 and BMI2.
const FIRST_LEAF: u32 = 1 << 12 | 1 << 22 | 1 << 23 | 1 << 27 | 1 << 28 | 1 << 29;
const SEVENTH_LEAF: u32 = 1 << 3 | 1 << 5 | 1 << 8;

/// `is_x86_feature_detected!` would answer from the flags of the build.
extern "C" fn check() {
    if __cpuid(0).eax < 7
        || __cpuid(1).ecx & FIRST_LEAF != FIRST_LEAF
        || __cpuid_count(7, 0).ebx & SEVENTH_LEAF != SEVENTH_LEAF
    {
        let message =
            b"error: this processor is too old for this build of Weir, which needs AVX2 (x86-64-v3); \
            build one for it with RUSTFLAGS=\"-C target-cpu=x86-64\"\n";
        drop(std::io::stderr().write_all(message));
        std::process::exit(1);
    }
}
