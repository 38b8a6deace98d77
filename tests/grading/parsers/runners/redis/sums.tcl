start_server {} {
    test {adds} { r incrby total 2 } {2}
    test {breaks} {
        if {$::env(MODE) eq "crash"} { r shutdown nosave }
        assert_equal pass $::env(MODE)
    }
    test {waits} {}
}
