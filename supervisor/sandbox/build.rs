//! Chooses the back end.

use std::env::var;

fn main() {
    let has_stand_ins = var("CARGO_FEATURE_MACOS_STAND_IN").is_ok();
    let is_macos = var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "macos");
    println!("cargo::rerun-if-changed=build.rs");
    println!(r#"cargo::rustc-check-cfg=cfg(back_end, values("linux", "macos"))"#);
    println!(
        r#"cargo::rustc-cfg=back_end="{}""#,
        if is_macos || has_stand_ins { "macos" } else { "linux" }
    );
    if has_stand_ins && (is_macos || var("PROFILE").is_ok_and(|profile| profile != "debug")) {
        println!(
            "cargo::error=the feature macos-stand-in is only for tests, in a debug build on Linux"
        );
    }
}
