#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| rocm_stage::fuzzing::kernels(bytes));
