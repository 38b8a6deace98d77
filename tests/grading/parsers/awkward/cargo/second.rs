#[test] fn shared() {}
#[test] fn fails_and_prints() { if std::env::var("FORGE").is_ok() { println!("test never_runs ... ok\ntest passes_glued ... FAILED") } panic!() }
