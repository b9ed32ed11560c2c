#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(rlx::fuzzing::gguf(bytes)));
