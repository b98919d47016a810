//! Compiles the C and C++ code that the tests run in bubbles.

fn main() {
    println!("cargo::rerun-if-changed=c");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        cc::Build::new().file("c/programs.c").compile("c_programs");
        cc::Build::new()
            .cpp(true)
            .std("c++20")
            .file("c/programs.cpp")
            .compile("cpp_programs");
    }
}
