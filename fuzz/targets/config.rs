#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| rlx::fuzzing::config(text));
