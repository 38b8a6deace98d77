#[cfg(test)]
mod sums {
    fn mode(name: &str) -> bool { std::env::var("MODE").unwrap() == name }
    #[test] fn adds() { assert_eq!(1 + 1, 2) }
    #[test] fn breaks() { if mode("crash") { std::process::abort() } assert!(mode("pass")) }
    #[test] #[ignore] fn waits() {}
}
