/// ```should_panic
/// panic!();
/// ```
pub fn documented() {}

#[test] #[should_panic] fn passes_by_panic() { panic!() }
#[test] #[should_panic] fn fails_to_panic() {}
#[test] #[ignore = "not ok"] fn skips() {}
#[test] fn passes_glued() { print!("first\nsecond") }
#[test] fn fails_after_ok() { println!("ok"); panic!() }
#[test] fn shared() { panic!() }
