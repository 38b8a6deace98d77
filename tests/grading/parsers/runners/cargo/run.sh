RUST_BACKTRACE=0 cargo test --offline --lib -- --test-threads=1
